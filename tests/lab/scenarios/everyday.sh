# shellcheck shell=bash disable=SC2034
# For make bench: small files and real jobs for each 10^9 instructions of the whole guest, as in
# speed.sh. Leaves one line for each measurement in /out/everyday.tsv.
needs=(bin/nfs-rdma-proxy lab/everyday-work)
count_instructions=yes
in_make_test=no
disks=(512M)
check_seconds=900
# With LAB_PROFILE=yes, each step also leaves a profile in /out, which adds to its cost.
packages=(${LAB_PROFILE:+linux-perf})

# shellcheck source=tests/bench/server/workloads.sh
. "${REPO:-/repo}/tests/bench/server/workloads.sh"
read -ra STEPS <<<"${LAB_STEPS:-${EVERYDAY_STEPS[*]}}"
declare -A FOLDERS=([tmpfs]=/srv/kernel [ext4]=/srv/disk)
WORK=(setpriv --reuid alice --regid alice --init-groups env HOME=/tmp/home everyday-work)

disk_flushes() { /busybox awk '{ print $16 }' /sys/block/vda/stat; }

# run_step NAME STEP IDLE_PID
run_step() {
  local profile=()
  [[ ! ${LAB_PROFILE:-} ]] || profile=(perf record -q -a -e cpu-clock -c 20000 -o /tmp/perf.data --)
  "${profile[@]}" "${WORK[@]}" "$2" /mnt/work "$3"
  [[ ${LAB_PROFILE:-} ]] || return 0
  perf report -i /tmp/perf.data -n --stdio --sort comm,sym >"/out/profile-$1-$2.txt"
  mount_stats /mnt/work >"/out/calls-$1-$2.txt"
}

# measure FILE_SYSTEM VERSION SERVER MOUNT_FUNCTION EXPORT
# Each step has a new mount, so that the client remembers nothing.
measure() {
  local step rate flushes idle rates=
  # Its instructions are left out. Waits for the host's disk and files would otherwise count.
  chrt --idle 0 /busybox sh -c 'while :; do :; done' &
  idle=$!
  defer kill $idle
  "$4" /mnt/work "vers=$2" "$5"
  # Git's index must first learn the attributes that this server gives.
  "${WORK[@]}" git-status /mnt/work >/dev/null
  unmount /mnt/work
  for step in "${STEPS[@]}"; do
    "$4" /mnt/work "vers=$2" "$5"
    flushes=$(disk_flushes)
    rate=$(run_step "$1-$2-$3" "$step" $idle)
    printf '%s-%s\t%s\t%s\t%s\t%s\n' "$1" "$2" "$step" "$3" "$rate" $(($(disk_flushes) - flushes)) >>/out/everyday.tsv
    rates+=" $step $rate"
    unmount /mnt/work
  done
  /busybox rm -f "${FOLDERS[$1]}/checkpoint"
  note "$3, $1, $2:$rates"
}

# kernel FILE_SYSTEM VERSION
kernel() {
  # Four threads are its best where nothing waits. A disk needs one for each call.
  if [[ $1 == tmpfs ]]; then rpc.nfsd 4; else rpc.nfsd 16; fi
  measure "$1" "$2" kernel mount_kernel "${FOLDERS[$1]}"
}

ours() {
  with_server server.portmap=off "export.path=${FOLDERS[$1]}"
  measure "$1" "$2" ours mount_ours /data
}

set_up_files() {
  disk_format ext4 /dev/vda -E lazy_itable_init=0,lazy_journal_init=0
  disk_mount ext4 /dev/vda /srv/disk
  /busybox mkdir -p /srv/kernel /tmp/home
  /busybox chown alice:alice "${FOLDERS[@]}" /tmp/home
  "${WORK[@]}" prepare /srv/kernel
  cp -a /srv/kernel/. /srv/disk
  sync
  kernel_server_start
  kernel_server_export /srv/disk
}

scenario() {
  local type version server
  prepare set_up_files
  for type in tmpfs ext4; do
    for version in 3 4.2; do
      for server in kernel ours; do check "$server-$type-$version" "$server" "$type" "$version"; done
    done
  done
}
