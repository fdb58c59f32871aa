# shellcheck shell=bash disable=SC2034
# For make bench: requests for each 10^9 instructions of the whole guest, so of client, Soft-RoCE
# and server together. Leaves one line for each measurement in /out/speed.tsv.
needs=(bin/nfs-rdma-proxy bench/fileless-server)
count_instructions=yes
in_make_test=no
disks=(512M)
check_seconds=900
# With LAB_PROFILE=WORKLOAD, each check leaves a profile of that in /out, and measures nothing.
# With LAB_WATCHED=yes, `top` watches our server all the while.
packages=(${LAB_PROFILE:+linux-perf})

# shellcheck source=tests/bench/server/workloads.sh
. "${REPO:-/repo}/tests/bench/server/workloads.sh"
declare -A AMOUNTS=([1m]=64m [4k]=12m)
VERSION=3

# An ordinary user who does not own the file, so that every permission check is made.
FIO=(setpriv --reuid alice --regid alice --init-groups fio --filename=/mnt/speed/file --size=64m
  "${FIO_OPTIONS[@]}")

options_of() { echo "${TRANSFERS[$1]} --io_size=${AMOUNTS[${1#*-}]}"; }

# run_fio WORKLOAD...: prints a rate for each.
run_fio() {
  local workload jobs=()
  # shellcheck disable=SC2207 # Options are words.
  for workload; do jobs+=("--name=$workload" --stonewall $(options_of "$workload")); done
  "${FIO[@]}" "${jobs[@]}" | fio_rates
}

# profile NAME: a sample for every 50,000 instructions.
profile() {
  # shellcheck disable=SC2046 # Options are words.
  perf record -a -e cpu-clock -c 50000 -o /tmp/perf.data -- "${FIO[@]}" --name=load $(options_of "$LAB_PROFILE")
  perf report -i /tmp/perf.data -n --stdio --sort comm,sym >"/out/profile-$1.txt"
}

# [CASE=SUFFIX] record GROUP SERVER WORKLOAD...
record() {
  local rates workload rate
  rates=$(run_fio "${@:3}")
  while read -r workload rate; do
    expect_number "$rate" -gt 0
    printf '%s\t%s\t%s\t%s\n' "$1-$VERSION" "$workload${CASE:-}" "$2" "$rate" >>/out/speed.tsv
  done <<<"$rates"
  note "$2: ${rates//$'\n'/, }"
}

# measure GROUP SERVER: on /mnt/speed, which it unmounts.
measure() {
  defer unmount /mnt/speed
  /busybox dd if=/mnt/speed/file of=/dev/null bs=16M count=4 iflag=direct
  if [[ ${LAB_PROFILE:-} ]]; then
    profile "$1-$2"
    return
  fi
  local workloads=("${TRANSFER_ORDER[@]}")
  if [[ $1 == tmpfs ]]; then
    record "$1" "$2" "${workloads[@]}" "${workloads[@]}" "${workloads[@]}"
    return
  fi
  keep_awake
  record "$1" "$2" "${workloads[@]}"
  for workload in read-1m read-4k; do
    sync
    dd if=/srv/disk/file iflag=nocache count=0 status=none
    CASE=', uncached' record ext4 "$2" $workload
  done
}

# When the guest idles, its clock jumps to the next tick, and a short wait for the disk would count
# as millions of instructions.
keep_awake() {
  chrt --idle 0 /busybox sh -c 'while :; do :; done' &
  defer kill $!
}

# kernel GROUP FOLDER
kernel() {
  # Four threads are its best where nothing waits. A disk needs one for each call.
  [[ $1 == tmpfs ]] || rpc.nfsd 16
  mount_kernel /mnt/speed "vers=$VERSION" "$2"
  measure "$1" kernel
}

# ours GROUP NAME EXPORT SETTING...
ours() {
  with_server server.portmap=off "${@:4}"
  mount_ours /mnt/speed "vers=$VERSION" "$3"
  if [[ ${LAB_WATCHED:-} ]]; then
    nfs-rdma-proxy top --config "$(server_conf_file)" >"/out/top-$2-$VERSION.txt" 3>&- &
    defer kill $!
  fi
  measure "$1" "$2"
}

fileless() {
  "$BIN/bench/fileless-server" "$ADDRESS" 5049 25049 2>/tmp/fileless.log 3>&- &
  defer kill $!
  wait_until 30 grep -q ready /tmp/fileless.log
  mount_ours /mnt/speed port=25049,mountport=5049
  measure tmpfs fileless
}

set_up_files() {
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda /srv/disk
  for folder in kernel disk; do /busybox dd if=/dev/zero of=/srv/$folder/file bs=1M count=64 conv=fsync; done
  /busybox chmod 666 /srv/{kernel,disk}/file
  kernel_server_start
  kernel_server_export /srv/disk
}

scenario() {
  prepare set_up_files
  check kernel kernel tmpfs /srv/kernel
  check ours ours tmpfs ours /data export.path=/srv/kernel
  check proxy ours tmpfs proxy /srv/kernel \
    "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
  check direct ours tmpfs direct /data export.path=/srv/kernel pool.strategy=direct
  check fileless
  VERSION=4.2 check kernel-4.2 kernel tmpfs /srv/kernel
  VERSION=4.2 check ours-4.2 ours tmpfs ours /data export.path=/srv/kernel
  check kernel-ext4 kernel ext4 /srv/disk
  check ours-ext4 ours ext4 ours /data export.path=/srv/disk
  VERSION=4.2 check kernel-ext4-4.2 kernel ext4 /srv/disk
  VERSION=4.2 check ours-ext4-4.2 ours ext4 ours /data export.path=/srv/disk
}
