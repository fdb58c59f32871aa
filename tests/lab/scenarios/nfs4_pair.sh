# shellcheck shell=bash disable=SC2034
# NFSv4's locks and recovery, beside NFSv3's. As in locking.sh, the main guest serves and the peer
# mounts twice over RDMA, but here `a` is version 4.2 and `b` version 3.
# shellcheck source=tests/lab/scenarios/locking.sh
. tests/lab/scenarios/locking.sh
in_make_test=no
memory_mib=768

LEASE_SECONDS=$((10 * ${LAB_TIME_SCALE:-1}))
SETTINGS+=("server.lease=${LEASE_SECONDS}s")

mount_version_4() { MOUNT_HOST=$MAIN_ADDRESS mount_ours "$1" vers=4.2; }

set_up_clients() {
  disk_format ext4 /dev/vda
  boot_client
  mount_version_4 /mnt/a
  /busybox mkdir /mnt/data
  /busybox mount --bind /mnt/a /mnt/data
}

# Neither guest's server has statd or rpcbind yet.
locks_need_no_other_daemon() {
  hold a holder fcntl exclusive alone
  expect_failure "$BUSY" try_lock server fcntl shared alone
  release a holder
}

opens_and_locks_survive_a_kill_under_load() {
  local load written start
  hold a holder fcntl exclusive loaded
  written=$(stats_value rdma.read_chunks)
  on_peer load_until_told --size=4m --rate=2m &
  load=$!
  wait_until 60 stats_is rdma.read_chunks -gt $((written + 4))
  server_kill
  server_launch
  start=$(now_ms)
  wait_until 60 stats_is locks.reclaimed -eq 1
  wait_until 60 stats_is locks.in_grace -eq 0
  note "grace ended $(($(now_ms) - start)) ms after the restart"
  wait_until 90 stats_is rdma.read_chunks -gt 4
  expect_failure "$BUSY" try_lock server fcntl shared loaded
  server_stop
  server_launch
  wait_until 90 stats_is rdma.read_chunks -gt 4
  on_peer /busybox touch /tmp/enough
  wait $load
  expect_failure "$BUSY" try_lock server fcntl shared loaded
  release a holder
  expect_no_locks
}

a_dead_clients_lock_goes_to_another_after_its_lease() {
  local start waited
  hold a holder fcntl exclusive orphan
  mount_version_4 /mnt/self
  defer unmount /mnt/self
  peer_cut_power
  start=$(now_ms)
  expect_failure "$BUSY" try_lock self fcntl exclusive orphan
  hold self heir fcntl exclusive orphan
  waited=$(($(now_ms) - start))
  note "the lock moved $waited ms after the power cut, with a lease of $LEASE_SECONDS s"
  expect_number "$waited" -lt $((LEASE_SECONDS * 1500))
  stats_is nfs4.evicted_clients -eq 1
  release self heir
}

lost_no_lock() { [[ ! $(/busybox dmesg) =~ NFS:.*lost ]]; }

scenario() {
  local kind
  # As in iwarp_pair.sh: siw may never read a call that comes while it is still accepting.
  [[ $DEVICE != siw ]] || prepare tc qdisc add dev lab0 root netem delay 10ms
  prepare server_start "${SETTINGS[@]}"
  prepare on_peer set_up_clients
  check locks_need_no_other_daemon
  check opens_and_locks_survive_a_kill_under_load
  prepare restart_beside_rpcbind
  prepare on_peer mount_with_locks /mnt/b
  for kind in fcntl flock; do
    check "${kind}_excludes" locks_exclude "$kind"
    check "${kind}_waiters" waiters_get_the_lock_in_turn "$kind"
  done
  check only_overlapping_ranges_conflict
  check a_removed_files_lock_is_released
  check_seconds=600 check sqlite_writers_lose_no_row
  check a_lock_survives_a_killed_server
  check the_client_lost_no_lock on_peer lost_no_lock
  check a_dead_clients_lock_goes_to_another_after_its_lease
}
