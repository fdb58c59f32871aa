# shellcheck shell=bash disable=SC2034
# The pool on real verbs, and its example.
needs=(tests/lab-pool examples/two_queue_pairs)

example_moves_data() {
  local output
  output=$("$BIN/examples/two_queue_pairs" rxe1 "strategy=$1")
  expect_match "$output" "500000 bytes arrived.*took $2 registrations on rxe1"
}

scenario() {
  prepare add_second_rdma_device
  check example-fit example_moves_data fit 3
  check example-direct example_moves_data direct 12
  check example-names-the-devices expect_failure 'one of: rxe' "$BIN/examples/two_queue_pairs" mlx5_0
  check_gtest lab-pool
}
