# shellcheck shell=bash disable=SC2034
# A small pool under a large load, and more connections than anybody needs.
needs=(bin/nfs-rdma-proxy lab/crowd)
memory_mib=1536

MIB=$((1024 * 1024))

load_passes_through_8_mib() {
  mount_ours /mnt/data nconnect=4 "$1"
  defer unmount /mnt/data
  verified_load /mnt/data --iodepth=96 --size=48m --bssplit=4k/25:64k/25:1m/50
  stats_load
  note "peak ${STATS[pool.peak_registered_bytes]} B registered and" \
    "${STATS[memory.peak_leased_bytes]} B in calls; ${STATS[memory.waits]} calls waited"
  expect_equal "${STATS[rdma.connections]}" 4
  expect_equal "${STATS[rdma.accepted]}" 4
  expect_number "${STATS[pool.peak_registered_bytes]}" -le $((8 * MIB))
  expect_number "${STATS[memory.waits]}" -gt 0
  expect_number "${STATS[memory.peak_leased_bytes]}" -ge $((4 * MIB))
}

a_directory_under_pressure() {
  with_server pool.max_size=8M server.workers=2
  load_passes_through_8_mib /data
}

a_proxy_under_pressure() {
  kernel_server_start
  defer kernel_server_stop
  with_server pool.max_size=8M server.workers=2 server.portmap=off \
    "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
  load_passes_through_8_mib /srv/kernel
}

nobody_is_connected() { stats_is rdma.connections -eq 0 && stats_is tcp.connections -eq 0; }

thousands_of_connections_at_once() {
  ulimit -n 8192
  crowd hold "$ADDRESS" 256 2000 600 >/tmp/crowd &
  wait_until 150 grep -q held /tmp/crowd
  stats_load
  kill $!
  note "each idle RDMA connection costs $((STATS[pool.in_use_bytes] / 256)) registered bytes"
  expect_equal "${STATS[rdma.connections]}" 256
  expect_equal "${STATS[tcp.connections]}" 2000
  expect_number "${STATS[pool.registered_bytes]}" -le $((256 * 32 * 1024))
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

a_stop_under_load_loses_nothing() {
  mount_ours /mnt/data
  verified_load /mnt/data --rate=8m &
  local load=$!
  wait_until 60 stats_is rdma.read_chunks -gt 4
  server_stop
  server_launch
  wait $load
  unmount /mnt/data
}

scenario() {
  check a_directory_under_pressure
  check a_proxy_under_pressure
  prepare server_start pool.max_unused=0 server.workers=2
  check a_thousand_connects_leave_nothing
  check thousands_of_connections_at_once
  check a_stop_under_load_loses_nothing
}
