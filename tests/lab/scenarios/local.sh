# shellcheck shell=bash disable=SC2034
# The directory back end as root, with no client: on each kind of file system, and on failing disks.

needs=(tests/nfs-local tests/lab-local)
disks=(320M 128M 64M 16M)

declare -A DEVICES=([xfs]=/dev/vda [btrfs]=/dev/vdb [ext4]=/dev/vdc [small]=/dev/vdd)

set_up() {
  local type group
  modprobe -a loop quota_v2
  for type in ext4 xfs btrfs; do disk_format "$type" "${DEVICES[$type]}"; done
  disk_format ext4 "${DEVICES[small]}" -b 4096 -m 10 -O quota,^has_journal
  for group in {2000..2039}; do echo "group$group:x:$group:bob"; done >>/etc/group
}

# run_cases FILTER COMMAND...: a filter that matches nothing is a failure.
run_cases() {
  local report=/tmp/cases-$BASHPID.json
  /busybox rm -f "$report"
  "${@:2}" --gtest_brief=1 "--gtest_filter=$1" "--gtest_output=json:$report"
  /busybox grep -q '"result": "COMPLETED"' "$report"
}

# mount_scratch TYPE: the tests make their folders in it.
mount_scratch() {
  export TEST_TMPDIR=/mnt/$1/
  /busybox mkdir -p "$TEST_TMPDIR"
  case $1 in
    tmpfs) /busybox mount -t tmpfs scratch "$TEST_TMPDIR" ;;
    overlay)
      # On ext4, which uses an inode number again at once.
      disk_mount ext4 "${DEVICES[ext4]}" /mnt/layers
      defer /busybox umount /mnt/layers
      /busybox mkdir -p /mnt/layers/{lower,upper,work}
      /busybox mount -t overlay scratch "$TEST_TMPDIR" \
        -o lowerdir=/mnt/layers/lower,upperdir=/mnt/layers/upper,workdir=/mnt/layers/work
      ;;
    *) disk_mount "$1" "${DEVICES[$1]}" "$TEST_TMPDIR" ;;
  esac
  defer /busybox umount "$TEST_TMPDIR"
  /busybox chmod 1777 "$TEST_TMPDIR"
}

# These are about no file system in particular, and take minutes in a guest.
HOST_ONLY='FailedCalls.*:DeepTrees.*:Searches.*:LargeListings.*:PermissionRaces.*:Isolation.*'
# Only the disk of XFS has room for it.
TOO_LARGE='Extents.AreCopiedAPartAtATime/*'
# tmpfs has users' extended attributes only from Linux 6.6. The lease cases use it in place of an overlay.
LEASES_WITH_XATTRS='Leases.BreakWhenALocalProgramChangesNames*:Leases.MakeTheServersOwnChanges*'

# as_root TYPE MODES: MODES matches the names in tests/nfs/local/fixture.h.
as_root() {
  mount_scratch "$1"
  local left_out=$HOST_ONLY
  [[ $1 == xfs ]] || left_out+=:$TOO_LARGE
  [[ $1 != tmpfs ]] || left_out+=:$LEASES_WITH_XATTRS:'Xattrs.*'
  [[ $1 != overlay ]] || left_out+=:$LEASES_WITH_XATTRS
  run_cases "*/$2-$left_out" "$BIN/tests/nfs-local"
  run_cases "Identity.*/$2" "$BIN/tests/lab-local"
}

as_ordinary_user() {
  mount_scratch "$1"
  run_cases "*/KernelHandles-$HOST_ONLY:$TOO_LARGE" as_user alice "$BIN/tests/nfs-local"
}

# on_disk DISK TYPE FILTER
on_disk() { DISK=${DEVICES[$1]} DISK_TYPE=$2 run_cases "$3" "$BIN/tests/lab-local"; }

scenario() {
  prepare set_up
  check ext4 as_root ext4 '*'
  check xfs as_root xfs KernelHandles
  matrix_check btrfs as_root btrfs KernelHandles
  check tmpfs as_root tmpfs KernelHandles
  check overlay as_root overlay KernelHandles
  check ordinary-user as_ordinary_user ext4
  check groups-and-mounts run_cases 'ManagedGroups.*:Memory.*:Overlay.*' "$BIN/tests/lab-local"
  check ext4-crashes on_disk ext4 ext4 'Crash*:Renumbering.*'
  matrix_check xfs-crashes on_disk xfs xfs 'Crash*:Renumbering.*'
  check btrfs-subvolumes on_disk btrfs btrfs 'Subvolumes.*:Renumbering.*'
  check full-and-failing-disks on_disk small ext4 'SmallExt4.*'
}
