# shellcheck shell=bash
# Programs on a client that must not notice a change of server: fio, and holders of locks. Each is
# named after its mount, /mnt/NAME. Needs lab/lock-file.

LOCK_IS_BUSY='temporarily unavailable'
WITNESS_FILE_MIB=24
WITNESS_WRITES=(direct buffered)

# witness_fio FOLDER NAME SEED FIO_OPTION...: writes two files, and only then checks all their bytes.
# The buffered writes are unstable until their fsync, so a new server must have them sent again.
witness_fio() {
  fio --directory="$1" --filename_format="$2-$3.\$jobname" --randseed="$3" --rw=randwrite --bs=256k \
    --size=${WITNESS_FILE_MIB}m --fallocate=none --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
    --thread --eta=never "${@:4}" \
    --name=direct --direct=1 --ioengine=libaio --iodepth=4 \
    --name=buffered --fsync=8 --end_fsync=1
}

# witness_load NAME SEED [BYTES_PER_SECOND]: slow enough that something can happen in the middle.
witness_load() { witness_fio "/mnt/$1" "$1" "$2" --rate=",${3:-768k}" >"/out/fio-$1-$2.out" 2>&1 3>&-; }

# written_mib FILE: on the server.
written_mib() { echo $(($(/busybox stat -c %b "$1" 2>/dev/null || echo 0) / 2048)); }

# loads_have_begun FOLDER SEED NAME...: on the server.
loads_have_begun() {
  local name kind
  for name in "${@:3}"; do
    for kind in "${WITNESS_WRITES[@]}"; do (($(written_mib "$1/$name-$2.$kind") >= 2)) || return; done
  done
}

# expect_loads_unfinished FOLDER SEED NAME...: on the server, to show that they were interrupted.
expect_loads_unfinished() {
  local name kind
  for name in "${@:3}"; do
    for kind in "${WITNESS_WRITES[@]}"; do
      expect_number "$(written_mib "$1/$name-$2.$kind")" -lt $WITNESS_FILE_MIB
    done
  done
}

# expect_loads_on_disk FOLDER SEED NAME...: on the server, where no client's cache can answer.
expect_loads_on_disk() {
  local name
  for name in "${@:3}"; do
    witness_fio "$1" "$name" "$2" --verify_only >/tmp/verified
    expect_match "$(</tmp/verified)" "READ:.* io=$((2 * WITNESS_FILE_MIB))\.0MiB"
  done
}

# hold_locks NAME: an flock on NAME.whole, and an fcntl lock on a part of NAME.range.
hold_locks() {
  lock-file holder flock exclusive "/mnt/$1/$1.whole" >>/out/holders.log 2>&1 3>&- &
  echo $! >"/run/lab/holders-$1"
  lock-file holder fcntl exclusive "/mnt/$1/$1.range" 100 10 >>/out/holders.log 2>&1 3>&- &
  echo $! >>"/run/lab/holders-$1"
  disown -a
  wait_until 60 test -e "/mnt/$1/$1.whole.holder.held" -a -e "/mnt/$1/$1.range.holder.held"
}

release_locks() { xargs kill <"/run/lab/holders-$1"; }

# expect_locks_held FOLDER NAME...: as seen from another mount, or from the server's own folder.
expect_locks_held() {
  local name
  for name in "${@:2}"; do
    expect_failure "$LOCK_IS_BUSY" lock-file try flock shared "$1/$name.whole"
    expect_failure "$LOCK_IS_BUSY" lock-file try fcntl shared "$1/$name.range" 109 1
    lock-file try fcntl exclusive "$1/$name.range" 110 1
  done
}

# locks_are_free FOLDER NAME
locks_are_free() {
  lock-file try flock exclusive "$1/$2.whole" && lock-file try fcntl exclusive "$1/$2.range"
}

# The client's kernel is the only one to say so.
expect_no_lock_was_lost() {
  expect_equal "$(/busybox dmesg | /busybox grep -E 'NFS:.*lost|failed to reclaim' || true)" ''
}
