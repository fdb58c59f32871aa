# shellcheck shell=bash disable=SC2034
# File systems that are mounted inside exports, and disks that come late, with the kernel's client.
needs=(bin/nfs-rdma-proxy)
disks=(64M 64M)
in_make_test=no

# /data has one file system that is exported itself and one that is not. /tree has crossmnt.
set_up() {
  local folder
  for folder in data/exported data/private tree tree/memory; do
    /busybox mkdir -p "/srv/$folder"
    /busybox mount -t tmpfs none "/srv/$folder"
    echo "$folder" >"/srv/$folder/file"
  done
  disk_format ext4 /dev/vda
  disk_format ext4 /dev/vdb
  /busybox mkdir /srv/tree/disk /srv/late /srv/data/real
  /busybox ln -s real /srv/data/link
  local name settings=()
  for name in data/exported tree late; do
    settings+=("export /$name."{"path=/srv/$name","clients=$NETWORK",squash=none})
  done
  server_start server.grace=1s "${settings[@]}" 'export /tree.crossmnt=yes' 'export /late.mountpoint=yes'
}

# mounted VERSION EXPORT: at /mnt/nested, until the check ends.
mounted() {
  mount_ours /mnt/nested "vers=$1,actimeo=1" "$2"
  defer /busybox umount -l /mnt/nested
}

has_text() { [[ $(/busybox cat "$1" 2>/dev/null) == "$2" ]]; }
device_of() { /busybox stat -c %d "$1/."; }

# mount_points_are_directories VERSION CONTENT: what the exported one shows before it is mounted.
mount_points_are_directories() {
  mounted "$1" /data
  ls -lR /mnt/nested >/dev/null
  du -s /mnt/nested
  rsync -aX /mnt/nested/ "/tmp/copy-$1"
  expect_equal "$(ls -A "/tmp/copy-$1/private")" ''
  expect_equal "$(ls -A "/tmp/copy-$1/exported")" "$2"
  expect_failure 'Permission denied' /busybox touch /mnt/nested/private/new
  mount_ours /mnt/nested/private "vers=$1" /data/exported
  expect_equal "$(</mnt/nested/private/file)" data/exported
}

a_symlink_can_be_mounted() {
  mounted "$1" /data/link
  echo "$1" >/mnt/nested/file
  expect_equal "$(</srv/data/real/file)" "$1"
}

# append_after_restart OPENED RESTARTED: to descriptor 5. It makes one file, and waits for the other.
append_after_restart() {
  : >"$1"
  wait_until 120 test -e "$2"
  echo more >&5
}

crossmnt_follows_mounts() {
  mounted "$1" /tree
  expect_equal "$(</mnt/nested/memory/file)" tree/memory
  expect_number "$(device_of /mnt/nested/memory)" -ne "$(device_of /mnt/nested)"
  expect_equal "$(ls -A /mnt/nested/disk)" ''
  disk_mount ext4 /dev/vda /srv/tree/disk
  echo "$1" >/srv/tree/disk/file
  wait_until 30 has_text /mnt/nested/disk/file "$1"

  # Not in this shell, since the process that waits for the new server would keep the file open.
  append_after_restart "/tmp/opened-$1" "/tmp/restarted-$1" 5>>/mnt/nested/disk/file &
  local writer=$!
  wait_until 30 test -e "/tmp/opened-$1"
  server_stop
  server_launch
  : >"/tmp/restarted-$1"
  wait "$writer"
  expect_equal "$(</srv/tree/disk/file)" "$1"$'\nmore'
  find /mnt/nested >/dev/null
  wait_until 30 /busybox umount /srv/tree/disk
  wait_until 30 test ! -e /mnt/nested/disk/file
}

a_client_waits_for_a_late_disk() {
  disk_mount ext4 /dev/vdb /srv/late
  wait_until 30 stats_is exports.unavailable -eq 0
  mounted "$1" /late
  echo before >/mnt/nested/file
  server_stop
  /busybox umount /srv/late
  server_launch
  stats_is exports.unavailable -eq 1
  expect_match "$(server_log)" '/srv/late is not a mount point'

  echo after >>/mnt/nested/file &
  local writer=$!
  wait_until 60 stats_is "procedures.$2.calls" -gt 1
  kill -0 "$writer"
  disk_mount ext4 /dev/vdb /srv/late
  wait "$writer"
  expect_equal "$(</srv/late/file)" $'before\nafter'
  /busybox umount -l /srv/late
  expect_equal "$(ls -A /srv/late)" ''
}

scenario() {
  local version
  prepare set_up
  check mount_points-3 mount_points_are_directories 3 ''
  check mount_points-4.2 mount_points_are_directories 4.2 file
  for version in 3 4.2; do
    check "symlink-$version" a_symlink_can_be_mounted "$version"
    check "crossmnt-$version" crossmnt_follows_mounts "$version"
  done
  check late_disk-3 a_client_waits_for_a_late_disk 3 nfs3.GETATTR
  check late_disk-4.2 a_client_waits_for_a_late_disk 4.2 nfs4op.PUTFH
}
