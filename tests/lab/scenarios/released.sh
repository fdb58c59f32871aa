# shellcheck shell=bash disable=SC2034
# Today's server reads what the release stored, and offers all that it offered. See tests/released.
needs=(bin/nfs-rdma-proxy)
disks=(1M)
# shellcheck source=tests/released/observe.sh
. "${REPO:-/repo}/tests/released/observe.sh"

RECORDED=$RELEASED/recorded

# still_offers PART: today's may have more lines.
still_offers() {
  "observe_$1" >"/out/$1.txt"
  [[ -s $RECORDED/$1.txt ]]
  expect_equal "$(grep -vxFf "/out/$1.txt" "$RECORDED/$1.txt")" ''
}

# old_handles_work USER: root opens a file by its handle, and another user has to search for it.
old_handles_work() {
  local path handle
  /busybox zcat "$RECORDED/disk.img.gz" >/dev/vda
  disk_mount ext4 /dev/vda /srv/disk
  defer /busybox umount /srv/disk
  install -d -m 700 -o "$1" $STATE
  defer /busybox rm -r $STATE
  install -m 600 -o "$1" "$RECORDED/handle.key" $STATE
  SERVER_WRAPPER=(setpriv --reuid "$1" --regid "$1" --clear-groups)
  with_server export.path=/srv/disk server.portmap=off
  while read -r path handle; do
    [[ $path != / ]] || continue
    # A READ of 100 bytes from the start.
    expect_match "$(rpc_call 2049 100003 6 "$(xdr_opaque "$handle")000000000000000000000064")" \
      "$(xdr_string "This is $path.")\$"
  done <"$RECORDED/handles.txt"
  still_offers handles
  /busybox cmp "$RECORDED/handle.key" $STATE/handle.key
}

an_old_lock_record_starts_a_grace_period() {
  install -D -m 600 "$RECORDED/lock_record.txt" $STATE/lock-clients
  defer /busybox rm -r $STATE
  with_server
  expect_equal "$(stats_value locks.in_grace)" 1
}

scenario() {
  local part
  check old_handles_work-root old_handles_work root
  check old_handles_work-user old_handles_work alice
  check an_old_lock_record_starts_a_grace_period
  for part in lock_record settings options names_of_exports names_of_proxy; do
    check "$part" still_offers "$part"
  done
}
