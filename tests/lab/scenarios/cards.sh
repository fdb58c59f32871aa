# shellcheck shell=bash disable=SC2034
# The kernel's client and the self-test on Soft-RoCE, with the habits of other cards imitated.
needs=(bin/nfs-rdma-proxy lab/imitate-card.so lab/file-sizes lab/rdma-connect lab/crowd)

# imitate HABITS: for the servers that this check starts. See tests/lab/imitate-card.
imitate() { SERVER_WRAPPER=(env "LD_PRELOAD=$BIN/lab/imitate-card.so" "IMITATE=$1"); }

a_refused_send_with_invalidate_costs_no_connection() {
  imitate no-invalidate,tell
  with_server rdma.ack_timeout=500ms rdma.tos=104
  mount_ours /mnt/data
  defer unmount /mnt/data
  workload_file_sizes_in_chunks /mnt/data /srv/data
  stats_is rdma.accepted -eq 1
  expect_equal "$(server_log | grep -c 'warning: rxe0 refused Send with Invalidate')" 1
  expect_match "$(server_log)" 'the tos is 104.*the timeout is 17'
}

a_sleeping_card_stops_no_other_connection() {
  imitate "${1:-sleepy}"
  with_server server.workers=1
  mount_ours /mnt/data
  defer unmount /mnt/data
  : >/tmp/hold-destroy
  defer /busybox rm -f /tmp/hold-{destroy,accept}
  rdma-connect "$ADDRESS" 20049
  wait_until 30 test -s /tmp/hold-destroy
  : >/tmp/hold-accept
  rdma-connect "$ADDRESS" 20049 &
  wait_until 30 test -s /tmp/hold-accept
  cp /busybox /mnt/data/beside
  cmp /busybox /srv/data/beside
}

a_cards_queues_leave_the_pool_its_share_of_the_lock_limit() {
  imitate locks-queues
  SERVER_WRAPPER+=(setpriv --bounding-set -ipc_lock prlimit --memlock=8388608)
  with_server
  mount_ours /mnt/data
  defer unmount /mnt/data
  expect_failure rdma_connect crowd hold "$ADDRESS" 30 0 1
  expect_match "$(server_log)" 'refused an RDMA connection.*RLIMIT_MEMLOCK. is 8M'
  cp /busybox /mnt/data/beside
  cmp /busybox /srv/data/beside
  stats_load
  expect_equal "${STATS[rdma.accepted]} ${STATS[pool.refused_registrations]}" '15 0'
}

a_device_that_refuses_ipv6_leaves_the_others_theirs() {
  /busybox ip address add 2001:db8::bad/64 dev lab0
  imitate no-ipv6
  with_server 'server.listen=*' "export.clients=$NETWORK 2001:db8::/64"
  /busybox ip address add 2001:db8::1/64 dev lab0
  wait_until 30 grep -q 'listening on RDMA \[2001:db8::1\]' "$(server_log_file)"
  rdma-connect 2001:db8::1 20049
  rdma-connect "$ADDRESS" 20049
  expect_equal "$(server_stats | grep -c 'state waiting' || true)" 0
}

# How often the server's workers have given up their processor, or lost it.
worker_switches() {
  # shellcheck disable=SC2016 # It is an awk program.
  /busybox awk '$1 == "Name:" { name = $2 } name ~ /^worker/ && /ctxt_switches/ { sum += $2 }
    END { print sum }' "/proc/$(server_pid)/task"/*/status
}

workers_are_asleep() {
  local before
  before=$(worker_switches)
  pause 0.5
  [[ $(worker_switches) == "$before" ]] && ! grep -q '(worker-.*) R' "/proc/$(server_pid)/task"/*/stat
}

a_busy_polling_server_serves_and_then_sleeps() {
  with_server rdma.busy_poll=200us
  mount_ours /mnt/data
  defer unmount /mnt/data
  cp /busybox /mnt/data/polled
  cmp /busybox /srv/data/polled
  wait_until 30 workers_are_asleep
}

preallocated_memory_is_pinned_before_any_mount() {
  with_server pool.preallocate=16M
  expect_number "$(server_memory_kib VmPin)" -ge 16384
  stats_is pool.locked_bytes -eq $((16 << 20))
}

a_reload_pins_what_it_preallocates() {
  with_server
  server_configure pool.preallocate=16M
  nfs-rdma-proxy reload --config "$(server_conf_file)"
  expect_number "$(server_memory_kib VmPin)" -ge 16384
}

preallocation_that_cannot_fit_is_refused() {
  server_configure pool.preallocate=4G pool.max_size=4G
  expect_failure 'preallocate: 4G does not fit in memory' \
    nfs-rdma-proxy serve --config "$(server_conf_file)"
}

the_selftest_passes_for_an_ordinary_user() {
  local report
  report=$(as_user alice prlimit --memlock=8388608 nfs-rdma-proxy selftest --seconds 2 --json \
    --set rdma.credits=1024 --set rdma.inline_size=64K)
  expect_equal "$(jq -c '.devices[0] | [.device, .provider, .passed, .features[1],
    (.calls_by_form | length), ([.calls_by_form[]] | min >= 8), .latency_seconds > 0]' <<<"$report")" \
    '["rxe0","rxe",true,"shared receive queue",8,true,true]'
  expect_failure 'nothing was tested.*ulimit -l' \
    as_user alice prlimit --memlock=65536 nfs-rdma-proxy selftest
}

the_selftest_finds_one_wrong_byte() {
  imitate damage
  local report status=0
  report=$("${SERVER_WRAPPER[@]}" nfs-rdma-proxy selftest --seconds 2) || status=$?
  expect_equal $status 1
  expect_match "$report" ' 1 wrong byte.*FAILED'
}

scenario() {
  check a_refused_send_with_invalidate_costs_no_connection
  check a_sleeping_card_stops_no_other_connection
  check nor_do_its_completion_queues a_sleeping_card_stops_no_other_connection sleepy,nameless
  check a_cards_queues_leave_the_pool_its_share_of_the_lock_limit
  matrix_check a_busy_polling_server_serves_and_then_sleeps
  check preallocated_memory_is_pinned_before_any_mount
  check a_reload_pins_what_it_preallocates
  check preallocation_that_cannot_fit_is_refused
  check the_selftest_passes_for_an_ordinary_user
  check the_selftest_finds_one_wrong_byte
  check a_device_that_refuses_ipv6_leaves_the_others_theirs
}
