# shellcheck shell=bash disable=SC2034
# The shared workloads against the kernel's server: shows that a failure elsewhere is ours.
needs=(lab/file-sizes)
in_make_test=no

on_kernel_mount() {
  mount_kernel /mnt/kernel "$1"
  defer unmount /mnt/kernel
  "${@:2}"
}

scenario() {
  local version
  prepare kernel_server_start
  for version in 3 4.0 4.1 4.2; do
    check "sizes-v$version" on_kernel_mount "vers=$version" workload_file_sizes_in_chunks /mnt/kernel /srv/kernel
    check "tree-v$version" on_kernel_mount "vers=$version" workload_source_tree /mnt/kernel
  done
  check sizes-tcp on_kernel_mount proto=tcp workload_file_sizes /mnt/kernel /srv/kernel
}
