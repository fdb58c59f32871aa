# shellcheck shell=bash disable=SC2034
# make soak: verified load from the peer on a small pool, with a random fault every few seconds.
# The server is never restarted, so a leak would show. LAB_SEED and LAB_SOAK_SECONDS change the run.
needs=(bin/nfs-rdma-proxy lab/crowd)
guests=2
in_make_test=no
check_seconds=$((${LAB_SOAK_SECONDS:=900} + 600))
MOUNT_HOST=$MAIN_ADDRESS

fault_link() { link_down_for $((1 + RANDOM % 30)); }
fault_churn() { crowd churn "$ADDRESS" 20 20; }
fault_reload() { kill -HUP "$(server_pid)"; }

fault_device() {
  remove_rdma_device
  pause $((RANDOM % 3))
  restore_rdma_device
}

fault_freeze() {
  kill -STOP "$(server_pid)"
  pause $((1 + RANDOM % 3))
  kill -CONT "$(server_pid)"
}

fault_half_a_record() { printf '\x80\x0f\x00\x00half' >"/dev/tcp/$ADDRESS/2049"; }
fault_noise() { /busybox head -c 2000 /dev/urandom >"/dev/tcp/$ADDRESS/2049" || true; }

# The pool is anonymous memory too, and has a cap of its own.
heap_kib() { echo $(($(server_memory_kib RssAnon) - $(stats_value pool.registered_bytes) / 1024)); }

# soak_for SECONDS: prints how many passes were verified.
soak_for() {
  local faults=(link churn reload device freeze half_a_record noise) end=$((SECONDS + $1)) load before
  on_peer mount_ours /mnt/data nconnect=4,timeo=150
  on_peer load_until_told --iodepth=32 --rate=2m &
  load=$!
  while ((SECONDS < end)); do
    before=$(stats_value rdma.calls)
    wait_until 120 stats_is rdma.calls -gt $((before + 20))
    echo "${faults[RANDOM % ${#faults[@]}]}" >/tmp/fault
    /busybox cat /tmp/fault >>/out/faults
    "fault_$(</tmp/fault)" >&2
    pause $((3 + RANDOM % 6))
  done
  on_peer /busybox touch /tmp/enough
  wait $load
  on_peer unmount /mnt/data
  wait_until 60 stats_is memory.leased_bytes -eq 0
  pause 3
}

no_wrong_byte_and_flat_memory() {
  local warm_kib descriptors
  RANDOM=${LAB_SEED:-1}
  soak_for $((LAB_SOAK_SECONDS / 3)) >/tmp/first
  warm_kib=$(heap_kib) descriptors=$(server_descriptors)
  soak_for $((LAB_SOAK_SECONDS * 2 / 3)) >/tmp/second
  stats_load
  note "$(($(</tmp/first) + $(</tmp/second))) verified passes, $(wc -l </out/faults) faults," \
    "${STATS[rdma.calls]} calls on ${STATS[rdma.accepted]} connections"
  note "heap $warm_kib KiB after a third, $(heap_kib) KiB at the end;" \
    "$descriptors descriptors, then $(server_descriptors)"
  expect_number "${STATS[pool.peak_registered_bytes]}" -le $((8 * 1024 * 1024))
  # The reply cache may still be filling, up to its limit of about 3 MiB for writes.
  expect_number "$(heap_kib)" -le $((warm_kib + 3 * 1024))
  expect_number "$(server_descriptors)" -le $((descriptors + 4))
}

scenario() {
  prepare count_memory_in_small_pages
  prepare server_start pool.max_size=8M pool.max_unused=0 server.workers=2
  check no_wrong_byte_and_flat_memory
  prepare server_stop
}
