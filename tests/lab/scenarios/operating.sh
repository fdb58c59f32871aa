# shellcheck shell=bash disable=SC2034
# What an administrator does: install, ask the doctor, watch, and reload with mounts live.
needs=(bin/nfs-rdma-proxy deb/SHA256SUMS)
packages=(prometheus systemd)

# shellcheck disable=SC2120 # It gets arguments through expect_failure.
doctor() { nfs-rdma-proxy doctor --config "$(server_conf_file)" "$@"; }
stats_table() { nfs-rdma-proxy stats --config "$(server_conf_file)"; }

with_mount() {
  mount_ours /mnt/data
  defer unmount /mnt/data
}

write_mib() { dd if=/dev/zero of=/mnt/data/file bs=1M count="$1" oflag=direct status=none; }

# reload [SECTION.KEY=VALUE...]
reload() {
  local before
  before=$(stats_value server.reloads)
  server_configure "$@"
  kill -HUP "$(server_pid)"
  wait_until 60 stats_is server.reloads -gt "$before"
}

the_doctors_mount_command_works() {
  local report command
  with_server
  report=$(doctor)
  expect_match "$report" 'ok +RDMA device +rxe0 port 1 is active'
  expect_match "$report" "ok +listen +$ADDRESS is on lab0, with the device rxe0"
  expect_match "$report" 'ok +ports'
  expect_match "$report" 'warning +file locks .*statd'
  command=$(sed -n 's/^ *sudo \(mount .*\)/\1/p' <<<"$report")
  $command
  expect_transport /mnt rdma
  unmount /mnt
  tail -n 1 <<<"$report" >/tmp/fstab
  mount --fstab /tmp/fstab /mnt
  expect_transport /mnt rdma
  unmount /mnt
}

the_doctor_finds_faults() {
  server_configure
  ip link add plain0 type dummy
  defer ip link delete plain0
  ip address add 198.51.100.1/24 dev plain0
  ip link set plain0 up
  expect_failure "198.51.100.1 is on no RDMA interface.*listen = $ADDRESS" \
    doctor --set server.listen=198.51.100.1
  expect_failure 'FAILED +lock limit.*prlimit' as_user alice prlimit --memlock=8388608 \
    nfs-rdma-proxy doctor --config "$(server_conf_file)" --set pool.max_size=64M
  ip link set lab0 down
  defer ip link set lab0 up
  expect_failure 'FAILED +RDMA device +rxe0 port 1 is down' doctor
}

the_doctor_finds_statd() {
  local report
  statd_start
  defer stop_daemon rpc.statd
  server_configure
  report=$(doctor)
  expect_match "$report" 'ok +file locks'
  expect_match "$report" "mount -t nfs -o vers=4.2,proto=rdma,port=20049 $ADDRESS:/data"
}

the_doctor_sees_the_kernels_server() {
  kernel_server_start
  defer kernel_server_stop
  server_configure "server.tcp_port=$KERNEL_TCP_PORT" "server.rdma_port=$KERNEL_RDMA_PORT"
  expect_failure "rdma_port $KERNEL_RDMA_PORT.*tcp_port $KERNEL_TCP_PORT.*disable --now nfs-server" doctor
  server_configure "upstream.address=$ADDRESS:$KERNEL_TCP_PORT"
  expect_match "$(doctor)" 'answers NFS version 3 and 4.*vers=4,proto=rdma'
}

local_tools_reach_the_server() {
  with_server
  expect_match "$(rpcinfo -t 127.0.0.1 100003 3)" 'ready and waiting'
  expect_match "$(rpcinfo -p 127.0.0.1)" '100005 +3 +tcp +20048'
  expect_match "$(showmount -e 127.0.0.1)" "/data +$NETWORK"
}

a_wildcard_listens_in_both_families() {
  local table
  with_server 'server.listen=*'
  with_mount
  table=$(stats_table)
  expect_match "$table" 'nfs/rdma +0.0.0.0 +20049 +listening'
  expect_match "$table" 'nfs/rdma +:: +20049 +listening'
  expect_match "$table" 'nfs/tcp +:: +2049 +listening'
}

a_reload_leaves_the_mount_live() {
  local connects
  with_server
  with_mount
  write_mib 4
  connects=$(rdma_counter /mnt/data connects)
  # In one report, since a tick moves bytes from the one figure to the other.
  stats_load
  expect_number $((${STATS[pool.unused_bytes]} + ${STATS[pool.cached_bytes]})) -gt 0

  reload export.read_only=yes pool.max_unused=0 pool.max_size=8M
  expect_failure 'Read-only' mkdir /mnt/data/refused
  wait_until 30 stats_is pool.unused_bytes -eq 0
  expect_equal "$(stats_value pool.max_size_bytes)" $((8 << 20))

  reload 'export /more.path=/srv/kernel'
  write_mib 4
  mount_ours /mnt/more '' /more
  unmount /mnt/more
  expect_equal "$(rdma_counter /mnt/data connects)" "$connects"
}

a_reload_keeps_the_automatic_cap() {
  local cap
  with_server
  cap=$(stats_value pool.max_size_bytes)
  defer rm /srv/data/ballast
  fallocate -l 400M /srv/data/ballast
  nfs-rdma-proxy reload --config "$(server_conf_file)"
  expect_equal "$(stats_value pool.max_size_bytes)" "$cap"
}

stats_name_a_poor_setting() {
  local table
  with_server pool.max_size=3M
  with_mount
  dd if=/dev/zero of=/mnt/data/file bs=16M count=3 oflag=direct status=none
  table=$(stats_table)
  echo "$table"
  expect_match "$table" 'nfs3 WRITE +48 '
  expect_match "$table" 'calls waited for memory; raise max_size from 3M'
}

is_listening_for_rdma() { [[ $(stats_value listeners.0.state) == listening ]]; }

stats_show_a_listener_that_waits_for_its_device() {
  rdma link delete rxe0
  with_server server.rdma=auto
  expect_match "$(stats_table)" "nfs/rdma +$ADDRESS +20049 +waiting .*device"
  rdma link add rxe0 type rxe netdev lab0
  wait_until 60 is_listening_for_rdma
  with_mount
}

another_user_gets_no_stats() {
  with_server "$@"
  expect_failure "only the server's owner" \
    as_user alice nfs-rdma-proxy stats --config "$(server_conf_file)"
}

# loop_reading USER FILE BLOCK_SIZE PAUSE
loop_reading() {
  local round
  for ((round = 0; round < 1000; ++round)); do
    [[ ! -e /tmp/enough ]] || return 0
    as_user "$1" /busybox dd "if=$2" of=/dev/null "bs=$3" iflag=direct status=none
    /busybox sleep "$4"
  done
}

# The noisy client comes to the guest's own address over RDMA, and the quiet one to loopback.
top_finds_the_noisy_client() {
  local noisy quiet sample
  /busybox mkdir -p /srv/data/deep
  /busybox truncate -s 64M /srv/data/deep/noisy
  echo small >/srv/data/quiet
  defer rm -r /srv/data/deep /srv/data/quiet /tmp/enough
  with_server "server.listen=$ADDRESS, 127.0.0.1" "export.clients=$NETWORK, 127.0.0.1"
  mount_ours /mnt/noisy vers=4.2
  defer unmount /mnt/noisy
  MOUNT_HOST=127.0.0.1 mount_ours /mnt/quiet proto=tcp
  defer unmount /mnt/quiet
  loop_reading alice /mnt/noisy/deep/noisy 256k 0 &
  noisy=$!
  loop_reading bob /mnt/quiet/quiet 4k 0.2 &
  quiet=$!
  wait_until 60 stats_is procedures.nfs4op.READ.calls -gt 0
  sample=$(nfs-rdma-proxy top --config "$(server_conf_file)" --count 1 --interval 2)
  : >/tmp/enough
  wait "$noisy" "$quiet"
  echo "$sample"
  expect_match "$sample" $'\nCLIENT[^\n]*\n'"$ADDRESS "$'[^\n]* alice\n127.0.0.1 '
  expect_match "$sample" $'\nUSER[^\n]*\nalice \\(1001\\) '
  expect_match "$sample" $'\nFILE[^\n]*\n/data/deep/noisy [^\n]* alice@'"$ADDRESS"
  expect_failure "only the server's owner" \
    as_user alice nfs-rdma-proxy top --config "$(server_conf_file)" --count 1
}

metrics_pass_promtool() {
  with_server server.metrics=20050 server.metrics_labels=all
  with_mount
  write_mib 2
  /busybox wget -q -O /tmp/metrics http://127.0.0.1:20050/metrics
  expect_match "$(</tmp/metrics)" 'nfs_rdma_proxy_rdma_read_chunks_total 2'
  promtool check metrics </tmp/metrics
  promtool check rules conf/prometheus-alerts.yml
}

# The guest's /usr is read-only, so the packages go into a layer over it.
install_the_packages() {
  local deb
  mkdir -p /tmp/installed/usr/lib
  ln -s usr/lib /tmp/installed/lib
  for deb in "$BIN"/deb/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C /tmp/installed
  done
  /busybox mount -t overlay -o ro,lowerdir=/tmp/installed/usr:/host/tools/usr:/host/kernel/usr:/host/usr usr /usr
}

the_unit_is_valid() {
  local complaints
  complaints=$(systemd-analyze verify --man=no /usr/lib/systemd/system/nfs-rdma-proxy.service 2>&1)
  expect_equal "$complaints" ''
}

# serves_a_mount FOLDER: the one that has the program.
serves_a_mount() {
  PATH=$1:$PATH with_server
  expect_equal "$(readlink "/proc/$(server_pid)/exe")" "$1/nfs-rdma-proxy"
  with_mount
  cp /busybox /mnt/data/copy
  cmp /busybox /srv/data/copy
}

scenario() {
  check the_doctors_mount_command_works
  check local_tools_reach_the_server
  check a_wildcard_listens_in_both_families
  check a_reload_leaves_the_mount_live
  check a_reload_keeps_the_automatic_cap
  check stats_name_a_poor_setting
  check another_user_gets_no_stats
  check another_user_gets_no_stats_from_a_proxy another_user_gets_no_stats "upstream.address=$ADDRESS:3049"
  check top_finds_the_noisy_client
  check metrics_pass_promtool
  matrix_check installed-by_make serves_a_mount "$BIN/deb/work/debian/tmp/usr/bin"
  prepare install_the_packages
  check installed-packages serves_a_mount /usr/bin
  check installed-unit the_unit_is_valid
  check the_doctor_finds_statd
  check the_doctor_sees_the_kernels_server
  check stats_show_a_listener_that_waits_for_its_device
  check the_doctor_finds_faults
}
