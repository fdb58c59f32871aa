# shellcheck shell=bash disable=SC2034
# File locks. The main guest serves, and the peer mounts twice over RDMA, without nolock.
needs=(bin/nfs-rdma-proxy lab/lock-file)
guests=2
disks=(16M)
memory_mib=512

SETTINGS=("server.grace=$((8 * ${LAB_TIME_SCALE:-1}))s" server.workers=2 server.audit_log=/tmp/audit.log)
ROWS=1000
ROWS_PER_COMMIT=${LAB_ROWS_PER_COMMIT:-25}
BUSY='temporarily unavailable'

# A place is `server`, `a` or `b` (the peer's mounts), or `self` (a mount in the server's guest).
folder_of() { if [[ $1 == server ]]; then echo /srv/data; else echo "/mnt/$1"; fi; }
at() { if [[ $1 == [ab] ]]; then on_peer "${@:2}"; else "${@:2}"; fi; }

# With no port but the RDMA one, so that the portmapper is asked, and sharing nothing with others.
mount_with_locks() {
  /busybox mkdir -p "$1"
  mount.nfs "$MAIN_ADDRESS:/data" "$1" -o vers=3,proto=rdma,port=20049,nosharecache,retry=0
  expect_transport "$1" rdma
  expect_match "$(mount_stats "$1")" local_lock=none
}

# statd's records are on a disk, to outlive a power cut. It runs sm-notify as it starts.
boot_client() {
  disk_mount ext4 /dev/vda /var/lib/nfs
  /busybox mkdir -p /var/lib/nfs/{sm,sm.bak}
  statd_start
}

set_up_client() {
  disk_format ext4 /dev/vda
  boot_client
  mount_with_locks /mnt/a
  mount_with_locks /mnt/b
}

start_locker() {
  lock-file "$@" >>"/out/$ROLE-lockers.log" 2>&1 3>&- &
  echo $! >"/run/lab/locker-$1.pid"
  disown $!
}

has_ended() { [[ ! -e /proc/$1/fd/0 ]]; }

end_locker() {
  local pid
  pid=$(<"/run/lab/locker-$1.pid")
  kill "-$2" "$pid"
  wait_until 30 has_ended "$pid"
}

# try_lock PLACE KIND MODE FILE [START LENGTH]; ask, hold and queue take a NAME after the place.
try_lock() { at "$1" lock-file try "$2" "$3" "$(folder_of "$1")/$4" "${@:5}"; }
ask() { at "$1" start_locker "$2" "$3" "$4" "$(folder_of "$1")/$5" "${@:6}"; }
await_held() { wait_until 60 test -e "/srv/data/$1.$2.held"; }

hold() {
  ask "$@"
  await_held "$5" "$2"
}

queue() {
  local before
  before=$(stats_value locks.waiters)
  ask "$@"
  wait_until 30 stats_is locks.waiters -gt "$before"
}

# release PLACE NAME [SIGNAL]
release() { at "$1" end_locker "$2" "${3:-TERM}"; }

expect_no_locks() {
  wait_until 30 stats_is locks.files -eq 0
  expect_equal "$(stats_value locks.waiters)" 0
}

# expect_prompt_handover FILE FROM TO
expect_prompt_handover() {
  local times
  await_held "$1" "$3"
  times=$(stat -c %.3Y "/srv/data/$1.$2.released" "/srv/data/$1.$3.held")
  times=${times//./}
  local delay=$((${times#*$'\n'} - ${times%$'\n'*}))
  note "$1: from $2 to $3 in $delay ms"
  expect_number "$delay" -ge 0
  expect_number "$delay" -lt $((2000 * LAB_TIME_SCALE))
}

locks_exclude() {
  local kind=$1
  hold a first "$kind" exclusive "$kind"
  expect_failure "$BUSY" try_lock b "$kind" shared "$kind"
  expect_failure "$BUSY" try_lock server "$kind" shared "$kind"
  release a first
  hold server second "$kind" shared "$kind"
  expect_failure "$BUSY" try_lock a "$kind" exclusive "$kind"
  try_lock a "$kind" shared "$kind"
  release server second
  try_lock b "$kind" exclusive "$kind"
  expect_no_locks
}

only_overlapping_ranges_conflict() {
  hold a holder fcntl exclusive ranges 5000000000 10
  try_lock b fcntl exclusive ranges 0 5000000000
  try_lock server fcntl exclusive ranges 5000000010 0
  expect_failure "$BUSY" try_lock b fcntl shared ranges 5000000009 1
  release a holder
}

waiters_get_the_lock_in_turn() {
  local kind=$1 file=turns-$1
  hold server local "$kind" exclusive "$file"
  queue a first "$kind" exclusive "$file"
  queue b second "$kind" exclusive "$file"
  release server local
  expect_prompt_handover "$file" local first
  release a first
  expect_prompt_handover "$file" first second
  release b second
  expect_no_locks
}

interrupted_waiters_leave_nothing() {
  hold a holder flock exclusive interrupted
  queue b gentle flock exclusive interrupted
  queue b killed fcntl exclusive interrupted
  release b gentle TERM
  release b killed KILL
  wait_until 30 stats_is locks.waiters -eq 0
  release a holder
  try_lock server fcntl exclusive interrupted
  expect_no_locks
}

a_removed_files_lock_is_released() {
  hold a holder fcntl exclusive removed
  /busybox rm /srv/data/removed
  release a holder
  expect_no_locks
}

ask_server() { nfs-rdma-proxy "$1" --config "$(server_conf_file)" "${@:2}"; }

# In the server's guest, so that this client has another address than the peer.
mount_version_4() {
  /busybox mkdir -p /mnt/self
  mount.nfs "$MAIN_ADDRESS:${1:-/data}" /mnt/self -o vers=4.2,proto=rdma,port=20049,retry=0
}

# Each version's lock is taken from its holder, and goes to a waiter of the other.
a_released_lock_goes_to_its_waiter() {
  local path=/srv/data/released listed
  mount_version_4
  defer unmount /mnt/self
  hold a three fcntl exclusive released 10 5
  queue self four fcntl exclusive released
  listed=$(ask_server locks)
  note "$listed"
  expect_match "$listed" "$PEER_ADDRESS +3 +lock +exclusive +10-14 +[0-9]+ +$path"
  expect_match "$listed" "$MAIN_ADDRESS +4 +wait +exclusive +0-end +[0-9]+ +$path"
  expect_failure "only the server's owner" \
    as_user alice nfs-rdma-proxy locks --config "$(server_conf_file)" --release "$PEER_ADDRESS"
  ask_server locks --release "$PEER_ADDRESS"
  await_held released four

  queue b next fcntl exclusive released
  listed=$(ask_server locks)
  expect_match "$listed" "$MAIN_ADDRESS +4 +lock +exclusive +0-end +[0-9]+ +$path"
  [[ $listed =~ Linux\ NFSv4[[:print:]]* ]] || fail "no client has a name: $listed"
  ask_server locks --release "${BASH_REMATCH[0]}"
  await_held released next
  release a three KILL
  release self four KILL
  release b next
  expect_no_locks
}

change_files() {
  /busybox sh -ec "cd $1; mkdir $2; echo text >$2/old; mv $2/old $2/new; chmod 600 $2/new; rm $2/new"
}

# expect_audited VERSION OPERATION FIELDS [RESULT]
expect_audited() {
  wait_until 30 grep -qE "\"version\":$1,.*\"operation\":\"$2\",$3.*\"result\":\"${4:-ok}\"" /tmp/audit.log
}

mounts_and_changes_are_audited() {
  local version
  expect_failure 'No such file' mount_version_4 /nowhere
  expect_match "$(server_log)" "Z warning: $MAIN_ADDRESS cannot mount /nowhere by NFSv4"
  expect_audited 4 mount '"name":"/nowhere"' ENOENT
  mount_version_4
  defer unmount /mnt/self
  on_peer change_files /mnt/a by3
  change_files /mnt/self by4
  for version in 3 4; do
    expect_audited $version mount '"name":"/data"'
    expect_audited $version write "\"path\":\"/srv/data/by$version/old\",\"bytes\":5"
    expect_audited $version rename ".*\"to_path\":\"/srv/data/by$version/new\""
    expect_audited $version setattr "\"path\":\"/srv/data/by$version/new\",\"mode\":\"0600\""
    expect_audited $version remove "\"path\":\"/srv/data/by$version/new\""
  done
  /busybox cp /tmp/audit.log /out/audit.log
}

# Each row is numbered from those that its writer sees, so a stale view breaks the key.
insert_rows() {
  local row
  {
    echo '.timeout 600000'
    for ((row = 0; row < ROWS; row++)); do
      ((row % ROWS_PER_COMMIT != 0)) || echo 'begin immediate;'
      echo "insert into rows select count(*) + 1, '$1' from rows;"
      (((row + 1) % ROWS_PER_COMMIT != 0)) || echo 'commit;'
    done
  } | sqlite3 -bail "/mnt/$1/database"
}

insert_on_both_mounts() {
  insert_rows a &
  insert_rows b
  wait $!
}

sqlite_writers_lose_no_row() {
  local denied
  denied=$(stats_value locks.denied)
  sqlite3 /srv/data/database 'create table rows(number integer primary key, writer text)'
  on_peer insert_on_both_mounts
  expect_equal "$(sqlite3 /srv/data/database 'select writer, count(*) from rows group by writer' \
    'pragma integrity_check')" "a|$ROWS"$'\n'"b|$ROWS"$'\n'ok
  stats_is locks.denied -gt "$denied" || fail "the writers never met"
}

a_lock_survives_a_killed_server() {
  hold a holder flock exclusive survivor
  hold b ranger fcntl shared survivor-range 10 10
  queue b waiter flock exclusive survivor
  server_kill
  server_start "${SETTINGS[@]}" server.mount_port=20050
  expect_equal "$(registered_port 100005)" 20050
  expect_equal "$(stats_value locks.in_grace)" 1
  wait_until 60 stats_is locks.reclaimed -eq 2
  expect_failure "$BUSY" try_lock server flock exclusive survivor
  expect_failure "$BUSY" try_lock server fcntl exclusive survivor-range 19 1
  # This waits for the grace period to end.
  expect_failure "$BUSY" try_lock b flock exclusive survivor
  wait_until 60 stats_is locks.waiters -eq 1
  release a holder
  expect_prompt_handover survivor holder waiter
  release b waiter
  release b ranger
  expect_no_locks
}

no_grace_when_nobody_held_a_lock() {
  try_lock a flock exclusive graceless
  server_stop
  [[ $(rpcinfo -p 127.0.0.1) != *100003* ]] || fail 'NFS is still registered'
  server_launch
  expect_equal "$(stats_value locks.in_grace)" 0
  try_lock a flock exclusive graceless
}

a_rebooted_client_loses_its_lock() {
  hold a holder flock exclusive rebooted
  on_peer sync
  peer_cut_power
  peer_boot
  expect_failure "$BUSY" try_lock server flock exclusive rebooted
  on_peer boot_client
  wait_until 60 stats_is locks.client_reboots -eq 1
  try_lock server flock exclusive rebooted
  on_peer mount_with_locks /mnt/a
  try_lock a flock exclusive rebooted
}

# registered_port PROGRAM [VERSION], for TCP.
registered_port() {
  local table
  table=$(rpcinfo -p 127.0.0.1)
  [[ $table =~ $1\ +${2:-3}\ +tcp\ +([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

doctor_says() { expect_match "$(nfs-rdma-proxy doctor --config "$(server_conf_file)" 2>&1 || true)" "$1"; }

without_statd_locks_are_refused_at_once() {
  expect_match "$(server_log)" 'locks are refused.*rpc-statd'
  doctor_says 'locks are refused.*rpc-statd'
  expect_failure 'No locks available' try_lock a flock exclusive refused
}

the_built_in_portmapper_answers() {
  expect_match "$(on_peer showmount -e "$MAIN_ADDRESS")" "/data +$NETWORK"
  expect_match "$(on_peer rpcinfo -p "$MAIN_ADDRESS")" '100021 +4 +tcp +20047'
  expect_match "$(on_peer rpcinfo -T udp "$MAIN_ADDRESS" 100000 4)" 'ready and waiting'
  expect_match "$(rpcinfo -T tcp6 ::1 100000 3)" 'ready and waiting'
}

# statd and the kernel's lockd register with the built-in portmapper.
the_server_can_be_its_own_client() {
  rpc.statd 3>&-
  defer stop_daemon rpc.statd
  mount_with_locks /mnt/self
  defer unmount /mnt/self
  expect_equal "$(registered_port 100021 4)" 20047
  hold a holder flock exclusive own
  queue self waiter flock exclusive own
  release a holder
  expect_prompt_handover own holder waiter
  release self waiter
  expect_no_locks
}

restart_beside_rpcbind() {
  server_stop
  statd_start
  server_launch
}

the_kernels_lockd_keeps_its_registration() {
  local port
  server_stop
  kernel_server_start
  port=$(registered_port 100021 4)
  server_launch
  expect_match "$(server_log)" "locks are refused.*kernel's lockd"
  doctor_says "kernel's lockd.*port $port"
  server_stop
  expect_equal "$(registered_port 100021 4)" "$port"
}

scenario() {
  prepare server_start "${SETTINGS[@]}"
  prepare on_peer set_up_client
  check the_built_in_portmapper_answers
  check without_statd_locks_are_refused_at_once
  check the_server_can_be_its_own_client
  prepare restart_beside_rpcbind
  matrix_check flock_excludes locks_exclude flock
  check fcntl_excludes locks_exclude fcntl
  check only_overlapping_ranges_conflict
  matrix_check flock_waiters waiters_get_the_lock_in_turn flock
  check fcntl_waiters waiters_get_the_lock_in_turn fcntl
  check interrupted_waiters_leave_nothing
  check a_removed_files_lock_is_released
  check mounts_and_changes_are_audited
  check a_released_lock_goes_to_its_waiter
  check_seconds=600 matrix_check sqlite_writers_lose_no_row
  check a_lock_survives_a_killed_server
  check no_grace_when_nobody_held_a_lock
  check a_rebooted_client_loses_its_lock
  check the_kernels_lockd_keeps_its_registration
}
