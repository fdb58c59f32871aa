# shellcheck shell=bash disable=SC2034
# The main job: the kernel's client reads and writes a directory over RDMA, served from the pool.
needs=(bin/nfs-rdma-proxy lab/file-sizes)

MIB=$((1024 * 1024))

on_mount() {
  mount_ours /mnt/data "$1"
  defer unmount /mnt/data
  "${@:2}"
}

# Names this long make a listing too large for an inline reply.
long_listings_use_reply_chunks() {
  local index name names
  /busybox mkdir /srv/data/listing
  for index in {1..300}; do
    printf -v name '%0200d' "$index"
    : >"/srv/data/listing/$name"
  done
  names=(/mnt/data/listing/*)
  expect_equal "${names[*]##*/}" "$(cd /srv/data/listing && echo *)"
  expect_number "$(rdma_counter /mnt/data reply_chunks)" -gt 0
}

# A SYMLINK call that passes a 1 KiB inline threshold, and a READLINK reply in a chunk.
the_longest_symlink() {
  local target
  target=$(printf 'x%.0s' {1..4095})
  ln -s "$target" /mnt/data/symlink
  drop_caches
  expect_equal "$(readlink /mnt/data/symlink)" "$target"
  rm /mnt/data/symlink
}

# transfer MIB: each way, in one direct request, which the client sends as 1 MiB calls all at once.
transfer() {
  [[ -e /tmp/sample-$1 ]] || dd if=/dev/urandom of="/tmp/sample-$1" bs=1M count="$1" status=none
  dd if="/tmp/sample-$1" of=/mnt/data/load bs="$1M" oflag=direct status=none
  dd if=/mnt/data/load of=/tmp/load bs="$1M" iflag=direct status=none
  cmp "/tmp/sample-$1" /tmp/load
}

four_connections_share_the_load() {
  transfer 8
  # The thirteenth word counts read chunks.
  expect_equal "$(mount_stats /mnt/data | awk '$1 == "xprt:" && $2 == "rdma" && $13 > 0' | wc -l)" 4
}

small_inline_buffers() {
  with_server rdma.inline_size=1K
  on_mount '' workload_file_sizes_in_chunks /mnt/data /srv/data
}

small_inline_buffers_and_long_calls() {
  with_server rdma.inline_size=1K
  on_mount '' the_longest_symlink
}

# load_then_rest SETTING...: leaves the figures from before the load in `registered_before`, and
# those from two seconds after it in STATS.
load_then_rest() {
  with_server "$@"
  mount_ours /mnt/data
  defer unmount /mnt/data
  registered_before=$(stats_value pool.registered_bytes)
  transfer 16
  pause 2
  stats_load
  note "$*: registered $registered_before B, then at most ${STATS[pool.peak_registered_bytes]} B," \
    "then ${STATS[pool.registered_bytes]} B with ${STATS[pool.unused_bytes]} B idle"
}

the_pool_grows_and_falls_to_max_unused() {
  load_then_rest pool.max_unused=1M
  expect_number "${STATS[pool.peak_registered_bytes]}" -ge $((registered_before + 2 * MIB))
  expect_number "${STATS[pool.unused_bytes]}" -le "$MIB"
  expect_number "${STATS[pool.registered_bytes]}" -le $((registered_before + 2 * MIB))
  expect_number "${STATS[pool.deregistrations]}" -gt 0
}

a_larger_max_unused_keeps_regions() {
  load_then_rest pool.max_unused=64M
  expect_number "${STATS[pool.unused_bytes]}" -gt "$MIB"
  expect_equal "${STATS[pool.registered_bytes]}" "${STATS[pool.peak_registered_bytes]}"
  expect_equal "${STATS[pool.deregistrations]}" 0
}

region_size_sets_each_registration() {
  load_then_rest pool.region_size=6M
  expect_number "${STATS[pool.registered_bytes]}" -gt 0
  local regions=${STATS[pool.registrations]}
  expect_equal "${STATS[pool.registered_bytes]}" $((regions * 6 * MIB))
}

pinned_kib_is() { [[ $(server_memory_kib VmPin) == "$1" ]]; }

pinned_memory_returns_when_clients_go() {
  local before
  with_server pool.max_unused=0
  before=$(server_memory_kib VmPin)
  mount_ours /mnt/data
  transfer 8
  expect_number "$(server_memory_kib VmPin)" -gt "$before"
  unmount /mnt/data
  wait_until 15 pinned_kib_is "$before"
}

scenario() {
  prepare server_start
  check file_sizes on_mount '' workload_file_sizes_in_chunks /mnt/data /srv/data
  check source_tree on_mount '' workload_source_tree /mnt/data
  check long_listings_use_reply_chunks on_mount '' long_listings_use_reply_chunks
  check the_longest_symlink on_mount '' the_longest_symlink
  check four_connections_share_the_load on_mount nconnect=4 four_connections_share_the_load
  check file_sizes_over_tcp on_mount proto=tcp workload_file_sizes /mnt/data /srv/data
  matrix_check source_tree_over_tcp on_mount proto=tcp workload_source_tree /mnt/data
  prepare server_stop

  matrix_check small_inline_buffers
  check small_inline_buffers_and_long_calls
  check the_pool_grows_and_falls_to_max_unused
  matrix_check a_larger_max_unused_keeps_regions
  check region_size_sets_each_registration
  check pinned_memory_returns_when_clients_go
}
