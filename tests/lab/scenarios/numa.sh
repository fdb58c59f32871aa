# shellcheck shell=bash disable=SC2034
# A guest with two NUMA nodes, whose RDMA device is made to look like a card on the second.
needs=(bin/nfs-rdma-proxy)
packages=(numactl)
cpus=2
numa_nodes=2
in_make_test=no

put_the_device_on_node_1() {
  local real shown=/sys/class/infiniband/$RDMA_DEVICE entry
  expect_equal "$(</sys/devices/system/node/node1/cpulist)" 1
  real=$(realpath "$shown")
  /busybox mount -t tmpfs none /sys/class/infiniband
  /busybox mkdir -p "$shown/device"
  for entry in "$real"/*; do
    [[ $entry == */device ]] || /busybox ln -s "$entry" "$shown"
  done
  echo 1 >"$shown/device/numa_node"
}

processors_of_worker() {
  local task
  for task in "/proc/$(server_pid)/task"/*; do
    [[ $(<"$task/comm") != "worker-$1" ]] || /busybox sed -n 's/^Cpus_allowed_list:\s*//p' "$task/status"
  done
}

# pages_on NODE: of the server's anonymous memory.
pages_on() {
  # shellcheck disable=SC2016 # It is an awk program.
  /busybox awk -v key="N$1=" '!/file=/ { for (i = 3; i <= NF; ++i) if (index($i, key) == 1) sum += substr($i, 4) }
    END { print sum + 0 }' "/proc/$(server_pid)/numa_maps"
}

# expect_placement WORKER_0 WORKER_1 POLICY SETTING...: starts a server with a pool of 16,384 pages.
expect_placement() {
  with_server server.workers=2 pool.preallocate=64M "${@:4}"
  expect_equal "$(processors_of_worker 0) $(processors_of_worker 1)" "$1 $2"
  expect_match "$(grep stack "/proc/$(server_pid)/numa_maps")" " $3 "
}

workers_and_memory_follow_the_card() {
  expect_placement 1 0-1 prefer:1
  expect_number "$(pages_on 1)" -ge 16384
  expect_number "$(pages_on 0)" -lt 4096
  mount_ours /mnt/data
  defer unmount /mnt/data
  cp /busybox /mnt/data/near
  cmp /busybox /srv/data/near
}

an_affinity_elsewhere_is_kept() {
  SERVER_WRAPPER=(taskset -c 0)
  expect_placement 0 0 default
}

memory_that_is_bound_elsewhere_stays_there() {
  SERVER_WRAPPER=(numactl --membind=0)
  expect_placement 0-1 0-1 bind:0
  expect_number "$(pages_on 0)" -ge 16384
}

interleaved_memory_stays_so() {
  SERVER_WRAPPER=(numactl --interleave=all)
  expect_placement 1 0-1 interleave:0-1
}

scenario() {
  prepare put_the_device_on_node_1
  check workers_and_memory_follow_the_card
  check an_affinity_elsewhere_is_kept
  check memory_that_is_bound_elsewhere_stays_there
  check interleaved_memory_stays_so
  check it_can_be_turned_off expect_placement 0-1 0-1 default rdma.numa_affinity=no
}
