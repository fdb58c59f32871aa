# shellcheck shell=bash disable=SC2034
# Moving an export between two machines with its disk, state_dir and address, as
# docs/guide/failover.md says. The main guest is the client. The peer is each machine in turn: it
# boots anew for every move, and keeps nothing of the other machine but the shared disk.
needs=(bin/nfs-rdma-proxy lab/lock-file)
packages=(iputils-arping)
guests=2
disks=(512M 16M 16M)
check_seconds=300
in_make_test=no
# shellcheck source=tests/lab/guest/witnesses.sh
. tests/lab/guest/witnesses.sh

# XFS's id in statfs is its device number, so it is the likeliest to look like another file system.
FILE_SYSTEM=${LAB_FILE_SYSTEM:-xfs}
SERVICE_ADDRESS=192.0.2.100
DISK=/srv/shared
DATA=$DISK/data
MOUNTS=(v3 v4)
# The lease keeps its default. After a power cut, an RDMA client needs most of that to notice.
GRACE_SECONDS=$((20 * ${LAB_TIME_SCALE:-1}))

declare -A NUMBER_OF=([alpha]=11 [beta]=12)
declare -A OWN_DISK_OF=([alpha]=/dev/vdb [beta]=/dev/vdc)
declare -A SHARED_DISK_ON=([alpha]=/dev/vda [beta]=/dev/loop0)

format_disks() {
  disk_format ext4 "${OWN_DISK_OF[alpha]}"
  disk_format ext4 "${OWN_DISK_OF[beta]}"
  disk_format "$FILE_SYSTEM" /dev/vda
  disk_mount "$FILE_SYSTEM" /dev/vda $DISK
  /busybox mkdir $DATA
  /busybox umount $DISK
}

# boot_as alpha|beta: its own name, machine id, hardware and IP addresses, number for the shared
# disk, and statd records. statd tells the hosts in those records that the machine has rebooted.
boot_as() {
  echo "$1" >/proc/sys/kernel/hostname
  printf '%032x\n' "${NUMBER_OF[$1]}" >/etc/machine-id
  remove_rdma_device
  ip address flush dev lab0
  ip link set lab0 address "52:54:00:00:00:${NUMBER_OF[$1]}"
  add_rdma_device lab0 "$RDMA_DEVICE" "192.0.2.${NUMBER_OF[$1]}"
  /busybox chmod 666 /dev/infiniband/*
  if [[ $1 == beta ]]; then
    modprobe loop
    losetup --direct-io=on "${SHARED_DISK_ON[beta]}" /dev/vda
  fi
  disk_mount ext4 "${OWN_DISK_OF[$1]}" /var/lib/nfs sync
  /busybox mkdir -p /var/lib/nfs/{sm,sm.bak}
  statd_start
}

take_disk() { disk_mount "$FILE_SYSTEM" "${SHARED_DISK_ON[$(</proc/sys/kernel/hostname)]}" $DISK; }

# take_service [SECONDS]: how long the server is in coming, once the address is there.
take_service() {
  ip address add $SERVICE_ADDRESS/24 dev lab0
  arping -q -U -c 2 -I lab0 $SERVICE_ADDRESS
  pause "${1:-0.1}"
  server_start server.listen=$SERVICE_ADDRESS server.state_dir=$DISK/state export.path=$DATA \
    export.mountpoint=$DISK "server.grace=${GRACE_SECONDS}s"
}

hand_over() {
  server_stop
  ip address delete $SERVICE_ADDRESS/24 dev lab0
  /busybox umount $DISK
}

# By a name that is neither machine's.
set_up_client() {
  echo "$SERVICE_ADDRESS files" >>/etc/hosts
  statd_start
  MOUNT_HOST=files mount_ours /mnt/v3 vers=3,lock
  MOUNT_HOST=files mount_ours /mnt/v4 vers=4.2
  hold_locks v3
  hold_locks v4
}

expect_all_locks_held() {
  on_peer expect_locks_held $DATA "${MOUNTS[@]}"
  expect_locks_held /mnt/v3 v4
  expect_locks_held /mnt/v4 v3
  expect_no_lock_was_lost
}

idle_machine() { if [[ $(on_peer hostname) == alpha ]]; then echo beta; else echo alpha; fi; }

stop_in_order() {
  on_peer hand_over
  peer_cut_power
}

# move_disk HOW_TO_STOP MACHINE
move_disk() {
  local device
  device=$(on_peer stat -c %d $DATA)
  stopped_at=$SECONDS
  "$1"
  peer_boot
  on_peer boot_as "$2"
  on_peer take_disk
  expect_number "$(on_peer stat -c %d $DATA)" -ne "$device"
}

# serve_and_expect_recovery [SECONDS]
serve_and_expect_recovery() {
  on_peer take_service "$@"
  local ready_at=$SECONDS
  on_peer wait_until 120 stats_is nfs4.clients -ge 1
  note "the standby was ready after $((ready_at - stopped_at)) s, and NFSv4 was back after $((SECONDS - stopped_at)) s"
  on_peer wait_until $((GRACE_SECONDS + 10)) stats_is locks.in_grace -eq 0
  expect_all_locks_held
}

# moves_under_load SEED HOW_TO_STOP MACHINE [SECONDS]
moves_under_load() {
  local name load loads=()
  for name in "${MOUNTS[@]}"; do
    witness_load "$name" "$1" &
    loads+=($!)
  done
  on_peer wait_until 60 loads_have_begun $DATA "$1" "${MOUNTS[@]}"
  move_disk "$2" "$3"
  # Before the server starts, since fio makes up for lost time as fast as it can.
  on_peer expect_loads_unfinished $DATA "$1" "${MOUNTS[@]}"
  serve_and_expect_recovery "${@:4}"
  for load in "${loads[@]}"; do wait "$load" || fail "$(cat /out/fio-*-"$1".out)"; done
  on_peer expect_loads_on_disk $DATA "$1" "${MOUNTS[@]}"
}

# reboot_notice_from MACHINE: what its statd sends at boot, from its records.
reboot_notice_from() {
  disk_mount ext4 "${OWN_DISK_OF[$1]}" /mnt/other
  sm-notify -d -f -P /mnt/other
  /busybox umount /mnt/other
}

# The client takes it for a restart of the server, and reclaims when there is no grace period.
the_failed_machines_return_costs_no_lock() {
  local before
  before=$(on_peer stats_value locks.reclaimed)
  on_peer reboot_notice_from "$(idle_machine)"
  on_peer wait_until 30 stats_is locks.reclaimed -ge $((before + 2))
  expect_all_locks_held
}

# The client makes no call until it next renews its lease.
a_power_cut_while_idle() {
  move_disk peer_cut_power "$(idle_machine)"
  serve_and_expect_recovery
}

the_holders_can_release_their_locks() {
  release_locks v3
  release_locks v4
  wait_until 30 locks_are_free /mnt/v3 v4
  wait_until 30 locks_are_free /mnt/v4 v3
  on_peer wait_until 30 stats_is locks.files -eq 0
}

scenario() {
  prepare on_peer format_disks
  prepare on_peer boot_as alpha
  prepare on_peer take_disk
  prepare on_peer take_service
  prepare set_up_client
  check the_locks_conflict_at_first expect_all_locks_held
  check a_planned_move moves_under_load 1 stop_in_order beta
  # alpha's statd still has the client on record, so the client starts to reclaim while the address
  # has no lock manager.
  check a_power_cut moves_under_load 2 peer_cut_power alpha 15
  check the_failed_machines_return_costs_no_lock
  matrix_check a_power_cut_while_idle
  check the_holders_can_release_their_locks
}
