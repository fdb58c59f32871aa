# shellcheck shell=bash disable=SC2034
# The protocols beside NFS, with the system's own tools: quotas, MOUNT over UDP, and sharing rpcbind.
needs=(bin/nfs-rdma-proxy)
disks=(16M 320M)
in_make_test=no

LOCK_PROGRAM=100021 MOUNT_PROGRAM=100005
# The exports are named as their paths, since that is all that rpc.rquotad knows.
EXPORTS=()
for type in ext4 xfs; do
  EXPORTS+=("export /srv/$type.path=/srv/$type" "export /srv/$type.clients=*" "export /srv/$type.secure=yes")
done

set_up() {
  local type
  modprobe quota_v2
  disk_format ext4 /dev/vda -O quota
  disk_format xfs /dev/vdb
  /busybox mkdir -p /srv/ext4 /srv/xfs
  /busybox mount -t ext4 -o usrquota,grpquota /dev/vda /srv/ext4
  modprobe xfs
  /busybox mount -t xfs -o usrquota,grpquota /dev/vdb /srv/xfs
  for type in ext4 xfs; do
    /busybox chmod 777 "/srv/$type"
    setquota -u alice 100 6442450944 10 20 "/srv/$type"
    setquota -u bob 300 400 0 0 "/srv/$type"
    setquota -g "$(id -g alice)" 5000 6000 0 0 "/srv/$type"
    as_user alice /busybox dd if=/dev/zero "of=/srv/$type/file" bs=1k count=200 conv=fsync
  done
  statd_start
}

# registered_port PROGRAM VERSION tcp|udp
registered_port() {
  local table
  table=$(rpcinfo -p 127.0.0.1)
  [[ $table =~ $1\ +$2\ +$3\ +([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

is_registered() { [[ $(registered_port "$1" "$2" "$3") == "$4" ]]; }

# quotas_through TYPE VERSION: alice's, and then what squashed root is told of bob's.
quotas_through() {
  mount_ours /mnt "vers=$2" "/srv/$1"
  # quota ends with 1 when a limit is passed.
  as_user alice quota -ug --no-wrap --filesystem /mnt >/tmp/own 2>&1 || true
  quota -u bob -v --filesystem /mnt >/tmp/others 2>&1 || true
  unmount /mnt
}

# quota_shows_what_rquotad_shows TYPE VERSION
quota_shows_what_rquotad_shows() {
  local ours
  with_server "${EXPORTS[@]}"
  quotas_through "$@"
  ours=$(</tmp/own)
  expect_match "$ours" "/srv/$1 +200\\* +100 +6442450944 +[67]days +1 +10 +20"
  expect_match "$ours" "/srv/$1 +200 +5000 +6000"
  expect_match "$(</tmp/others)" 'not permitted'
  expect_number "$(stats_value procedures.rquota.GETQUOTA.calls)" -gt 0
  server_stop

  rpc.rquotad 3>&-
  defer stop_daemon rpc.rquotad
  wait_until 30 registered_port 100011 2 udp
  server_launch
  expect_match "$(server_log)" 'stop rpc.rquotad'
  quotas_through "$@"
  expect_equal "$(</tmp/own)" "$ours"
  expect_equal "$(stats_value procedures.rquota.GETQUOTA.calls)" 0
}

mount_works_over_udp() {
  with_server
  mount.nfs "$ADDRESS:/data" /mnt -o vers=3,proto=tcp,mountproto=udp,nolock,retry=0
  defer unmount /mnt
  echo hello >/mnt/file
  expect_equal "$(</srv/data/file)" hello
  expect_number "$(stats_value udp.calls)" -gt 0
  expect_match "$(rpcinfo -T udp "$ADDRESS" "$MOUNT_PROGRAM" 1)" 'ready and waiting'
  expect_match "$(rpcinfo -T udp "$ADDRESS" "$LOCK_PROGRAM" 4)" 'ready and waiting'
}

answers_come_from_the_address_that_was_called() {
  with_server 'server.listen=*'
  expect_match "$(rpcinfo -a 127.0.0.9.78.79 -T udp "$LOCK_PROGRAM" 4)" 'ready and waiting'
  expect_match "$(rpcinfo -T udp6 ::1 "$LOCK_PROGRAM" 4)" 'ready and waiting'
}

a_displaced_lock_manager_says_so_and_comes_back() {
  with_server
  expect_equal "$(stats_value locks.offered)" 1
  mount_ours /mnt lock
  wait_until 30 stats_is server.unregistered_programs -eq 1
  expect_equal "$(stats_value locks.offered)" 0
  expect_match "$(server_log)" "registered the lock manager.*kernel's lockd"
  expect_match "$(nfs-rdma-proxy stats --config "$(server_conf_file)")" "Advice: .*kernel's lockd"
  unmount /mnt
  wait_until 30 stats_is server.unregistered_programs -eq 0
  expect_equal "$(stats_value locks.offered)" 1
  is_registered "$LOCK_PROGRAM" 4 tcp 20047
  is_registered "$LOCK_PROGRAM" 4 udp 20047
}

locks_begin_once_an_earlier_lockd_has_gone() {
  kernel_server_start
  with_server
  expect_equal "$(stats_value locks.offered)" 0
  kernel_server_stop
  wait_until 30 stats_is locks.offered -eq 1
}

stopping_one_of_two_servers_leaves_the_other_registered() {
  server_start
  SERVER_NAME=second server_start server.listen=127.0.0.2 server.rdma=off
  server_stop
  is_registered "$MOUNT_PROGRAM" 3 tcp 20048
  is_registered "$LOCK_PROGRAM" 4 udp 20047
  # statd calls at 127.0.0.1, which the first had.
  wait_until 30 rpcinfo -T udp 127.0.0.1 "$LOCK_PROGRAM" 4
  SERVER_NAME=second server_stop
  [[ $(rpcinfo -p 127.0.0.1) != *"$MOUNT_PROGRAM"* ]] || fail 'MOUNT is still registered'
}

a_restarted_rpcbind_gets_its_port_and_the_entries_back() {
  with_server
  rpcbind_stop
  wait_until 30 stats_is server.unregistered_programs -gt 0
  expect_equal "$(stats_value server.portmap)" unavailable
  rpcbind_start
  wait_until 30 stats_is server.unregistered_programs -eq 0
  is_registered "$MOUNT_PROGRAM" 3 tcp 20048
}

scenario() {
  prepare set_up
  check quota-ext4-v3 quota_shows_what_rquotad_shows ext4 3
  check quota-xfs-v4 quota_shows_what_rquotad_shows xfs 4.2
  check mount_works_over_udp
  check answers_come_from_the_address_that_was_called
  check a_displaced_lock_manager_says_so_and_comes_back
  check locks_begin_once_an_earlier_lockd_has_gone
  check stopping_one_of_two_servers_leaves_the_other_registered
  check a_restarted_rpcbind_gets_its_port_and_the_entries_back
}
