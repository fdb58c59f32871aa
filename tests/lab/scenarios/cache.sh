# shellcheck shell=bash disable=SC2034
# The registration cache: on Soft-RoCE, and its host tests again, because userfaultfd differs
# between kernels. The longest of those add nothing that depends on the kernel.
needs=(tests/lab-cache tests/rdma-cache)
cpus=2

scenario() {
  check_gtest lab-cache
  # The host runs these too, on its own kernel.
  runs_whole_matrix || return 0
  check_gtest rdma-cache --gtest_filter='-Reuse.*:Stress.ThreeThousand*:Cache.Agrees*'
}
