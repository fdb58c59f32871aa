# shellcheck shell=bash disable=SC2034
# What a warm server does not do: register, copy payload, allocate, or run while idle.
needs=(bin/nfs-rdma-proxy lab/count-allocations.so)
disks=(256M)
SERVER_WRAPPER=(env "LD_PRELOAD=${BIN:-}/lab/count-allocations.so" ALLOCATION_COUNT_FILE=/run/allocations)

allocations() { echo $(($(/busybox od -An -td8 /run/allocations))); }

copied_bytes() { echo $((${STATS[rdma.copied_payload_bytes]} + ${STATS[upstream.copied_reply_bytes]:-0})); }

load_file() {
  fio --filename=/mnt/data/file --size=8m --ioengine=libaio --direct=1 --thread --invalidate=0 "$@" >/dev/null
}

# mixed_load SMALL_CALLS DEPTH LARGE_CALLS: reads and writes of 4 KiB, then of 1 MiB, on a file that is held open.
mixed_load() {
  load_file --name=small --rw=randrw --bs=4k --iodepth="$2" --io_size=$(($1 * 4))k --norandommap \
    --name=large --stonewall --rw=rw --bs=1m --iodepth=$(($2 / 4)) --io_size="$3m"
}

# a_warm_call_costs_nothing EXPORT SETTING...
a_warm_call_costs_nothing() {
  local before after registrations copied calls held
  with_server server.workers=1 "${@:2}"
  mount_ours /mnt/data "vers=${VERSION:-3}" "$1"
  defer unmount /mnt/data
  /busybox dd if=/dev/zero of=/mnt/data/file bs=1M count=8 conv=fsync
  # The reply cache grows until it holds 8,192 writes.
  load_file --name=fill --rw=write --bs=512 --iodepth=32 --io_size=$((8400 * 512))
  # fio opens the file again for each pass, and an NFSv4 OPEN allocates its state.
  exec {held}<>/mnt/data/file
  mixed_load 1000 32 16
  stats_load
  registrations=${STATS[pool.registrations]} copied=$(copied_bytes) calls=${STATS[rdma.calls]}
  before=$(allocations)
  mixed_load 2000 8 96
  after=$(allocations)
  exec {held}>&-
  stats_load
  calls=$((${STATS[rdma.calls]} - calls))
  note "$calls calls made $((after - before)) heap allocations"
  expect_number "$before" -gt 0
  expect_number "$calls" -ge 2096
  expect_equal "${STATS[pool.registrations]}" "$registrations"
  expect_equal "$(copied_bytes)" "$copied"
  # Opening the file again, after the pause between the two loads, takes a few.
  expect_number $((after - before)) -le 40
  # A server with NFSv4 clients wakes to look at their leases.
  [[ ${VERSION:-3} != 3 ]] || wait_until 30 sleeps_for_three_seconds
}

prepare_disk() {
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda /srv/disk
}

# on_ext4 VERSION
on_ext4() {
  VERSION=$1 a_warm_call_costs_nothing /data export.path=/srv/disk
}

through_the_proxy() {
  kernel_server_start
  defer kernel_server_stop
  a_warm_call_costs_nothing /srv/kernel server.portmap=off \
    "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
}

wakeups() { /busybox awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$(server_pid)/task/"*/status; }

sleeps_for_three_seconds() {
  local before
  before=$(wakeups)
  pause 3
  [[ $(wakeups) == "$before" ]]
}

scenario() {
  prepare prepare_disk
  check on_ext4 on_ext4 3
  matrix_check on_ext4-4.2 on_ext4 4.2
  matrix_check through_the_proxy
}
