# shellcheck shell=bash disable=SC2034
# More hosts inside the main guest, for the servers behind a proxy. Each has its own network,
# processes, name, /run and /var, and shares the other files. Soft-RoCE does not reach them.

BACK_NETWORK=203.0.113.0/24
BACK_GATEWAY=203.0.113.1

host_address() { /busybox awk -v name="$1" '$2 == name { print $1 }' /etc/hosts; }

# on_host NAME COMMAND...: a program, not a shell function.
on_host() { nsenter --target "$(<"/run/lab/host-$1.pid")" --net --mount --pid --uts "${@:2}" 3>&-; }

back_network_start() {
  /busybox ip link add back type bridge
  /busybox ip address add $BACK_GATEWAY/24 dev back
  /busybox ip link set back up
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# host_start NAME NUMBER: its address is that number on the back network.
host_start() {
  local name=$1 address=${BACK_GATEWAY%.*}.$2 holder
  [[ -e /sys/class/net/back ]] || back_network_start
  echo "$address $name" >>/etc/hosts
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --net --mount --uts --pid --fork --mount-proc /busybox sh -ec '
    /busybox hostname "$1"
    for folder in /run /var; do /busybox mount -t tmpfs -o mode=755 none $folder; done
    /busybox mkdir -p /run/rpcbind /var/log /var/tmp /var/lib/nfs/sm /var/lib/nfs/sm.bak
    /busybox ln -s /run /var/run
    /busybox ip link set lo up
    /busybox mkfifo /run/never
    : >"/tmp/host-$1-up"
    # As the first process, it reaps the daemons that end.
    /busybox cat /run/never &
    wait' sh "$name" 3>&- &
  holder=$!
  disown $holder
  wait_until 30 test -e "/tmp/host-$name-up"
  local children
  children=$(<"/proc/$holder/task/$holder/children")
  echo "${children% }" >"/run/lab/host-$name.pid"
  ip link add "to-$name" mtu 9000 master back up type veth peer name eth0 mtu 9000 netns $holder
  on_host "$name" /busybox sh -ec "/busybox ip address add $address/24 dev eth0
    /busybox ip link set eth0 up
    /busybox ip route add default via $BACK_GATEWAY"
}

# host_listens NAME PORT
host_listens() {
  /busybox grep -qs ":$(printf %04X "$2") 0*:0000 0A" "/proc/$(<"/run/lab/host-$1.pid")"/net/tcp{,6}
}

# ganesha_start HOST: with the EXPORT blocks on standard input. It serves TCP only.
ganesha_start() {
  local log=/out/ganesha-$1.txt
  {
    echo 'NFS_CORE_PARAM { Protocols = 3, 4; Enable_NLM = false; Enable_RQUOTA = false;'
    echo '                 mount_path_pseudo = true; }'
    echo 'NFSv4 { Graceless = true; Only_Numeric_Owners = true; }'
    /busybox cat
  } >"/etc/ganesha-$1.conf"
  on_host "$1" /busybox mkdir -p /run/ganesha /var/lib/nfs/ganesha
  on_host "$1" rpcbind
  on_host "$1" ganesha.nfsd -f "/etc/ganesha-$1.conf" -L "$log" -N NIV_EVENT
  wait_until 240 /busybox grep -qs 'NFS SERVER INITIALIZED' "$log"
}

# through_proxy COMMAND...: it must make the proxy forward calls that came over RDMA, since a v4
# client that already knows the upstream goes round the proxy without a word.
through_proxy() {
  stats_load
  local forwarded=${STATS[upstream.replies]} received=${STATS[rdma.calls]}
  "$@"
  stats_load
  expect_number "${STATS[upstream.replies]}" -gt "$forwarded"
  expect_number "${STATS[rdma.calls]}" -gt "$received"
}

# verified_load_start FOLDER...: fio writes and checks a file in each, over and over, until
# verified_load_finish. Each pass has a new pattern, so that a lost write cannot hide.
verified_load_start() {
  local folder files=()
  /busybox rm -f /tmp/load-stop
  for folder; do files+=("--name=${folder##*/}" "--filename=$folder/load-${folder##*/}"); done
  (
    for ((pass = 1, is_last = 0; !is_last; pass++)); do
      [[ ! -e /tmp/load-stop ]] || is_last=1
      fio --thread --size=6m --rw=randwrite --bsrange=4k-512k --direct=1 --ioengine=libaio --iodepth=8 \
        --fallocate=none --randseed=$pass --verify=pattern --verify_pattern="\"pass $pass\"%o" \
        --verify_fatal=1 --verify_state_save=0 --output=/tmp/load-report "${files[@]}" || exit
    done
  ) &
  load_job=$!
}

# One whole pass starts after this call. So every mount has then met an outage and recovered from it,
# even one that had finished its share of the pass before, and would sit idle until its lease is due.
verified_load_finish() {
  : >/tmp/load-stop
  wait "$load_job" || fail "fio failed: $(</tmp/load-report)"
}

# locks_take FILE...: each is held by a process of its own, so that a server that this check starts
# does not inherit it.
locks_take() {
  local file
  /busybox rm -f /tmp/locks-*
  for file; do
    (
      exec 9>"$file"
      flock -n 9
      : >"/tmp/locks-${file##*/}"
      until [[ -e /tmp/locks-release ]]; do pause 0.5; done
      # The client fails a write under a lock that it has lost.
      echo kept | /busybox dd conv=fsync >&9
    ) &
    lock_jobs+=($!)
    wait_until 60 test -e "/tmp/locks-${file##*/}"
  done
  defer eval ': >/tmp/locks-release; : >/tmp/load-stop; wait'
}

locks_use_and_release() {
  local job
  : >/tmp/locks-release
  for job in "${lock_jobs[@]}"; do wait "$job" || fail "a lock was lost"; done
}
