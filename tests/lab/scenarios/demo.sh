# shellcheck shell=bash disable=SC2034
# What make demo shows.
needs=(bin/nfs-rdma-proxy)

shown() {
  note "\$ $*"
  local output
  output=$("$@")
  [[ -z $output ]] || note "$output"
}

mount_over_rdma() {
  note "This is a virtual machine with Linux $(</proc/sys/kernel/osrelease) and a Soft-RoCE device."
  server_start
  note "\$ nfs-rdma-proxy serve --config $(server_conf_file)"
  note "$(server_log)"
  shown mount -o rdma "$ADDRESS:/data" /mnt
  expect_transport /mnt rdma
}

copy_and_verify() {
  dd if=/dev/urandom of=/tmp/sample bs=1M count=16 status=none
  shown cp /tmp/sample /mnt/
  drop_caches
  shown cmp /tmp/sample /mnt/sample
  cmp /tmp/sample /srv/data/sample
  local writes reads
  writes=$(rdma_counter /mnt read_chunks)
  reads=$(rdma_counter /mnt write_chunks)
  expect_number "$writes" -gt 0
  expect_number "$reads" -gt 0
  note "16 MiB came back equal. The client used $writes RDMA chunks to write them and $reads to read."
}

show_the_pool() {
  shown nfs-rdma-proxy stats --config "$(server_conf_file)"
  expect_number "$(stats_value pool.peak_registered_bytes)" -gt 0
  unmount /mnt
  server_stop
}

scenario() {
  check mount_over_rdma
  check copy_and_verify
  check show_the_pool
}
