# shellcheck shell=bash disable=SC2034
# A small pool under a large load.
needs=(bin/nfs-rdma-proxy)

MIB=$((1024 * 1024))

# load_passes_through_8_mib EXPORT [OPTIONS]
load_passes_through_8_mib() {
  mount_ours /mnt/data "nconnect=4${2:+,$2}" "$1"
  defer unmount /mnt/data
  # With calls of one size, the peak says how many were served at once.
  verified_load /mnt/data --iodepth=16 --iodepth_batch_submit=16 --size=16m --bssplit=1m/100
  stats_is memory.peak_leased_bytes -ge $((4 * MIB))
  local waits
  waits=$(stats_value memory.waits)
  verified_load /mnt/data --iodepth=96 --iodepth_batch_submit=96 --size=24m --bssplit=4k/45:64k/45:1m/10
  stats_load
  note "peak ${STATS[pool.peak_registered_bytes]} B registered and" \
    "${STATS[memory.peak_leased_bytes]} B in calls; ${STATS[memory.waits]} calls waited"
  expect_equal "${STATS[rdma.connections]}" 4
  expect_equal "${STATS[rdma.accepted]}" 4
  expect_number "${STATS[pool.peak_registered_bytes]}" -le $((8 * MIB))
  expect_number "${STATS[memory.waits]}" -gt "$waits"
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

a_stop_under_load_loses_nothing() {
  with_server
  mount_ours /mnt/data
  verified_load /mnt/data --size=8m --rate=4m &
  local load=$!
  wait_until 60 stats_is rdma.read_chunks -gt 4
  server_stop
  server_launch
  wait $load
  unmount /mnt/data
}

scenario() {
  check a_directory_under_pressure
  matrix_check a_proxy_under_pressure
  check a_stop_under_load_loses_nothing
}
