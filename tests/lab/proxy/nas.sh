# shellcheck shell=bash
# The kernel's server on the host "nas", with /srv/kernel (tmpfs) and /srv/disk/kernel (ext4, on the
# guest's first disk), and a proxy in front of it.
# shellcheck source=tests/lab/proxy/hosts.sh
. "${REPO:-/repo}/tests/lab/proxy/hosts.sh"

LEASE_SECONDS=20
FSID=77

nfsd_start() {
  on_host nas rpc.nfsd --grace-time $LEASE_SECONDS --lease-time $LEASE_SECONDS 4
}

# nas_start [EXPORT_OPTIONS]
nas_start() {
  local options=rw,no_root_squash,no_subtree_check${1:+,$1}
  add_second_rdma_device
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda /srv/disk
  /busybox mkdir -m 1777 /srv/disk/{kernel,ganesha}
  modprobe nfsd
  host_start nas 2
  on_host nas /busybox sh -ec "
    /busybox mkdir /var/lib/nfs/rpc_pipefs /var/lib/nfs/nfsdcld
    /busybox mount -t nfsd nfsd /proc/fs/nfsd
    /busybox mount -t rpc_pipefs pipefs /var/lib/nfs/rpc_pipefs
    echo 1048576 >/proc/fs/nfsd/max_block_size
    : >/var/lib/nfs/etab
    rpcbind
    nfsdcld
    exportfs -i -o $options,fsid=$FSID $BACK_GATEWAY:/srv/kernel
    exportfs -i -o $options,fsid=$FSID,insecure 127.0.0.1:/srv/kernel
    exportfs -i -o $options,fsid=78 $BACK_GATEWAY:/srv/disk/kernel
    rpc.mountd"
  nfsd_start
  on_host nas /busybox sh -c 'echo Y >/proc/fs/lockd/nlm_end_grace'
}

# proxy_start [SECTION.KEY=VALUE...]: in place of the one that runs, if any.
proxy_start() {
  if [[ -e /run/lab/server.pid ]] && ! server_has_ended; then server_stop; fi
  server_start "server.listen=$ADDRESS $SECOND_ADDRESS" upstream.address=nas \
    "upstream.clients=$NETWORK $SECOND_ADDRESS $BACK_NETWORK" "$@"
}

# mounted FOLDER OPTIONS [EXPORT]: for the rest of this check.
mounted() {
  mount_ours "$1" "$2" "${3:-/srv/kernel}"
  defer unmount "$1"
}

# sizes VERSION [EXPORT [SERVER_FOLDER]]
sizes() {
  mounted /mnt/a "vers=$1" "${2:-}"
  through_proxy workload_file_sizes_in_chunks /mnt/a "${3:-/srv/kernel}"
}
