# shellcheck shell=bash disable=SC2034
# Exports of file systems whose own handles or offsets do not last, or that hide a removed file while
# it is open, as the kernel's client sees them with NFSv3 and 4.2. Each is mounted at /srv/foreign.

needs=(bin/nfs-rdma-proxy lab/lock-file)
packages=(bindfs mergerfs ntfs-3g exfat-fuse exfatprogs dosfstools)
disks=(64M 32M)
in_make_test=no

KINDS=(bindfs mergerfs ntfs-3g exfat exfat-fuse vfat nfs3 nfs4.2)
TOP=/srv/foreign

set_up() {
  modprobe -a fuse exfat vfat nls_utf8 nls_cp437 nls_ascii
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda /srv/disk
  /busybox mkdir -p $TOP /srv/disk/{bindfs,one,two,upstream}
  kernel_server_start /srv/disk/upstream
}

format_kind() {
  case $1 in
    ntfs-3g) mkntfs -FQq /dev/vdb ;;
    exfat*) mkfs.exfat /dev/vdb ;;
    vfat) mkfs.fat -I /dev/vdb ;;
  esac
}

mount_kind() {
  case $1 in
    bindfs) bindfs /srv/disk/bindfs $TOP ;;
    mergerfs) mergerfs -o allow_other,use_ino,minfreespace=1M,category.create=rand /srv/disk/one:/srv/disk/two $TOP ;;
    ntfs-3g) ntfs-3g /dev/vdb $TOP ;;
    exfat-fuse) mount.exfat-fuse /dev/vdb $TOP ;;
    exfat | vfat) disk_mount "$1" /dev/vdb $TOP ;;
    nfs*) mount_kernel $TOP "proto=tcp,vers=${1#nfs}" /srv/disk/upstream ;;
  esac 3>&-
}

# Names and inodes, on both sides. Dropping pages too would make every program load again.
evict() { echo 2 >/proc/sys/vm/drop_caches; }

server_holds_no_file() { [[ $(/busybox ls -l "/proc/$(server_pid)/fd" 2>&1) != *$TOP/* ]]; }

# The client keeps its descriptors, and so cannot look a file up again if its handle goes stale.
handles_last() (
  local kind=$1 here=$2 there=$3 first second inner
  /busybox mkdir -p "$here/outer/inner"
  echo alpha >"$here/a"
  echo bravo >"$here/b"
  echo charlie >"$here/c"
  exec {first}>>"$here/a" {second}<"$here/b" {inner}<"$here/outer/inner"
  /busybox mv "$here/a" "$here/outer/inner/moved"
  /busybox mv "$here/outer" "$here/renamed"

  # With NFSv4, the server holds a file for as long as the client has it open.
  if [[ $here == *v3* ]]; then wait_until 20 server_holds_no_file; fi
  evict
  echo evicted >&"$first"
  /busybox sync "/dev/fd/$first"
  expect_equal "$(/busybox ls "/dev/fd/$inner/")" moved

  server_stop
  unmount $TOP
  (
    exec {first}>&- {second}<&- {inner}<&- # Or the daemons would inherit them.
    mount_kind "$kind"
    expect_equal "$(<"$there/c")" charlie # It gets the first number that is free.
    server_launch
  )
  echo remounted >&"$first"
  /busybox sync "/dev/fd/$first"
  expect_equal "$(/busybox cat <&"$second")" bravo
  expect_equal "$(/busybox ls "/dev/fd/$inner/")" moved
  exec {first}>&- {second}<&- {inner}<&-
  expect_equal "$(<"$there/renamed/inner/moved")" $'alpha\nevicted\nremounted'
  expect_equal "$(/busybox cat "$there/b" "$there/c")" $'bravo\ncharlie'
)

# It takes several READDIR calls, between which the client removes what it has seen.
a_large_directory_is_emptied() {
  local here=$1 there=$2 i
  /busybox mkdir "$there/large"
  for i in {1..60}; do : >"$there/large/a-name-that-is-long-enough-to-fill-a-page-soon-$i"; done
  expect_equal "$(/busybox ls "$here/large" | /busybox wc -l)" 60
  evict
  /busybox rm -r "$here/large"
  [[ ! -e $there/large ]]
}

a_tree_in_use_is_removed() {
  local here=$1 there=$2 held
  /busybox cp -R /repo/mk/packages "$here/tree"
  /busybox diff -r /repo/mk/packages "$there/tree"
  echo new >"$here/tree/draft"
  /busybox mv "$here/tree/draft" "$here/tree/build.txt"
  exec {held}<"$here/tree/build.txt"
  /busybox rm "$here/tree/build.txt"
  expect_equal "$(/busybox cat <&"$held")" new
  exec {held}<&-
  evict
  /busybox cat "$here"/tree/* >/dev/null
  rm -r "$here/tree"
  [[ ! -e $there/tree ]]
}

serve_kind() {
  local kind=$1 version=$2 folder=/mnt/v$2
  format_kind "$kind"
  mount_kind "$kind"
  defer /busybox umount -l $TOP
  with_server server.portmap=off server.lease=10s server.grace=10s "server.state_dir=/var/lib/$kind-$version" export.path=$TOP
  mount_ours "$folder" "vers=$version,rsize=4096,actimeo=1"
  defer /busybox umount -l "$folder"
  /busybox mkdir "$folder/$version"
  a_tree_in_use_is_removed "$folder/$version" "$TOP/$version"
  a_large_directory_is_emptied "$folder/$version" "$TOP/$version"
  handles_last "$kind" "$folder/$version" "$TOP/$version"
  rm -r "${folder:?}/$version"
  expect_equal "$(/busybox ls -A $TOP)" ''
}

locks_are_listed_and_released_while_the_daemon_is_stopped() {
  local daemon locker locks
  bindfs -f /srv/disk/bindfs $TOP 3>&- &
  daemon=$!
  wait_until 30 grep -q " $TOP " /proc/mounts
  defer /busybox umount -l $TOP
  with_server server.portmap=off server.state_dir=/var/lib/stopped export.path=$TOP
  locks=(timeout $((15 * LAB_TIME_SCALE)) nfs-rdma-proxy locks --config "$(server_conf_file)")
  mount_ours /mnt/v4.2 vers=4.2
  defer /busybox umount -l /mnt/v4.2
  lock-file holder fcntl exclusive /mnt/v4.2/file 3>&- &
  locker=$!
  defer kill -KILL $locker
  wait_until 30 test -e /srv/disk/bindfs/file.holder.held
  kill -STOP $daemon
  defer kill -CONT $daemon
  expect_match "$("${locks[@]}")" "lock +exclusive +0-end +[0-9]+ +$TOP/file"
  expect_match "$("${locks[@]}" --release "$ADDRESS")" Released
  kill -CONT $daemon
  wait_until 30 stats_is locks.files -eq 0
  /busybox rm /srv/disk/bindfs/file*
}

# After a restart the client comes back with only a handle, and the kernel has no name for that.
an_open_file_loses_its_name() (
  local here=$1 there=$2 held inode
  exec {held}>"$here/file"
  inode=$(stat -c %i "$there/file")
  expect_match "$(nfs-rdma-proxy locks --config "$(server_conf_file)")" "open .* $there/file"
  server_stop
  /busybox sync "$there/file"
  evict
  (
    exec {held}>&- # Or the server would inherit it.
    server_launch
  )
  echo text >&"$held"
  /busybox sync "/dev/fd/$held"
  expect_match "$(nfs-rdma-proxy locks --config "$(server_conf_file)")" "open .* inode $inode of /data"
  wait_until 30 grep -q "\"operation\":\"write\",\"inode\":$inode,\"bytes\":5" /tmp/audit.log
)

a_file_whose_name_is_forgotten_is_shown_by_its_inode() {
  /busybox mkdir /srv/disk/forgotten
  with_server server.portmap=off server.lease=10s server.grace=10s server.state_dir=/var/lib/forgotten \
    server.audit_log=/tmp/audit.log export.path=/srv/disk/forgotten
  mount_ours /mnt/forgotten vers=4.2
  defer /busybox umount -l /mnt/forgotten
  an_open_file_loses_its_name /mnt/forgotten /srv/disk/forgotten
}

scenario() {
  local kind version
  prepare set_up
  for kind in "${KINDS[@]}"; do
    for version in 3 4.2; do check "$kind-v$version" serve_kind "$kind" "$version"; done
  done
  check locks_are_listed_and_released_while_the_daemon_is_stopped
  check a_file_whose_name_is_forgotten_is_shown_by_its_inode
}
