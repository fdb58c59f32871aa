# shellcheck shell=bash disable=SC2034
# The comparison that users run on their own machines works. Its figures mean nothing here.
needs=(bin/nfs-rdma-proxy lab/everyday-work)
guests=2
in_make_test=no
check_seconds=900

compare() (
  export REMOTE='on_peer bash -c' ROUNDS=1 FIO_SECONDS=1 FILE_MIB=8
  # shellcheck source=/dev/null
  . /repo/tests/bench/server/two-machines "$PEER_ADDRESS" /srv/data
)

it_prints_the_table_and_leaves_nothing() {
  local table
  table=$(compare)
  note "$table"
  expect_equal "$(grep -cE '^\| [-a-z0-9]+( \| [0-9.]+x \([0-9]+\)){2} \|$' <<<"$table")" 14
  expect_equal "$(on_peer ls -A /srv/data)" ''
  expect_equal "$(on_peer cat /proc/fs/nfsd/threads)" 0
  on_peer is_gone nfs-rdma-proxy
}

it_leaves_a_running_kernel_server_alone() {
  on_peer kernel_server_start
  expect_failure 'stop it first' compare
  expect_equal "$(on_peer cat /proc/fs/nfsd/threads)" "$KERNEL_THREADS"
}

scenario() {
  check it_prints_the_table_and_leaves_nothing
  check it_leaves_a_running_kernel_server_alone
}
