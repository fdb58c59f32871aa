# shellcheck shell=bash disable=SC2034
# The server is the other guest, and is killed, and then loses its power. All that the client was
# told is stable must be on its disks.
#
# LAB_SERVER=kernel puts the kernel's server through the same.
needs=(bin/nfs-rdma-proxy lab/durable-writer)
guests=2
memory_mib=512
MOUNT_HOST=$PEER_ADDRESS
SERVER=${LAB_SERVER:-ours}

# A sync commits all of ext4's journal, and so would hide an earlier one that was left out. Hence
# each kind of change is the only one on a disk of its own.
CHANGES=(create mkdir remove rename link chmod)
disks=(256M "${CHANGES[@]/*/8M}")
VOLUMES=(data "${CHANGES[@]}")
DEVICES=(/dev/vd{a..g})

mount_disks() {
  local index
  for index in "${!VOLUMES[@]}"; do
    disk_mount ext4 "${DEVICES[index]}" "/srv/volume/${VOLUMES[index]}" commit=600
  done
}

make_disks() {
  local device name
  for device in "${DEVICES[@]}"; do disk_format ext4 "$device"; done
  mount_disks
  for name in "${CHANGES[@]}"; do echo old >"/srv/volume/$name/old"; done
  /busybox sync
  # Nothing but a sync may reach the disks.
  echo 0 >/proc/sys/vm/dirty_writeback_centisecs
}

serve_ours() {
  local name settings=()
  for name; do
    settings+=("export /srv/volume/$name."{"path=/srv/volume/$name","clients=$NETWORK",squash=none})
  done
  server_start server.state_dir=/srv/volume/data/state "${settings[@]}"
}

serve_kernel() {
  local name
  kernel_server_start "/srv/volume/$1"
  for name in "${@:2}"; do kernel_server_export "/srv/volume/$name"; done
}

start() {
  local name
  on_peer make_disks
  on_peer "serve_$SERVER" "${VOLUMES[@]}"
  for name in "${VOLUMES[@]}"; do "mount_$SERVER" "/mnt/$name" '' "/srv/volume/$name"; done
}

showmount_lists_the_mounts() {
  expect_match "$(showmount -a "$PEER_ADDRESS")" "$MAIN_ADDRESS:/srv/volume/data"
}

make_changes() {
  : >/mnt/create/new
  /busybox mkdir /mnt/mkdir/new
  /busybox rm /mnt/remove/old
  /busybox mv /mnt/rename/{old,new}
  /busybox ln /mnt/link/{old,new}
  /busybox chmod 604 /mnt/chmod/old
}

stable_files() { /busybox wc -l </tmp/progress; }
has_written() { (($(stable_files) >= $1)); }

# start_writer FOLDER: it goes on after the check that starts it.
start_writer() {
  /busybox mkdir "$1"
  /busybox rm -f /tmp/{stop,finished}
  : >/tmp/progress
  { durable-writer write "$1" /tmp/stop >/tmp/progress && : >/tmp/finished; } &
  wait_until 120 has_written 20
}

finish_writer() {
  wait_until 150 has_written $(($(stable_files) + 5))
  : >/tmp/stop
  wait_until 60 test -e /tmp/finished
}

crash_ours() { server_kill; }
revive_ours() { server_launch; }
crash_kernel() { kernel_server_stop; }
revive_kernel() { kernel_server_start /srv/volume/data; }

# Without cached inodes, handles must be resolved from the disk.
rename_behind_the_servers_back() {
  /busybox mv /srv/volume/data/{before,after}
  /busybox sync
  drop_caches
}

copy_slowly() { /busybox cat /tmp/half && await_file /tmp/revived && /busybox cat /tmp/half; }

# All in one restart, since the client takes seconds to reconnect: a copy is half done, files are
# being written and synced, and an open file moves while the server is down.
a_killed_server_loses_no_data_and_no_handle() {
  local copier sum
  /busybox head -c 4000001 /dev/urandom >/tmp/half
  on_peer eval 'mkdir /srv/volume/data/before; echo held >/srv/volume/data/before/file'
  exec 9</mnt/data/before/file
  start_writer /mnt/data/killed
  defer /busybox touch /tmp/{stop,revived}
  # shellcheck disable=SC2216 # It is given its standard input by name.
  copy_slowly | cp /dev/stdin /mnt/data/copy &
  copier=$!
  wait_until 60 test -s /mnt/data/copy

  on_peer "crash_$SERVER"
  on_peer rename_behind_the_servers_back
  on_peer "revive_$SERVER"

  : >/tmp/revived
  finish_writer
  wait "$copier"
  on_peer durable-writer verify /srv/volume/data/killed "$(stable_files)"
  sum=$(/busybox cat /tmp/half /tmp/half | /busybox md5sum)
  expect_equal "$(on_peer eval '/busybox md5sum </srv/volume/data/copy')" "$sum"
  expect_equal "$(/busybox cat <&9)" held
}

cut_power_while_writing() {
  local name
  make_changes
  for name in "${CHANGES[@]}"; do unmount "/mnt/$name"; done
  on_peer eval 'echo lost >/srv/volume/mkdir/unsynced'
  start_writer /mnt/data/cut
  peer_cut_power
  peer_boot
  on_peer mount_disks
}

# Before the server is back, so that the client cannot mend anything by sending it again.
synced_writes_are_on_the_disk() { on_peer durable-writer verify /srv/volume/data/cut "$(stable_files)"; }

changes_to_names_and_attributes_are_on_the_disk() {
  expect_equal "$(on_peer eval 'cd /srv/volume; echo */new */old')" \
    'create/new link/new mkdir/new rename/new chmod/old create/old link/old mkdir/old'
  expect_equal "$(on_peer /busybox stat -c %a /srv/volume/chmod/old)" 604
  # The cut was a real one.
  expect_failure 'No such file' on_peer /busybox stat /srv/volume/mkdir/unsynced
}

the_writer_goes_on_and_loses_nothing() {
  on_peer "serve_$SERVER" data
  finish_writer
  synced_writes_are_on_the_disk
}

scenario() {
  prepare start
  check showmount_lists_the_mounts
  check a_killed_server_loses_no_data_and_no_handle
  prepare cut_power_while_writing
  check synced_writes_are_on_the_disk
  check changes_to_names_and_attributes_are_on_the_disk
  check the_writer_goes_on_and_loses_nothing
}
