# shellcheck shell=bash disable=SC2034
# make test-cluster: a replicated GlusterFS volume on two hosts, NFS-Ganesha on a third, and a proxy
# in each guest. Each guest's client reaches the other's proxy over RDMA; all the rest is TCP.
needs=(bin/nfs-rdma-proxy lab/file-sizes)
packages=(glusterfs-server nfs-ganesha-gluster)
disks=(512M 512M)
guests=2
memory_mib=1536
check_seconds=600
in_make_test=no
# shellcheck source=tests/lab/proxy/hosts.sh
. "${REPO:-/repo}/tests/lab/proxy/hosts.sh"

GANESHA_ADDRESS=203.0.113.10
SERVICE_ADDRESS=192.0.2.10

# store_start NAME NUMBER DISK
store_start() {
  disk_format ext4 "$3"
  disk_mount ext4 "$3" "/srv/$1"
  host_start "$1" "$2"
  on_host "$1" /busybox mkdir -p /var/lib/glusterd /var/log/glusterfs /run/gluster
  # Geo-replication's set-up starts Python dozens of times, unless its program seems to be absent.
  echo '#!/absent' >/tmp/absent
  /busybox chmod +x /tmp/absent
  on_host "$1" /busybox mount --bind /tmp/absent /usr/lib/x86_64-linux-gnu/glusterfs/gsyncd
  on_host "$1" glusterd --volfile /host/tools/etc/glusterfs/glusterd.vol --log-file "/out/glusterd-$1.txt"
  wait_until 120 host_listens "$1" 24007
}

gluster_do() { on_host store1 gluster --mode=script --timeout=300 "$@"; }
stores_are_joined() { [[ $(gluster_do peer status) == *'Peer in Cluster (Connected)'* ]]; }

gluster_start() {
  store_start store1 11 /dev/vda
  store_start store2 12 /dev/vdb
  gluster_do peer probe store2
  wait_until 120 stores_are_joined
  gluster_do volume create shared replica 2 store{1:/srv/store1,2:/srv/store2}/brick
  gluster_do volume start shared
}

gateway_start() {
  host_start ganesha "${GANESHA_ADDRESS##*.}"
  on_host ganesha /busybox mkdir -p /var/log/ganesha
  ganesha_start ganesha <<<'EXPORT { Export_Id = 1; Path = /; Pseudo = /shared;
    Access_Type = RW; Squash = none; SecType = sys; PrivilegedPort = true;
    FSAL { Name = GLUSTER; Hostname = store1; Volume = shared; } }'
}

# It listens on every address, so that it serves the service address whenever that arrives.
proxy_start() { server_start 'server.listen=*' upstream.address=$GANESHA_ADDRESS; }

proxies_start() {
  proxy_start
  on_peer /busybox ip route add $BACK_NETWORK via "$MAIN_ADDRESS"
  on_peer proxy_start
}

# mount_from HOST FOLDER VERSION
mount_from() { MOUNT_HOST=$1 mount_ours "$2" "vers=$3,hard" /shared; }

write_file() { /busybox dd if="$1" of="$2" bs=1M conv=fsync; }

# counted_by_peer COMMAND...: runs here, and must go through the peer's proxy.
counted_by_peer() {
  local before
  before=$(on_peer stats_value upstream.replies)
  "$@"
  expect_number "$(on_peer stats_value upstream.replies)" -gt "$before"
}

written_through_one_and_read_through_the_other() {
  local name=file-$1 store
  mount_from "$PEER_ADDRESS" /mnt/shared "$1"
  defer unmount /mnt/shared
  on_peer mount_from "$MAIN_ADDRESS" /mnt/shared "$1"
  defer on_peer unmount /mnt/shared

  counted_by_peer write_file /busybox "/mnt/shared/$name"
  through_proxy on_peer /busybox cmp /busybox "/mnt/shared/$name"
  through_proxy on_peer write_file /bin/bash "/mnt/shared/$name"
  counted_by_peer /busybox cmp /bin/bash "/mnt/shared/$name"
  for store in store1 store2; do /busybox cmp /bin/bash "/srv/$store/brick/$name"; done
}

sizes() {
  mount_from "$PEER_ADDRESS" /mnt/shared 4.1
  defer unmount /mnt/shared
  counted_by_peer workload_file_sizes_in_chunks /mnt/shared
}

peer_has_moved_data() { (($(on_peer stats_value rdma.received_bytes) > $1)); }

# The peer's host loses power under load, and main takes over its address.
address_moves() {
  local version load_job lock_jobs=() moved start
  on_peer /busybox ip address add $SERVICE_ADDRESS/24 dev lab0
  for version in 3 4.1; do
    mount_from $SERVICE_ADDRESS "/mnt/$version" $version
    defer unmount "/mnt/$version"
  done
  locks_take /mnt/4.1/held
  moved=$(on_peer stats_value rdma.received_bytes)
  verified_load_start /mnt/{3,4.1}
  wait_until 240 peer_has_moved_data $((moved + 3000000))

  peer_cut_power
  start=$SECONDS
  /busybox ip address add $SERVICE_ADDRESS/24 dev lab0
  through_proxy verified_load_finish
  note "the load ended $((SECONDS - start)) s after the address moved"
  locks_use_and_release
  for version in 3 4.1; do expect_number "$(rdma_counter "/mnt/$version" connects)" -gt 1; done
}

scenario() {
  prepare gluster_start
  prepare gateway_start
  prepare proxies_start
  check across-proxies-v3 written_through_one_and_read_through_the_other 3
  check across-proxies-v4.1 written_through_one_and_read_through_the_other 4.1
  check sizes-v4.1 sizes
  check address-moves address_moves
}
