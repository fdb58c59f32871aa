# shellcheck shell=bash disable=SC2034
# Makes the files in recorded/ with a release's server. See README.md.
disks=(1M)
# shellcheck source=tests/released/observe.sh
. "${REPO:-/repo}/tests/released/observe.sh"

record() { "observe_$1" >"/out/recorded/$1.txt"; }

record_disk() {
  local path
  disk_format ext4 /dev/vda -O ^has_journal
  disk_mount ext4 /dev/vda /srv/disk
  /busybox mkdir /srv/disk/folder
  for path in "${FILES[@]}"; do printf 'This is %s.' "$path" >"/srv/disk/$path"; done
  server_start export.path=/srv/disk
  record handles
  server_stop
  /busybox umount /srv/disk
  /busybox gzip -9 </dev/vda >/out/recorded/disk.img.gz
  /busybox cat $STATE/handle.key >/out/recorded/handle.key
}

scenario() {
  local part
  PATH=$BIN/released:$PATH
  prepare /busybox mkdir /out/recorded
  check record_disk
  for part in lock_record settings options names_of_exports names_of_proxy; do check "$part" record "$part"; done
}
