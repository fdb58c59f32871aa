# shellcheck shell=bash disable=SC2034
# Our exports beside the kernel's, as its client sees them over RDMA. Each server has folders of its
# own on one ext4 disk, /srv/disk/SERVER/EXPORT, which are mounted at /mnt/SERVER/EXPORT.
#
# LAB_SEED chooses the random sequences, and LAB_STEPS their length.
needs=(bin/nfs-rdma-proxy tests/lab-exports lab/{random-operations,data-exerciser})
disks=(512M)

SEED=${LAB_SEED:-1}
STEPS=${LAB_STEPS:-1500}

# Each export's name, our settings for it, and the kernel's.
EXPORTS=(
  'open|squash=none|'
  'root-squash|squash=root|root_squash'
  'all-squash|squash=all anon_uid=3000 anon_gid=3001|all_squash,anonuid=3000,anongid=3001'
  'read-only|squash=none read_only=yes|ro'
  'managed|manage_gids=yes|'
)

prepare_disk() {
  disk_format ext4 /dev/vda -b 4096 -I 256
  disk_mount ext4 /dev/vda /srv/disk
  /busybox mkdir -p -m 777 /srv/disk/{ours,kernel}/{open,root-squash,all-squash,read-only,managed,foreign}
}

start_ours() {
  local row name ours setting settings=()
  for row in "${EXPORTS[@]}" 'foreign|clients=198.51.100.0/24|'; do
    IFS='|' read -r name ours _ <<<"$row"
    for setting in "path=/srv/disk/ours/$name" "clients=$NETWORK" $ours; do
      settings+=("export /srv/disk/ours/$name.$setting")
    done
  done
  server_start server.portmap=off "${settings[@]}"
}

start_kernel() {
  local row name options
  kernel_server_start
  for row in "${EXPORTS[@]}"; do
    IFS='|' read -r name _ options <<<"$row"
    kernel_server_export "/srv/disk/kernel/$name" "$options"
  done
  NETWORK=198.51.100.0/24 kernel_server_export /srv/disk/kernel/foreign
}

mount_all() {
  local row
  for row in "${EXPORTS[@]}"; do "mount_$1" "/mnt/$1/${row%%|*}" '' "/srv/disk/$1/${row%%|*}"; done
}

# transcribe SERVER NAME MOUNT_OPTIONS DISK_FOLDER EXPORT SEED STEPS
transcribe() {
  "mount_$1" /mnt/random "nosharecache,$3" "$5"
  /busybox mkdir -m 777 "$4/$2"
  random-operations "/mnt/random/$2" "$4/$2" "$6" "$7" >"/out/$2-$1.txt"
  unmount /mnt/random
}

expect_same_transcripts() {
  local word
  /busybox diff -U 2 "/out/$1-kernel.txt" "/out/$1-ours.txt" | /busybox head -n 40
  for word in ok EACCES EPERM ENOENT EEXIST '^disk /./.:'; do /busybox grep -q "$word" "/out/$1-ours.txt"; done
}

# The client trusts what each reply says of attributes.
random_operations_with_caching() {
  transcribe kernel cached actimeo=3600 /srv/kernel /srv/kernel "$SEED" "$STEPS"
  transcribe ours cached actimeo=3600 /srv/data /data "$SEED" "$STEPS"
  expect_same_transcripts cached
}

# The client asks the server everything.
random_operations_without_caching() {
  local server folder
  for server in kernel ours; do
    folder=/srv/disk/$server/open
    transcribe "$server" uncached actimeo=0,lookupcache=none "$folder" "$folder" $((SEED + 1000)) $((STEPS / 6))
  done
  expect_same_transcripts uncached
}

exercise_data() { data-exerciser "/mnt/$1/open/exercised" "/srv/disk/$1/open/exercised" "$SEED" $((STEPS / 4)); }

a_foreign_export_is_refused() {
  expect_failure 'access denied' "mount_$1" /mnt/foreign '' "/srv/disk/$1/foreign"
}

# A client hides a lost connection by making another.
a_full_disk_is_reported() {
  local server
  defer /busybox rm /srv/disk/ballast
  expect_failure 'No space left' fallocate -l 1G /srv/disk/ballast
  for server in ours kernel; do
    expect_failure 'No space left' \
      /busybox dd if=/dev/zero of="/mnt/$server/open/too-much" bs=1M count=32 conv=fsync
  done
}

no_connection_was_lost() { expect_equal "$(rdma_counter /mnt/ours/open connects)" 1; }

add_user_in_many_groups() {
  local gid
  echo 'carol:x:1003:1003::/:/bin/sh' >>/etc/passwd
  echo 'carol:x:1003:' >>/etc/group
  for gid in {4001..4020}; do echo "group$gid:x:$gid:carol"; done >>/etc/group
}

# For the kernel's server this is a setting of all exports, so it comes last.
manage_gids_in_kernel() {
  stop_daemon rpc.mountd
  rpc.mountd --port "$KERNEL_MOUNT_PORT" --manage-gids 3>&-
  exportfs -f
}

the_twentieth_group_counts_only_with_manage_gids() {
  local name
  for name in open managed; do
    echo secret >"/srv/disk/$1/$name/twentieth"
    /busybox chown 0:4020 "/srv/disk/$1/$name/twentieth"
    /busybox chmod 640 "/srv/disk/$1/$name/twentieth"
  done
  expect_failure 'Permission denied' as_user carol /busybox cat "/mnt/$1/open/twentieth"
  [[ $1 == ours ]] || manage_gids_in_kernel
  expect_equal "$(as_user carol /busybox cat "/mnt/$1/managed/twentieth")" secret
  # Groups that the client claims count for nothing.
  expect_failure 'Permission denied' \
    setpriv --reuid bob --regid bob --groups 4020 /busybox cat "/mnt/$1/managed/twentieth"
}

# check_against SERVER check|matrix_check
check_against() {
  "$2" "data_exerciser-$1" exercise_data "$1"
  "$2" "foreign_export-$1" a_foreign_export_is_refused "$1"
  "$2" "manage_gids-$1" the_twentieth_group_counts_only_with_manage_gids "$1"
}

scenario() {
  local server
  prepare prepare_disk
  prepare add_user_in_many_groups
  for server in kernel ours; do
    prepare "start_$server"
    prepare mount_all "$server"
  done
  # The same checks on the kernel's server show only that they ask for the right thing.
  if runs_whole_matrix; then check_gtest lab-exports; else check_gtest lab-exports '--gtest_filter=-*/kernel'; fi
  check random_operations_with_caching
  matrix_check random_operations_without_caching
  check_against ours check
  check_against kernel matrix_check
  check a_full_disk_is_reported
  check no_connection_was_lost
}
