# shellcheck shell=bash disable=SC2034
# One server with a local export, the kernel's server and NFS-Ganesha behind it, each at an address
# of its own, and the read cache. LAB_SEED seeds the model, and LAB_ROUNDS sets its length.
needs=(bin/nfs-rdma-proxy lab/cache-model)
disks=(512M)
in_make_test=no
check_seconds=600
# shellcheck source=tests/lab/proxy/nas.sh
. "${REPO:-/repo}/tests/lab/proxy/nas.sh"
# shellcheck source=tests/lab/proxy/cache.sh
. "${REPO:-/repo}/tests/lab/proxy/cache.sh"

declare -A FRONT=([nas]=192.0.2.11 [ganesha]=192.0.2.12)
declare -A SECOND_FRONT=([nas]=192.0.2.21 [ganesha]=192.0.2.22)
declare -A EXPORTED=([nas]=/srv/disk/kernel [ganesha]=/ganesha)
declare -A ON_DISK=([nas]=/srv/disk/kernel [ganesha]=/srv/disk/ganesha)
OTHER_SOURCE=203.0.113.9

# Ganesha would otherwise hide a change on its own disk for a minute, from any client.
start_upstreams() {
  local address
  nas_start
  host_start ganesha 3
  ganesha_start ganesha <<<"EXPORT { Export_Id = 1; Path = /srv/disk/ganesha; Pseudo = /ganesha;
    Access_Type = None; Squash = none; SecType = sys; PrivilegedPort = true; Attr_Expiration_Time = 0;
    CLIENT { Clients = $BACK_GATEWAY; Access_Type = RW; } FSAL { Name = VFS; } }"
  for address in "${FRONT[@]}" "${SECOND_FRONT[@]}"; do /busybox ip address add "$address/24" dev lab0; done
  /busybox ip address add $OTHER_SOURCE/24 dev back
}

# configure [SECTION.KEY=VALUE...]
configure() {
  local host settings=("server.listen=$ADDRESS ${FRONT[*]}")
  for host in nas ganesha; do
    settings+=("upstream $host."{"address=$host","listen=${FRONT[$host]}","clients=$NETWORK",squash=none,cache_size=64M})
  done
  server_configure "${settings[@]}" "$@"
}

restart() {
  if [[ -e /run/lab/server.pid ]] && ! server_has_ended; then server_stop; fi
  configure "$@"
  server_launch
}

reload() {
  configure "$@"
  nfs-rdma-proxy reload --config "$(server_conf_file)"
}

# mounted_from HOST FOLDER OPTIONS
mounted_from() { MOUNT_HOST=${FRONT[$1]} mounted "$2" "$3" "${EXPORTED[$1]}"; }

# figure HOST NAME
figure() {
  local index
  stats_load
  for index in 0 1; do
    [[ ${STATS[upstreams.$index.name]:-} != "$1" ]] || echo "${STATS[upstreams.$index.$2]}"
  done
}

# all_at_once VERSION
all_at_once() {
  local host
  mounted /mnt/local "vers=$1" /data
  for host in nas ganesha; do mounted_from $host /mnt/$host "vers=$1"; done
  for host in local nas ganesha; do echo "$host $1" >/mnt/$host/whose; done
  expect_equal "$(</srv/data/whose)" "local $1"
  for host in nas ganesha; do
    expect_equal "$(<"${ON_DISK[$host]}/whose")" "$host $1"
    expect_number "$(figure $host replies)" -gt 0
  done
}

# With no ports and no transport for MOUNT, so that the client asks the portmapper, and tries UDP.
side_protocols() {
  expect_match "$(showmount -e "$ADDRESS")" /data
  expect_match "$(showmount -e "${FRONT[nas]}")" /srv/disk/kernel
  expect_match "$(showmount -e "${FRONT[ganesha]}")" /ganesha
  /busybox mkdir -p /mnt/a
  mount.nfs "${FRONT[nas]}:${EXPORTED[nas]}" /mnt/a -o vers=3,nolock,retry=0
  defer unmount /mnt/a
  expect_match "$(mount_stats /mnt/a)" mountproto=udp
  : >/mnt/a/by-portmapper
  [[ -e ${ON_DISK[nas]}/by-portmapper ]]
}

# warm HOST VERSION
warm() {
  long_ago random_file "${ON_DISK[$1]}/warm-$2" 8
  mounted_from "$1" /mnt/a "vers=$2"
  warm_pass "$1" "/mnt/a/warm-$2" "${ON_DISK[$1]}/warm-$2"
  expect_number "$(figure "$1" cache_outdated_hits)" -gt 0
}

# A client that has READ_PLUS sends it over TCP, several at once before it sees the first refusal.
read_plus_falls_back() {
  local sent
  long_ago random_file "${ON_DISK[nas]}/plus" 8
  mounted_from nas /mnt/a vers=4.2,proto=tcp
  dd if=/mnt/a/plus iflag=direct bs=8M status=none | /busybox cmp "${ON_DISK[nas]}/plus" -
  warm_pass nas /mnt/a/plus "${ON_DISK[nas]}/plus"
  sent=$(mount_stats /mnt/a | /busybox awk '$1 == "READ_PLUS:" { print $2 }')
  note "the client sent ${sent:-no} READ_PLUS calls"
  # Debian's 6.1 is built without it.
  [[ $(</proc/sys/kernel/osrelease) == 6.1.* ]] || expect_number "$sent" -gt 0
}

# eight_cold_readers HOST VERSION
eight_cold_readers() {
  local before fetched reader jobs=() size=$((8 << 20))
  long_ago random_file "${ON_DISK[$1]}/cold-$2" 8
  mounted_from "$1" /mnt/a "vers=$2,nconnect=4"
  before=$(sent_by "$1")
  for reader in {1..8}; do
    reads_as "/mnt/a/cold-$2" "${ON_DISK[$1]}/cold-$2" &
    jobs+=($!)
  done
  for reader in "${jobs[@]}"; do wait "$reader"; done
  fetched=$(($(sent_by "$1") - before))
  note "eight readers of $size bytes fetched $fetched from $1"
  expect_number $fetched -lt $((size + size / 10))
}

# read_only HOST VERSION
read_only() {
  echo kept >"${ON_DISK[$1]}/guarded"
  mounted_from "$1" /mnt/a "vers=$2"
  local fd
  exec {fd}<>/mnt/a/guarded
  reload "upstream $1.read_only=yes"
  defer reload
  expect_failure 'Read-only' /busybox sh -c "echo lost | /busybox dd conv=fsync >&$fd"
  exec {fd}>&-
  expect_failure 'Read-only|denied' /busybox touch /mnt/a/new
  expect_failure 'Read-only|denied' /busybox rm /mnt/a/guarded
  expect_failure 'Read-only|denied' /busybox mkdir /mnt/a/folder
  expect_failure 'Read-only' /busybox chmod 777 /mnt/a/guarded
  reads_as /mnt/a/guarded "${ON_DISK[$1]}/guarded"
  expect_equal "$(<"${ON_DISK[$1]}/guarded")" kept
  # An NFSv4 client takes its rights from the reply that opens the file.
  echo kept >"${ON_DISK[$1]}/opened-$2"
  expect_equal "$(<"/mnt/a/opened-$2")" kept
  [[ ! -w /mnt/a/opened-$2 ]] || fail "a file that has been read looks writable"
  expect_equal "$(rdma_counter /mnt/a connects)" 1
}

trusted_answers() {
  local before
  long_ago random_file "${ON_DISK[nas]}/trusted" 1
  reload 'upstream nas.'{read_only=yes,cache_trust=10min}
  defer reload
  mounted_from nas /mnt/a vers=3,noac,lookupcache=none
  # A client asks other things about a file that it already knows.
  for _ in 1 2; do reads_as /mnt/a/trusted "${ON_DISK[nas]}/trusted"; done
  before=$(figure nas forwarded_calls)
  reads_as /mnt/a/trusted "${ON_DISK[nas]}/trusted"
  # The read at the end of the file has no data to come from.
  expect_number "$(figure nas forwarded_calls)" -le $((before + 1))
}

a_reload_removes_and_adds_an_upstream() {
  random_file "${ON_DISK[nas]}/stays" 1
  mounted_from nas /mnt/a vers=4.2
  reload 'upstream ganesha.'{address,listen,clients,squash,cache_size}=
  expect_equal "$(figure ganesha replies)" ''
  expect_match "$(showmount -e "${FRONT[ganesha]}")" /data
  reload
  mounted_from ganesha /mnt/b vers=4.1
  reads_as /mnt/a/stays "${ON_DISK[nas]}/stays"
  expect_equal "$(rdma_counter /mnt/a connects)" 1
  # Another way to the same server replaces the upstream, and its clients reconnect.
  reload "upstream nas.address=$(host_address nas)"
  defer reload
  reads_as /mnt/a/stays "${ON_DISK[nas]}/stays"
  expect_number "$(rdma_counter /mnt/a connects)" -gt 1
}

a_dead_upstream_takes_only_its_share() {
  local writer host
  restart pool.max_size=24M
  mounted /mnt/local vers=3 /data
  for host in nas ganesha; do mounted_from $host /mnt/$host vers=3; done
  random_file /tmp/data 32
  exec 8>/mnt/ganesha/stuck
  /busybox ip link set to-ganesha nomaster
  defer /busybox ip link set to-ganesha master back
  dd if=/tmp/data bs=32M oflag=direct status=none >&8 &
  writer=$!
  exec 8>&-
  wait_until 60 stats_is memory.waits -gt 0
  expect_number "$(figure ganesha held_bytes)" -gt 0
  expect_number "$(figure ganesha held_bytes)" -le "$(figure ganesha share_bytes)"
  for host in local nas; do
    dd if=/tmp/data of=/mnt/$host/flows bs=8M count=1 oflag=direct status=none
  done
  kill -0 $writer
  /busybox ip link set to-ganesha master back
  wait $writer
  /busybox cmp /tmp/data "${ON_DISK[ganesha]}/stuck"
}

doctor() { nfs-rdma-proxy doctor --config "$(server_conf_file)" "${@/#/--set=}"; }

# doctor_finds_refusals HOST
doctor_finds_refusals() {
  local v4_only="upstream.$1.mount_port=9"
  doctor
  doctor "$v4_only"
  expect_failure "FAILED +upstream +$1: .* refuses calls from a port" doctor "upstream.$1.reserved_port=no"
  expect_failure "FAILED +upstream +$1: .* exports nothing to $OTHER_SOURCE" \
    doctor "upstream.$1.source_address=$OTHER_SOURCE"
  expect_failure 'refuses calls from a port' doctor "$v4_only" "upstream.$1.reserved_port=no"
  expect_failure 'exports nothing' doctor "$v4_only" "upstream.$1.source_address=$OTHER_SOURCE"
}

source_address_chooses_the_upstreams_rule() {
  on_host nas exportfs -i -o ro,no_subtree_check,fsid=78 $OTHER_SOURCE:/srv/disk/kernel
  defer on_host nas exportfs -u $OTHER_SOURCE:/srv/disk/kernel
  reload "upstream nas.source_address=$OTHER_SOURCE"
  defer reload
  mounted_from nas /mnt/a vers=3
  expect_failure 'Read-only' /busybox touch /mnt/a/from-elsewhere
}

has_run_rounds() {
  local host rounds
  for host in nas ganesha; do
    [[ ! -s /tmp/model-$host.errors ]] || fail "$(<"/tmp/model-$host.errors")"
    mapfile rounds <"/tmp/model-$host"
    ((${#rounds[@]} >= $1)) || return
  done
}

# run_more_rounds: the caches must hit and be outdated in that time, in a pool that they overfill.
run_more_rounds() {
  local host rounds
  mapfile rounds </tmp/model-nas
  wait_until 500 has_run_rounds $((${#rounds[@]} + ${LAB_ROUNDS:-16}))
  stats_load
  note "hits ${STATS[upstream.cache_hits]}, misses ${STATS[upstream.cache_misses]}," \
    "outdated ${STATS[upstream.cache_outdated_hits]}, evicted for calls ${STATS[upstream.cache_evictions_for_calls]}"
  for host in nas ganesha; do expect_number "$(figure $host cache_hits)" -gt 0; done
  expect_number "${STATS[upstream.cache_outdated_hits]}" -gt 0
  expect_number "${STATS[upstream.cache_evictions_for_calls]}" -gt 0
  expect_number "${STATS[pool.peak_registered_bytes]}" -le "${STATS[pool.max_size_bytes]}"
}

model() {
  local host job jobs=() seed=${LAB_SEED:-1}
  # A recall makes a v3 writer wait five seconds.
  echo 0 >/proc/sys/fs/leases-enable
  restart pool.max_size=16M
  SERVER_NAME=second configure server.portmap=off "server.listen=${SECOND_FRONT[*]} $SECOND_ADDRESS" \
    "upstream nas.listen=${SECOND_FRONT[nas]}" "upstream ganesha.listen=${SECOND_FRONT[ganesha]}"
  SERVER_NAME=second server_launch
  defer eval 'SERVER_NAME=second server_stop'
  for host in nas ganesha; do
    mounted_from $host /mnt/$host-3 vers=3,lookupcache=none
    mounted_from $host /mnt/$host-4 vers=4.2,lookupcache=none
    MOUNT_HOST=${SECOND_FRONT[$host]} mounted /mnt/$host-second vers=3,lookupcache=none "${EXPORTED[$host]}"
    cache-model $((seed++)) /tmp/model-stop /mnt/$host-{3,4} -- /mnt/$host-{3,4,second} "${ON_DISK[$host]}" \
      >/tmp/model-$host 2>/tmp/model-$host.errors &
    jobs+=($!)
  done
  defer eval ': >/tmp/model-stop; wait'
  run_more_rounds
  server_kill
  server_launch
  run_more_rounds
  on_host nas rpc.nfsd 0
  nfsd_start
  run_more_rounds
  : >/tmp/model-stop
  for job in "${jobs[@]}"; do wait "$job" || fail "$(/busybox cat /tmp/model-*.errors)"; done
}

scenario() {
  local host version
  prepare start_upstreams
  prepare restart
  for version in 3 4.2; do check "all-at-once-v$version" all_at_once $version; done
  check side-protocols side_protocols
  for host in nas ganesha; do
    for version in 3 4.0 4.1 4.2; do
      check "warm-$host-v$version" warm $host $version
      check "read-only-$host-v$version" read_only $host $version
    done
    for version in 3 4.2; do check "cold-$host-v$version" eight_cold_readers $host $version; done
    check "doctor-$host" doctor_finds_refusals $host
  done
  check read-plus read_plus_falls_back
  check trust trusted_answers
  check source-address source_address_chooses_the_upstreams_rule
  check reload a_reload_removes_and_adds_an_upstream
  check dead-upstream a_dead_upstream_takes_only_its_share
  check_seconds=1500 check model
  check clean-stop server_stop
}
