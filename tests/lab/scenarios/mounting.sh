# shellcheck shell=bash disable=SC2034
# Getting to a mount from another machine, with the commands as people type them. The server is in
# the main guest, and the client is the peer.
needs=(bin/nfs-rdma-proxy lab/rdma-connect)
guests=2
MOUNT_HOST=$MAIN_ADDRESS

NFS_PROGRAM=100003 MOUNT_PROGRAM=100005 LOCK_PROGRAM=100021

with_rpcbind() {
  rpcbind_start
  defer rpcbind_stop
}

# mount_and_write OPTIONS TRANSPORT
mount_and_write() {
  local version=4.2
  mount -t nfs ${1:+-o "$1"} "$MAIN_ADDRESS:/data" /mnt
  expect_transport /mnt "$2"
  if [[ $1 == *vers=3* ]]; then version=3; fi
  expect_match "$(mount_stats /mnt)" "vers=$version,"
  echo "options $1" >/mnt/greeting
  umount /mnt
}

a_client_mounts() {
  on_peer mount_and_write "$@"
  expect_equal "$(</srv/data/greeting)" "options $1"
}

showmount_lists_the_export() {
  expect_match "$(on_peer showmount -e "$MAIN_ADDRESS")" "/data +$NETWORK"
}

rpcinfo_lists_the_programs() {
  local programs
  programs=$(on_peer rpcinfo -p "$MAIN_ADDRESS")
  expect_match "$programs" "$NFS_PROGRAM +3 +tcp +2049"
  expect_match "$programs" "$NFS_PROGRAM +4 +tcp +2049"
  expect_match "$programs" "$MOUNT_PROGRAM +3 +tcp +20048"
  expect_match "$programs" "$LOCK_PROGRAM +4 +tcp +20047"
}

try_to_lock() {
  statd_start
  mount -t nfs -o vers=3,proto=rdma,port=20049 "$MAIN_ADDRESS:/data" /mnt
  # timeout's own message, or its silence, would not match.
  expect_failure 'No locks available' timeout $((20 * LAB_TIME_SCALE)) flock /mnt/lock true
  umount /mnt
}

# check_every_way_in PORTMAPPER check|matrix_check: whoever answers on port 111.
check_every_way_in() {
  check "as_typed-$1" a_client_mounts vers=3,proto=rdma,port=20049,nolock rdma
  "$2" "no_version-$1" a_client_mounts proto=rdma,port=20049,nolock rdma
  "$2" "tcp-$1" a_client_mounts vers=3,nolock tcp
  "$2" "showmount-$1" showmount_lists_the_export
  check "rpcinfo-$1" rpcinfo_lists_the_programs
  "$2" "locks_are_refused_without_statd-$1" on_peer try_to_lock
}

nothing_stays_registered() {
  local programs
  programs=$(rpcinfo -p)
  [[ ! $programs =~ $NFS_PROGRAM|$MOUNT_PROGRAM|$LOCK_PROGRAM ]] || fail "still registered: $programs"
}

lock_registrations() { rpcinfo -p | grep "$LOCK_PROGRAM"; }

# Any NFS mount with locking starts the kernel's lockd, so this is common on a server.
the_kernels_lockd_keeps_its_registration() {
  local before
  with_rpcbind
  statd_start
  defer stop_daemon rpc.statd
  on_peer kernel_server_start
  defer on_peer kernel_server_stop
  MOUNT_HOST=$PEER_ADDRESS mount_kernel /mnt/kernel lock
  defer unmount /mnt/kernel
  before=$(lock_registrations)

  server_start
  expect_equal "$(lock_registrations)" "$before"
  a_client_mounts vers=3,proto=rdma,port=20049,nolock rdma
  server_stop
  expect_equal "$(lock_registrations)" "$before"
}

other_hosts_cannot_mount() {
  with_server "export.clients=$MAIN_ADDRESS" 'export /open.path=/srv/kernel' "export /open.clients=$NETWORK"
  expect_failure 'access denied' on_peer mount_ours /mnt
  expect_failure 'access denied' on_peer mount_ours /mnt proto=tcp
  expect_failure 'No such file' on_peer mount_ours /mnt vers=4.2
  on_peer mount_ours /mnt '' /open
  on_peer unmount /mnt
  mount_ours /mnt
  unmount /mnt
}

a_handle_is_no_use_to_a_host_that_was_removed() {
  local others=('export /open.path=/srv/kernel' "export /open.clients=$NETWORK")
  with_server "${others[@]}"
  on_peer mount_ours /mnt
  defer on_peer umount -f /mnt
  server_stop
  server_start "${others[@]}" "export.clients=$MAIN_ADDRESS"
  expect_failure 'Permission denied|Stale file handle' on_peer mkdir /mnt/intruder
  [[ ! -e /srv/data/intruder ]]
}

rdma_listeners() { rdma resource show cm_id | awk '/LISTEN/ && /nfs-rdma-proxy/' | wc -l; }

# An RDMA listener on the default address, 127.0.0.1, would accept connections to every address.
the_default_conf_accepts_no_rdma_connection() {
  server_start
  expect_number "$(rdma_listeners)" -gt 0
  on_peer connect_over_rdma
  server_stop

  with_server server.listen= server.rdma= export.clients= export.squash=
  expect_equal "$(rdma_listeners)" 0
  expect_failure REJECTED on_peer connect_over_rdma
  expect_match "$(server_log)" listen
  MOUNT_HOST=127.0.0.1 mount_ours /mnt proto=tcp
  unmount /mnt
}

connect_over_rdma() { rdma-connect "$MAIN_ADDRESS" 20049; }

# run_scratch USER TRANSPORT: what make run does, and the command that it prints.
run_scratch() {
  local output=/tmp/scratch-$1-$2.log command server
  : >"$output"
  setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups prlimit --memlock=8388608 \
    mk/serve-scratch nfs-rdma-proxy "/srv/data/scratch-$1" >"$output" 2>&1 &
  server=$!
  defer cat "$output"
  defer wait $server
  defer kill $server
  wait_until 60 grep -qw ready "$output"
  command=$(sed -n 's/^ *sudo //p' "$output")
  $command
  defer unmount /mnt
  expect_transport /mnt "$2"
  cp /busybox "/mnt/$2"
  cmp /busybox "/srv/data/scratch-$1/files/$2"
}

auto_serves_tcp_with_no_device() {
  with_server server.rdma=auto
  expect_equal "$(server_log | grep -c 'no RDMA device')" 1
  expect_match "$(server_log | grep 'no RDMA device')" 'rdma link add'
  a_client_mounts nolock tcp
}

required_exits_with_no_device() {
  server_configure
  expect_failure 'no RDMA device.*rdma link add' \
    timeout $((30 * LAB_TIME_SCALE)) nfs-rdma-proxy serve --config "$(server_conf_file)"
}

scenario() {
  prepare server_start
  check_every_way_in own_portmap check
  prepare server_stop

  prepare rpcbind_start
  prepare server_start
  check_every_way_in rpcbind matrix_check
  prepare server_stop
  check nothing_stays_registered
  prepare rpcbind_stop

  check the_kernels_lockd_keeps_its_registration
  check other_hosts_cannot_mount
  check a_handle_is_no_use_to_a_host_that_was_removed
  check the_default_conf_accepts_no_rdma_connection
  check make_run_as_a_user run_scratch alice rdma

  prepare rdma link delete rxe0
  check auto_serves_tcp_with_no_device
  check required_exits_with_no_device
  check make_run_with_no_device run_scratch root tcp
}
