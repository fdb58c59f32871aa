# shellcheck shell=bash disable=SC2034,SC2154
# No wrong byte on Soft-iWARP, where Sends overtake Reads and a completion says only that TCP has
# the bytes. iwarp_pair.sh runs the same checks between two guests.
needs=(bin/nfs-rdma-proxy lab/file-sizes)
device=siw
MOUNT_HOST=$MAIN_ADDRESS

on_client() { "$@"; }

with_mount() {
  on_client mount_ours /mnt/data "$@"
  defer on_client unmount /mnt/data
}

copy_and_sum() {
  /busybox head -c $((6 << 20)) /dev/urandom >/tmp/part
  /busybox cat /tmp/part /tmp/part /tmp/part /tmp/part >/tmp/whole
  cp /tmp/whole /mnt/data/copy
  /busybox md5sum </tmp/whole
}

every_size_and_a_long_copy_arrive_whole() {
  with_server
  with_mount
  if ((guests == 1)); then
    workload_file_sizes_in_chunks /mnt/data /srv/data
  else
    on_peer workload_file_sizes_in_chunks /mnt/data
  fi
  local sum
  sum=$(on_client copy_and_sum)
  expect_equal "$(/busybox md5sum </srv/data/copy)" "$sum"
  /busybox rm /srv/data/copy
  stats_is rdma.accepted -eq 1
}

# load_passes_through_8_mib EXPORT: two jobs, so that reads and writes are in flight together.
load_passes_through_8_mib() {
  with_mount nconnect=2 "$1"
  on_client verified_load /mnt/data --iodepth=32 --iodepth_batch_submit=32 --numjobs=2 \
    --verify_backlog=24 --size=12m --bssplit=4k/40:64k/40:1m/20
  stats_load
  expect_equal "${STATS[rdma.accepted]}" 2
  expect_number "${STATS[pool.peak_registered_bytes]}" -le $((8 << 20))
  expect_number "${STATS[memory.waits]}" -gt 0
}

a_directory_under_pressure() {
  with_server pool.max_size=8M
  load_passes_through_8_mib /data
}

a_proxy_under_pressure() {
  kernel_server_start
  defer kernel_server_stop
  with_server pool.max_size=8M server.portmap=off \
    "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
  load_passes_through_8_mib /srv/kernel
}

a_kill_and_a_restart_under_load_lose_nothing() {
  with_server
  with_mount
  on_client load_until_told --size=4m --rate=2m &
  local load=$!
  wait_until 60 stats_is rdma.read_chunks -gt 4
  server_kill
  server_launch
  wait_until 90 stats_is rdma.read_chunks -gt 4
  on_client /busybox touch /tmp/enough
  wait $load
}

the_selftest_passes() {
  local report
  report=$(as_user alice prlimit --memlock=8388608 nfs-rdma-proxy selftest --seconds 2)
  expect_match "$report" 'provider +siw.*features +iWARP.* 0 wrong bytes.*verdict +passed'
}

the_doctor_knows_that_iwarp_is_tcp() {
  server_configure
  expect_match "$(nfs-rdma-proxy doctor --config "$(server_conf_file)")" 'ok +iWARP .*TCP port 20049'
  expect_failure 'FAILED +iWARP .*port 2049' \
    nfs-rdma-proxy doctor --config "$(server_conf_file)" --set server.rdma_port=2049
}

checks_with_a_mount() {
  check every_size_and_a_long_copy_arrive_whole
  check a_directory_under_pressure
  matrix_check a_proxy_under_pressure
  matrix_check a_kill_and_a_restart_under_load_lose_nothing
}

scenario() {
  checks_with_a_mount
  check the_selftest_passes
  check the_doctor_knows_that_iwarp_is_tcp
}
