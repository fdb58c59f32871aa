# shellcheck shell=bash disable=SC2034
# More connections than anybody needs. Emulated, this takes minutes, so make soak runs it.
needs=(bin/nfs-rdma-proxy lab/crowd)
memory_mib=1536
in_make_test=no

nobody_is_connected() { stats_is rdma.connections -eq 0 && stats_is tcp.connections -eq 0; }

thousands_of_connections_at_once() {
  ulimit -n 32768
  crowd hold "$ADDRESS" 256 2000 600 >/tmp/crowd &
  wait_until 150 grep -q held /tmp/crowd
  stats_load
  kill $!
  note "each idle RDMA connection costs $((${STATS[pool.in_use_bytes]} / 256)) registered bytes"
  expect_equal "${STATS[rdma.connections]}" 256
  expect_equal "${STATS[tcp.connections]}" 2000
  # Each has a send ring and two receive buffers. Each worker's first four bring a full set too.
  local due=$(((256 * 24 + 2 * 4 * 264) * 1024))
  expect_number "${STATS[pool.in_use_bytes]}" -le $due
  expect_number "${STATS[pool.registered_bytes]}" -le $((due + (1 << 20)))
  wait_until 60 nobody_is_connected
}

churn_and_settle() {
  crowd churn "$ADDRESS" "$1" "$1"
  wait_until 60 nobody_is_connected
  wait_until 10 stats_is pool.registered_bytes -eq 0
}

a_thousand_connects_leave_nothing() {
  local descriptors resident pinned
  churn_and_settle 50
  descriptors=$(server_descriptors) resident=$(server_memory_kib RssAnon) pinned=$(server_memory_kib VmPin)
  churn_and_settle 1000
  note "anonymous memory went from $resident KiB to $(server_memory_kib RssAnon) KiB"
  expect_equal "$(server_descriptors)" "$descriptors"
  expect_equal "$(server_memory_kib VmPin)" "$pinned"
  expect_number "$(server_memory_kib RssAnon)" -le $((resident + 256))
}

the_same_through_the_proxy() {
  kernel_server_start
  with_server pool.max_unused=0 server.workers=2 server.portmap=off upstream.reserved_port=no \
    "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
  a_thousand_connects_leave_nothing
  stats_is upstream.connects -ge 1000
}

scenario() {
  prepare count_memory_in_small_pages
  prepare server_start pool.max_unused=0 server.workers=2
  check a_thousand_connects_leave_nothing
  check thousands_of_connections_at_once
  prepare server_stop
  check_seconds=400 check the_same_through_the_proxy
}
