# shellcheck shell=bash disable=SC2034
# Proxy mode, with the kernel's server and NFS-Ganesha upstream. Each is on a host of its own, speaks
# only TCP, has its own portmapper, and demands a reserved port.
needs=(bin/nfs-rdma-proxy lab/file-sizes lab/long-handles)
disks=(256M)
# shellcheck source=tests/lab/proxy/nas.sh
. "${REPO:-/repo}/tests/lab/proxy/nas.sh"
# shellcheck source=tests/lab/proxy/cache.sh
. "${REPO:-/repo}/tests/lab/proxy/cache.sh"

# source_tree VERSION [EXPORT [SED_SCRIPT]]
source_tree() {
  mounted /mnt/a "vers=$1" "${2:-}"
  through_proxy workload_source_tree /mnt/a "${3:-}"
}

# Ganesha does not set a symbolic link's time, as a mount with no proxy shows first.
ganesha_source_tree() {
  /busybox mkdir -p /mnt/direct
  mount.nfs ganesha:/ganesha /mnt/direct -o "vers=$1,proto=tcp,nolock"
  /busybox ln -sf nowhere /mnt/direct/link
  touch --no-dereference --date=@1000 /mnt/direct/link
  unmount /mnt/direct
  expect_number "$(/busybox stat -c %Y /srv/disk/ganesha/link)" -ne 1000
  source_tree "$1" /ganesha '/^l/s/ [0-9]{10} / /'
}

# plain_mount OPTIONS VERSION: with no ports given.
plain_mount() {
  /busybox mkdir -p /mnt/a
  through_proxy mount -t nfs -o "$1" "$ADDRESS:/srv/kernel" /mnt/a
  defer unmount /mnt/a
  expect_transport /mnt/a rdma
  expect_match "$(mount_stats /mnt/a)" "vers=$2,"
  echo "$1" >/mnt/a/plain
  expect_equal "$(</srv/kernel/plain)" "$1"
}

tcp_client() {
  mounted /mnt/a vers=4.2,proto=tcp
  /busybox cp /busybox /mnt/a/over-tcp
  /busybox cmp /busybox /srv/kernel/over-tcp
  /busybox dd if=/mnt/a/over-tcp iflag=direct bs=1M | /busybox cmp /busybox -
  expect_number "$(stats_value tcp.sent_bytes)" -gt "$(/busybox stat -c %s /busybox)"
}

overwrite() {
  local version
  for version in 3 4.0 4.1 4.2; do
    /busybox cp /busybox "/srv/kernel/old-$version"
    mounted "/mnt/$version" "vers=$version"
    /busybox cmp /busybox "/mnt/$version/old-$version"
    /busybox head -c 100001 /bin/bash >/tmp/new
    through_proxy /busybox cp /tmp/new "/mnt/$version/old-$version"
    /busybox cmp /tmp/new "/srv/kernel/old-$version"
  done
}

acls_and_extended_attributes() {
  local value
  mounted /mnt/3 vers=3 /srv/disk/kernel
  mounted /mnt/4 vers=4.2 /srv/disk/kernel
  : >/mnt/3/file
  through_proxy setfacl -m u:alice:rw /mnt/3/file
  expect_match "$(getfacl -p /srv/disk/kernel/file)" user:alice:rw-
  printf -v value '%0800d' 7
  setfattr -n user.long -v "$value" /srv/disk/kernel/file
  expect_equal "$(getfattr --absolute-names --only-values -n user.long /mnt/4/file)" "$value"
}

# server_holds POSIX|DELEG NAME
server_holds() {
  /busybox grep -q "$1 .*:$(/busybox stat -c %i "/srv/kernel/$2") " /proc/locks
}

lock_contention() {
  local identity=/sys/module/nfs/parameters/nfs4_unique_id held
  mounted /mnt/a vers=4.2
  # With another identity and address, the kernel is a second client.
  echo -n second >$identity
  defer eval "printf '\\0' >$identity"
  MOUNT_HOST=$SECOND_ADDRESS mounted /mnt/b vers=4.2
  expect_match "$(on_host nas /busybox sh -c '/busybox cat /proc/fs/nfsd/clients/*/info')" second/

  exec {held}>/mnt/a/contended
  through_proxy flock -n $held
  server_holds POSIX contended
  expect_equal "$(flock -n -E 9 /mnt/b/contended true {held}>&- || echo $?)" 9
  flock /mnt/b/contended /busybox touch /tmp/second-has-it {held}>&- &
  # 73 is flock.
  wait_until 30 /busybox grep -qs '^73 ' "/proc/$!/syscall"
  pause 1
  [[ ! -e /tmp/second-has-it ]]
  exec {held}>&-
  wait $!
  [[ -e /tmp/second-has-it ]]
}

# The server grants none until it has tried its way back to the client.
gets_delegation() {
  echo old >"/srv/kernel/$1"
  : <"/mnt/a/$1"
  server_holds DELEG "$1"
}

# delegation_recall VERSION CALLBACKS_THROUGH_PROXY
delegation_recall() {
  local name=delegated-$1 before start elapsed
  mounted /mnt/a "vers=$1"
  wait_until 30 gets_delegation "$name"
  expect_equal "$(<"/mnt/a/$name")" old
  before=$(stats_value upstream.callback_replies)
  start=$(now_ms)
  echo newer >"/srv/kernel/$name" # This waits until the delegation is back.
  elapsed=$(($(now_ms) - start))
  note "v$1: the recall took $elapsed ms"
  # Unanswered, it would take the whole lease.
  expect_number $elapsed -lt $((LEASE_SECONDS * 1000 / 2))
  expect_equal "$(<"/mnt/a/$name")" newer
  expect_number "$(stats_value upstream.callback_replies)" "$2" "$before"
}

proxy_outage() {
  server_kill
  server_launch
}

upstream_outage() {
  on_host nas rpc.nfsd 0
  wait_until 60 stats_is upstream.connect_failures -gt 0
  nfsd_start
}

# survives OUTAGE: verified I/O on three versions goes on, and locks are still held.
survives() {
  local version moved load_job lock_jobs=()
  for version in 3 4.0 4.2; do mounted "/mnt/$version" "vers=$version,hard"; done
  locks_take /mnt/4.0/held-4.0 /mnt/4.2/held-4.2
  moved=$(stats_value rdma.received_bytes)
  verified_load_start /mnt/{3,4.0,4.2}
  wait_until 120 stats_is rdma.received_bytes -gt $((moved + 4000000))
  "$1"
  through_proxy verified_load_finish
  for version in 4.0 4.2; do server_holds POSIX "held-$version"; done
  locks_use_and_release
  for version in 3 4.0 4.2; do expect_number "$(rdma_counter "/mnt/$version" connects)" -gt 1; done
}

# From another host, because a client's own lock manager would take the proxy's place in rpcbind.
version_3_locks_are_refused() {
  host_start client 4
  /busybox mkdir -p /mnt/a
  on_host client /busybox sh -ec "rpcbind; rpc.statd --no-notify
    mount.nfs $ADDRESS:/srv/kernel /mnt/a -o vers=3,proto=tcp,retry=0"
  defer on_host client /busybox umount /mnt/a
  expect_failure 'No locks available' on_host client flock -n /mnt/a/unlockable true
}

# longest_handles VERSION BYTES
longest_handles() {
  local port=$((3000 + $2))
  on_host nas long-handles $port 2049 $FSID "$2" >"/tmp/handles-$2" &
  disown $!
  wait_until 30 host_listens nas $port
  proxy_start upstream.address=nas:$port
  mounted /mnt/a "vers=$1,nordirplus"
  through_proxy /busybox cp /busybox "/mnt/a/long-$2"
  /busybox cmp /busybox "/srv/kernel/long-$2"
  /busybox dd if="/mnt/a/long-$2" iflag=direct bs=1M | /busybox cmp /busybox -
  /busybox mv "/mnt/a/long-$2" "/mnt/a/renamed-$2"
  expect_match "$(<"/tmp/handles-$2")" "handle of $2 bytes"
}

squash_and_clients() {
  local version
  proxy_start upstream.squash=root "upstream.clients=$ADDRESS"
  echo secret >/srv/kernel/roots
  /busybox chmod 660 /srv/kernel/roots
  for version in 3 4.2; do
    MOUNT_HOST=$SECOND_ADDRESS expect_failure 'denied|refused|not permitted' \
      mount_ours /mnt/refused "vers=$version,proto=tcp" /srv/kernel
    mounted "/mnt/$version" "vers=$version"
    expect_failure 'Permission denied' /busybox cat "/mnt/$version/roots"
    through_proxy /busybox cp /busybox "/mnt/$version/squashed-$version"
    expect_equal "$(/busybox stat -c %u:%g "/srv/kernel/squashed-$version")" 65534:65534
    as_user alice /busybox touch "/mnt/$version/alices-$version"
    expect_equal "$(/busybox stat -c %u "/srv/kernel/alices-$version")" 1001
  done
}

no_reserved_port() {
  proxy_start upstream.reserved_port=no
  expect_failure 'denied|not permitted' mount_ours /mnt/a vers=4.2 /srv/kernel
  expect_number "$(stats_value upstream.replies)" -gt 0
}

a_name_is_looked_up_again() {
  local mounting
  echo '127.0.0.9 moving' >>/etc/hosts
  proxy_start upstream.address=moving
  mount_ours /mnt/a vers=4.2 /srv/kernel &
  mounting=$!
  wait_until 60 stats_is upstream.connect_failures -gt 0
  /busybox sed -i '/ moving$/d; s/ nas$/ nas moving/' /etc/hosts
  wait $mounting
  unmount /mnt/a
}

# The scenario "upstreams" has the rest of this.
a_cached_upstream_beside_an_export() {
  local version
  server_stop
  server_start "server.listen=$ADDRESS $SECOND_ADDRESS" \
    'upstream nas.'{address=nas,"listen=$SECOND_ADDRESS","clients=$SECOND_ADDRESS",read_only=yes,cache_size=16M}
  mounted /mnt/local vers=3 /data
  : >/mnt/local/own
  [[ -e /srv/data/own ]]
  for version in 3 4.2; do
    long_ago random_file "/srv/kernel/cached-$version" 2
    MOUNT_HOST=$SECOND_ADDRESS mounted "/mnt/$version" "vers=$version"
    warm_pass nas "/mnt/$version/cached-$version" "/srv/kernel/cached-$version"
    expect_failure 'Read-only|denied' /busybox touch "/mnt/$version/refused"
  done
}

behind_ganesha() {
  [[ -e /run/lab/host-ganesha.pid ]] || {
    host_start ganesha 3
    ganesha_start ganesha <<<'EXPORT { Export_Id = 1; Path = /srv/disk/ganesha; Pseudo = /ganesha;
      Access_Type = RW; Squash = none; SecType = sys; PrivilegedPort = true; FSAL { Name = VFS; } }'
    proxy_start upstream.address=ganesha
  }
  "$@"
}

audit_has() { wait_until 30 grep -qE "\"version\":$1,.*\"operation\":\"$2\",$3" /out/audit.log; }

refusals_and_changes_are_recorded() {
  local version major
  proxy_start server.audit_log=/out/audit.log
  for version in 3 4.0 4.2; do
    major=${version%.*}
    expect_failure 'denied|No such' mount_ours /mnt/refused "vers=$version" "/srv/none-$version"
    expect_match "$(server_log)" "cannot (mount|reach) /srv/none-${version}[:,]"
    mounted "/mnt/$version" "vers=$version"
    /busybox cp /busybox "/mnt/$version/made-$version"
    /busybox mv "/mnt/$version/"{made,new}"-$version"
    audit_has "$major" create ".*\"made-$version\".*\"ok\""
    audit_has "$major" write '.*"bytes":[0-9]{5,}.*"ok"'
    audit_has "$major" rename ".*\"to_name\":\"new-$version\".*\"ok\""
  done
  expect_equal "$(grep -c unreadable /out/audit.log)" 0
}

scenario() {
  local version
  prepare nas_start
  prepare proxy_start
  check sizes-v3 sizes 3
  check sizes-v4.2 sizes 4.2
  matrix_check tree-v4.2 source_tree 4.2
  for version in 4.0 4.1; do matrix_check "sizes-v$version" sizes $version; done
  for version in 3 4.0 4.1; do matrix_check "tree-v$version" source_tree $version; done
  check plain-mount plain_mount rdma 4.2
  matrix_check plain-mount-v3 plain_mount rdma,vers=3,nolock 3
  check tcp-client tcp_client
  check overwrite
  check acls-and-xattrs acls_and_extended_attributes
  check lock-contention lock_contention
  check v3-locks-refused version_3_locks_are_refused
  check recall-v4.2 delegation_recall 4.2 -gt
  matrix_check recall-v4.0-direct delegation_recall 4.0 -eq
  check restart-proxy survives proxy_outage
  check restart-upstream survives upstream_outage
  matrix_check handles-64 longest_handles 3 64
  check handles-128 longest_handles 4.2 128
  check squash-and-clients squash_and_clients
  matrix_check audit refusals_and_changes_are_recorded
  check no-reserved-port no_reserved_port
  check name-moves a_name_is_looked_up_again
  check cache-beside-export a_cached_upstream_beside_an_export
  matrix_check ganesha-sizes-v4.1 behind_ganesha sizes 4.1 /ganesha /srv/disk/ganesha
  matrix_check ganesha-sizes-v3 behind_ganesha sizes 3 /ganesha /srv/disk/ganesha
  for version in 3 4.1; do
    matrix_check "ganesha-tree-v$version" behind_ganesha ganesha_source_tree $version
  done
  check clean-stop server_stop
}
