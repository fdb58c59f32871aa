# shellcheck shell=bash disable=SC2034,SC2154 # Scenarios use these constants and set the settings.
# The guest's own files, network and devices. /busybox starts several times faster than the
# dynamically linked tools, which matters under emulation.

NETWORK=192.0.2.0/24
MAIN_ADDRESS=192.0.2.1
PEER_ADDRESS=192.0.2.2
if [[ $ROLE == main ]]; then
  ADDRESS=$MAIN_ADDRESS SECOND_ADDRESS=198.51.100.1
else
  ADDRESS=$PEER_ADDRESS SECOND_ADDRESS=198.51.100.2
fi

# Only what programs need to run comes from the host's /etc, so that its NFS settings do not.
set_up_etc() {
  local name links=()
  for name in ld.so.cache alternatives libibverbs.d netconfig services protocols rpc iproute2 mke2fs.conf; do
    if [[ -e /host/tools/etc/$name ]]; then links+=("/host/tools/etc/$name"); else links+=("/host/etc/$name"); fi
  done
  /busybox ln -s "${links[@]}" /etc/
  /busybox ln -s /proc/mounts /etc/mtab
  printf '%s:x:%s:%s::/:/bin/sh\n' root 0 0 _rpc 100 65534 statd 101 65534 \
    alice 1001 1001 bob 1002 1002 nobody 65534 65534 >/etc/passwd
  printf '%s:x:%s:\n' root 0 alice 1001 bob 1002 nogroup 65534 >/etc/group
  printf '%s: files\n' passwd group hosts services protocols rpc netgroup >/etc/nsswitch.conf
  printf '%s %s\n' 127.0.0.1 localhost ::1 localhost $MAIN_ADDRESS main $PEER_ADDRESS peer >/etc/hosts
  echo "$ROLE" >/proc/sys/kernel/hostname
}

RDMA_DEVICE=${DEVICE}0 SECOND_RDMA_DEVICE=${DEVICE}1

# add_rdma_device INTERFACE NAME ADDRESS
add_rdma_device() {
  /busybox ip address add "$3/24" dev "$1"
  /busybox ip link set "$1" mtu 9000 up
  rdma link add "$2" type "$DEVICE" netdev "$1"
}

add_second_rdma_device() {
  /busybox ip link add lab1 type dummy
  add_rdma_device lab1 "$SECOND_RDMA_DEVICE" "$SECOND_ADDRESS"
}

set_up_system() {
  echo 7 >/proc/sys/kernel/printk
  /busybox mkdir -p /etc /root /tmp /mnt /srv /run/{lab,rpcbind} /dev/{shm,pts} \
    /var/{tmp,log} /var/lib/nfs/{sm,sm.bak,rpc_pipefs,v4recovery,nfsdcld}
  /busybox chmod 1777 /tmp /var/tmp /dev/shm
  /busybox chmod 755 /
  /busybox ln -s /run /var/run
  /busybox ln -s /proc/self/fd /dev/fd
  /busybox ln -s fd/0 /dev/stdin
  /busybox ln -s fd/1 /dev/stdout
  /busybox ln -s fd/2 /dev/stderr
  /busybox mkfifo -m 666 /run/never-ready /run/check-status
  /busybox mount -t tmpfs -o size=80%,mode=755 srv /srv
  /busybox mkdir -m 1777 /srv/data /srv/kernel
  set_up_etc

  /busybox ip link set lo up
  if ((guests == 2)); then
    modprobe virtio_net
    /busybox ip link set eth0 name lab0
  else
    /busybox ip link add lab0 type dummy
  fi
  # Soft-RoCE sums every packet. Counted in instructions, the plain code would drown all else.
  if [[ $count_instructions == yes ]]; then modprobe crc32_pclmul; fi
  if [[ $DEVICE == siw ]]; then
    modprobe -a crc32c_generic libcrc32c
    /busybox insmod /out/siw.ko
  fi
  add_rdma_device lab0 "$RDMA_DEVICE" "$ADDRESS"
  # udev would do this.
  /busybox chmod 666 /dev/infiniband/*
  if ((${#disks[@]} > 0)); then modprobe virtio_blk; fi
}

# disk_format ext4|xfs|btrfs DEVICE [MKFS_OPTION...]
disk_format() {
  case $1 in
    ext4) mkfs.ext4 -q -F -E nodiscard "${@:3}" "$2" ;;
    xfs | btrfs) "mkfs.$1" -q -f -K "${@:3}" "$2" ;;
    *) fail "disk_format does not know $1" ;;
  esac
}

# disk_mount TYPE DEVICE FOLDER [OPTIONS]
disk_mount() {
  /busybox mkdir -p "$3"
  /busybox mount -t "$1" -o "${4:-rw}" "$2" "$3"
}

# as_user NAME COMMAND...: a program, not a shell function.
as_user() { setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"; }

drop_caches() { echo 3 >/proc/sys/vm/drop_caches; }
