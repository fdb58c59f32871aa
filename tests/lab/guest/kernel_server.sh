# shellcheck shell=bash
# The system's own NFS daemons. The kernel's server is the reference: run a doubtful check against
# it to learn whether the check or the product is wrong. Its ports leave the usual ones to ours.

KERNEL_TCP_PORT=3049
KERNEL_RDMA_PORT=30049
KERNEL_MOUNT_PORT=30048
KERNEL_THREADS=4
KERNEL_LEASE_SECONDS=10

is_running() { /busybox pidof "$1" >/dev/null; }
is_gone() { ! is_running "$1"; }

# stop_daemon NAME: every process of that name in this guest.
stop_daemon() {
  /busybox killall "$1"
  wait_until 30 is_gone "$1"
}

rpcbind_start() { is_running rpcbind || rpcbind 3>&-; }
rpcbind_stop() { stop_daemon rpcbind; }

statd_start() {
  rpcbind_start
  is_running rpc.statd || rpc.statd 3>&-
}

# kernel_server_export FOLDER [OPTIONS]: the options come after, and so override, the defaults.
kernel_server_export() {
  local fsid
  fsid=$(/busybox crc32 <<<"$1")
  exportfs -i -o "rw,insecure,no_root_squash,no_subtree_check,fsid=$((0x${fsid%% *} % 1000000 + 1))${2:+,$2}" "$NETWORK:$1"
}

# kernel_server_start [FOLDER [OPTIONS]]: all versions over TCP and RDMA; /srv/kernel by default.
kernel_server_start() {
  rpcbind_start
  if [[ ! -e /proc/fs/nfsd/threads ]]; then
    modprobe nfsd
    /busybox mount -t nfsd nfsd /proc/fs/nfsd
    /busybox mount -t rpc_pipefs pipefs /var/lib/nfs/rpc_pipefs
    : >>/var/lib/nfs/etab
    # It remembers v4 clients, so they can reclaim after a restart and a first start has no grace.
    nfsdcld 3>&-
  fi
  # The default depends on the guest's memory.
  echo 1048576 >/proc/fs/nfsd/max_block_size
  kernel_server_export "${1:-/srv/kernel}" "${2:-}"
  is_running rpc.mountd || rpc.mountd --port "$KERNEL_MOUNT_PORT" 3>&-
  rpc.nfsd -G "$KERNEL_LEASE_SECONDS" -L "$KERNEL_LEASE_SECONDS" --port "$KERNEL_TCP_PORT" \
    --rdma="$KERNEL_RDMA_PORT" "$KERNEL_THREADS"
}

kernel_server_stop() {
  rpc.nfsd 0
  stop_daemon rpc.mountd
  exportfs -f
}
