# shellcheck shell=bash disable=SC2154 # The scenario's settings are in lower case.
# Starting and stopping the guests, "main" and "peer". Their sockets, pipes and disks are in
# $SCRATCH; what is worth reading afterwards is in $LOGS, which they see as /out.

declare -A QEMU_PID

can_use_kvm() {
  [[ ${LAB_KVM:-yes} != no && -r /dev/kvm && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo
}

# In QEMU's options a comma is written twice.
quote_commas() { echo "${1//,/,,}"; }

add_processor() {
  local options='console=ttyS0 quiet panic=-1 mitigations=off nokaslr nowatchdog audit=0 apparmor=0'
  options+=' cryptomgr.notests no_timer_check tsc=reliable net.ifnames=0 dummy.numdummies=0 pci=noacpi rodata=off'
  if [[ $count_instructions == yes ]]; then
    # With fast string operations, a copy would count one instruction for each byte.
    qemu+=(-accel tcg -icount 'shift=0,sleep=off' -cpu 'max,-erms,-fsrm')
  elif can_use_kvm; then
    qemu+=(-accel kvm -cpu host)
  else
    # Emulated vector and string instructions are slower than the plain code that they replace.
    qemu+=(-accel 'tcg,thread=multi' -cpu 'qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand')
    # A program that is loaded at the same address each time is translated only once.
    options+=' init_on_alloc=0 norandmaps'
    # The guest reads the host's cycle counter, and on a busy host would measure its rate wrongly by
    # a factor of ten or more. BogoMIPS is twice that rate in MHz.
    options+=$(awk '$1 == "bogomips" { printf " tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo)
  fi
  qemu+=(-smp "$cpus" -m "$memory_mib" -append "$options")
}

# Each node gets an equal part of the memory, and its turn of the processors.
add_numa_nodes() {
  local node cpu
  for ((node = 0; node < numa_nodes; node++)); do
    qemu+=(-object "memory-backend-ram,id=memory$node,size=$((memory_mib / numa_nodes))M"
      -numa "node,nodeid=$node,memdev=memory$node")
  done
  qemu+=(-smp "$cpus,sockets=$cpus")
  for ((cpu = 0; cpu < cpus; cpu++)); do
    qemu+=(-numa "cpu,node-id=$((cpu % numa_nodes)),socket-id=$cpu")
  done
}

add_share() {
  qemu+=(-fsdev "local,id=$1,path=$(quote_commas "$2"),security_model=none,multidevs=remap,readonly=$3"
    -device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

add_disks() {
  local role=$1 index file
  for index in "${!disks[@]}"; do
    file=$SCRATCH/$role.disk$index
    [[ -e $file ]] || truncate -s "${disks[index]}" "$file"
    qemu+=(-drive "file=$file,if=virtio,format=raw,cache=unsafe")
  done
}

# The only network is a cable between the two guests. Main listens, because it outlives the peer.
add_cable() {
  local listens=off number=2
  if [[ $1 == main ]]; then listens=on number=1; fi
  qemu+=(-netdev "stream,id=cable,server=$listens,addr.type=unix,addr.path=$SCRATCH/cable"
    -device "virtio-net-pci,netdev=cable,mac=52:54:00:00:00:0$number,romfile=")
}

# power_on ROLE. The guest's lines to the host, and word of its end, arrive in $SCRATCH/events.
power_on() {
  local role=$1
  local qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot -nic none
    -kernel "$KERNEL_FOLDER/vmlinux" -initrd "$INITRAMFS_FOLDER/initramfs"
    -chardev "file,id=console,append=on,path=$(quote_commas "$LOGS/$role.console")"
    -serial chardev:console -serial stdio)
  add_processor
  if ((numa_nodes > 1)); then add_numa_nodes; fi
  add_share usr /usr on
  add_share etc /etc on
  add_share kernel "$KERNEL_FOLDER" on
  add_share tools "$TOOLS_FOLDER" on
  add_share repo "$REPO" on
  add_share out "$LOGS" off
  add_disks "$role"
  if ((guests == 2)); then add_cable "$role"; fi

  rm -f "$SCRATCH/$role.in"
  mkfifo "$SCRATCH/$role.in"
  setpriv --pdeathsig KILL "${qemu[@]}" <>"$SCRATCH/$role.in" 2>>"$LOGS/$role.console" \
    > >(relay_events "$role") &
  QEMU_PID[$role]=$!
}

relay_events() {
  local line
  while IFS= read -r line; do echo "$1 $line"; done
  echo "$1 stopped"
} >&"$EVENTS"

tell() { echo "${*:2}" 1<>"$SCRATCH/$1.in"; }

# Whatever the guest had not yet sent to its disks is lost.
power_off() {
  local pid=${QEMU_PID[$1]:-}
  [[ $pid ]] || return 0
  unset "QEMU_PID[$1]"
  { kill -KILL "$pid" && wait "$pid"; } 2>/dev/null || true
}
