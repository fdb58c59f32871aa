# shellcheck shell=bash disable=SC2034
# Soft-iWARP between two guests, over a link that is slow enough for the server's socket to back up.
# shellcheck source=tests/lab/scenarios/iwarp.sh
. tests/lab/scenarios/iwarp.sh
guests=2
in_make_test=no

on_client() { on_peer "$@"; }

slow_the_link() { tc qdisc add dev lab0 root tbf rate 100mbit burst 64k latency 500ms; }

the_socket_backed_up() {
  expect_match "$(tc -s qdisc show dev lab0)" 'overlimits ([0-9]+)'
  expect_number "${BASH_REMATCH[1]}" -gt 100
}

the_selftest_passes_across_the_fabric() {
  nfs-rdma-proxy selftest --listen >/tmp/listened 2>&1 &
  local listener=$!
  wait_until 30 grep -q ready /tmp/listened
  expect_match "$(on_peer nfs-rdma-proxy selftest --connect "$ADDRESS" --seconds 4)" \
    ' 0 wrong bytes.*throughput.*verdict +passed'
  wait $listener
  expect_match "$(</tmp/listened)" 'device +siw0.*verdict +passed'
}

scenario() {
  prepare slow_the_link
  checks_with_a_mount
  check the_selftest_passes_across_the_fabric
  check the_socket_backed_up
}
