# shellcheck shell=bash
# Verified load, and things that go wrong under it.

# verified_load FOLDER FIO_OPTION...: random direct writes of 4 KiB to 1 MiB, read back and checked.
verified_load() {
  fio --name=load --directory="$1" --ioengine=libaio --direct=1 --rw=randwrite --bsrange=4k-1m \
    --verify=crc32c --verify_fatal=1 --verify_state_save=0 --iodepth=8 --size=16m --thread \
    --group_reporting --eta=never "${@:2}"
}

# load_until_told FIO_OPTION...: passes of verified_load on /mnt/data, each with other bytes, until
# /tmp/enough exists. Prints how many there were.
load_until_told() {
  local passes=0
  until [[ -e /tmp/enough ]]; do
    passes=$((passes + 1))
    verified_load /mnt/data --randseed=$passes "$@" >/tmp/fio.log || fail "pass $passes: $(</tmp/fio.log)"
  done
  /busybox rm /tmp/enough
  echo $passes
}

# Nothing from the main guest reaches the peer, as with a broken cable.
# The interface itself stays up: once Soft-RoCE on Linux 6.1 has tried to send while it was down, the
# kernel answers no connection request on that device again, for its own NFS server either.
cut_link() { /busybox arp -i lab0 -s "$PEER_ADDRESS" 52:54:00:00:00:ff; }
mend_link() { /busybox arp -i lab0 -d "$PEER_ADDRESS"; }

link_down_for() {
  cut_link
  pause "$1"
  mend_link
}

remove_rdma_device() { rdma link delete "$RDMA_DEVICE"; }
restore_rdma_device() { rdma link add "$RDMA_DEVICE" type "$DEVICE" netdev lab0; }

server_descriptors() {
  local descriptors=("/proc/$(server_pid)/fd/"*)
  echo "${#descriptors[@]}"
}

# Otherwise the kernel turns parts of the heap into huge pages, and it seems to grow by 2 MiB.
count_memory_in_small_pages() { echo madvise >/sys/kernel/mm/transparent_hugepage/enabled; }
