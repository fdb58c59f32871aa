# shellcheck shell=bash disable=SC2034
# Soft-iWARP between two guests, over a link that is slow enough for the server's socket to back up.
# shellcheck source=tests/lab/scenarios/iwarp.sh
. tests/lab/scenarios/iwarp.sh
guests=2
in_make_test=no
LAB_MATRIX=whole

on_client() { on_peer "$@"; }

# Without the delay, a client's first call can come while siw is still accepting, and is then never read.
slow_the_link() { tc qdisc add dev lab0 root netem delay 10ms rate 50mbit limit 4000; }

socket_is_backed_up() {
  ss -Htn state established sport = :20049 | /busybox awk '$2 > 100000 { found = 1 } END { exit !found }'
}

reads_are_right_while_the_socket_is_backed_up() {
  with_server pool.max_size=8M
  with_mount
  /busybox head -c $((24 << 20)) /dev/urandom >/srv/data/long
  on_peer eval '/busybox dd if=/mnt/data/long bs=8M iflag=direct | /busybox md5sum' >/tmp/sum &
  local reader=$!
  wait_until 60 socket_is_backed_up
  wait $reader
  expect_equal "$(</tmp/sum)" "$(/busybox md5sum </srv/data/long)"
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
  check reads_are_right_while_the_socket_is_backed_up
  checks_with_a_mount
  check the_selftest_passes_across_the_fabric
}
