# shellcheck shell=bash disable=SC2034
# The lab's own equipment: a second guest, its disk and its power switch.
guests=2
disks=(64M)
in_make_test=no
MOUNT_HOST=$PEER_ADDRESS

commands_run_on_the_peer() {
  expect_equal "$(on_peer cat /proc/sys/kernel/hostname)" peer
  expect_failure 'No such file' on_peer ls /missing
}

rdma_crosses_the_cable() {
  on_peer kernel_server_start
  mount_kernel /mnt/kernel
  defer unmount /mnt/kernel
  cp /busybox /mnt/kernel/file
  on_peer cmp /busybox /srv/kernel/file
}

a_power_cut_loses_only_what_was_not_synced() {
  on_peer disk_format ext4 /dev/vda
  on_peer disk_mount ext4 /dev/vda /srv/disk commit=600
  on_peer eval 'echo kept >/srv/disk/synced; sync; echo lost >/srv/disk/unsynced'
  peer_cut_power
  peer_boot
  on_peer disk_mount ext4 /dev/vda /srv/disk
  expect_equal "$(on_peer eval 'cat /srv/disk/*synced')" kept
}

scenario() {
  check commands_run_on_the_peer
  check a_power_cut_loses_only_what_was_not_synced
  check rdma_crosses_the_cable
}
