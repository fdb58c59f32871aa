# shellcheck shell=bash disable=SC2034
# Brings about each failure for which the troubleshooting page quotes a message, and fails if that
# message is not the one printed. The server is in the main guest, and the client is the peer.
# shellcheck source=tests/lab/kerberos/realm.sh
. "${REPO:-/repo}/tests/lab/kerberos/realm.sh"
needs=(bin/nfs-rdma-proxy lab/imitate-card.so lab/crowd)
guests=2
disks=(64M)
check_seconds=400
in_make_test=no

PAGE=/repo/docs/guide/troubleshooting.md
ELSEWHERE=198.51.100.0/24
OPEN_EXPORT=('export /open.path=/srv/kernel' "export /open.clients=$NETWORK")

# The page's rows that have a message, each as the message, a tab and the cause. The message is the
# row's first cell, or the heading above it.
quoted_rows() {
  # shellcheck disable=SC2016 # The page's own backquotes.
  /busybox awk -F' [|] ' '
    /^#/ { heading = /^#+ `.*`$/ ? substr($0, index($0, "`")) : "" }
    /^[|] (Cause|Message) / || !/^[|] / { next }
    heading { print heading "\t" substr($1, 3); next }
    $1 ~ /^[|] `[^`]*`$/ { print substr($1, 3) "\t" $2 }' "$PAGE" | /busybox tr -d '`'
}

# message_for CAUSE: the message of the one row whose cause has these words.
message_for() {
  local row
  row=$(quoted_rows | /busybox grep -F "$1") || fail "the page has no row with '$1'"
  [[ $row != *$'\n'* ]] || fail "the page has several rows with '$1'"
  echo "$row" >>/tmp/rows-tried
  echo "${row%%$'\t'*}"
}

# prints CAUSE COMMAND...: it must fail, with the page's message for that cause.
prints() {
  local message output
  message=$(message_for "$1")
  if output=$("${@:2}" 2>&1); then fail "'${*:2}' succeeded: $output"; fi
  # The harness adds the failed command's text.
  output=$(/busybox grep -v ': status [0-9]* from: ' <<<"$output") || true
  echo "$output"
  [[ $output == *"$message"* ]] || fail "the page says '$message'"
}

# mount_prints CAUSE OPTIONS [EXPORT]
mount_prints() {
  defer on_peer eval '! /busybox grep -q " /mnt " /proc/mounts || umount /mnt'
  prints "$1" on_peer mount -o "$2" "main:${3:-/data}" /mnt
}

# logs CAUSE: the server must log the page's message for that cause.
logs() {
  local message
  message=$(message_for "$1")
  wait_until 60 has_logged "$message"
}

has_logged() { [[ $(server_log) == *"$1"* ]]; }

# serving SECTION.KEY=VALUE... -- COMMAND...
serving() {
  local settings=()
  while [[ $1 != -- ]]; do settings+=("$1") && shift; done
  with_server server.grace=0s "${settings[@]}"
  "${@:2}"
}

# mounted OPTIONS: on the peer, for the rest of this check.
mounted() {
  on_peer mount -o "$1" main:/data /mnt
  defer on_peer umount -f /mnt
}

reload() {
  server_configure server.grace=0s "$@"
  nfs-rdma-proxy reload --config "$(server_conf_file)"
}

# with_proxy UPSTREAM_CLIENTS: in front of a second server, on loopback.
with_proxy() {
  SERVER_NAME=upstream server_start server.listen=127.0.0.1 server.rdma=off server.portmap=off \
    server.{tcp,mount,nlm}_port=3049 "export.clients=$1"
  defer eval 'SERVER_NAME=upstream server_stop'
  with_server upstream.address=127.0.0.1:3049 upstream.mount_port=3049
}

dropped_packets() {
  with_server
  cut_link
  defer mend_link
  mount_prints 'Packets are dropped' rdma,vers=4.2,retry=0
}

upstream_refuses() {
  with_proxy "$ELSEWHERE"
  mount_prints 'the upstream does not export' rdma
}

mount_hangs() {
  local status=0
  on_peer timeout 20 mount -o rdma,retry=0 main:/data /mnt || status=$?
  expect_equal $status 124
}

client_has_no_device() {
  with_server
  on_peer remove_rdma_device
  mount_prints 'The client has no RDMA device' rdma
}

check_mount_messages() {
  local secure=(export.secure=yes) missing=(export.path=/srv/missing "${OPEN_EXPORT[@]}")
  local not_listed=("export.clients=$ELSEWHERE")
  local listed_elsewhere=("${not_listed[@]}" "${OPEN_EXPORT[@]}")
  check no_server mount_prints 'The server is not running' rdma
  check no_rdma serving server.rdma=off -- mount_prints 'offers only TCP' rdma,retry=0
  check no_portmapper serving server.portmap=off -- mount_prints 'has no portmapper' rdma,vers=3,retry=0
  check not_listed-rdma serving "${not_listed[@]}" -- mount_prints 'no clients list at all' rdma,retry=0
  check not_listed-4-rdma serving "${not_listed[@]}" -- mount_prints 'no clients list at all' rdma,vers=4.2,retry=0
  check not_listed-4-tcp serving "${not_listed[@]}" -- mount_prints 'does not include this client' proto=tcp,vers=4.2
  check not_listed-tcp serving "${not_listed[@]}" -- mount_prints 'does not include this client' proto=tcp
  check not_listed-3 serving "${not_listed[@]}" -- mount_prints 'does not include this client' rdma,vers=3
  check listed_elsewhere serving "${listed_elsewhere[@]}" -- mount_prints 'does not include this client' rdma
  check listed_elsewhere-4 serving "${listed_elsewhere[@]}" -- mount_prints 'NFSv4 hides it' rdma,vers=4.2
  check wrong_name serving -- mount_prints 'a name that no export has' rdma /srv/data
  check wrong_name-4 serving -- mount_prints 'the name is wrong' rdma,vers=4.2 /srv/data
  check high_port serving "${secure[@]}" -- mount_prints 'a port above 1023' proto=tcp,noresvport
  check missing_directory serving "${missing[@]}" -- mount_prints 'The mount has vers=3' rdma,vers=3
  check missing_directory-4 serving "${missing[@]}" -- mount_hangs
  check upstream_is_down serving upstream.address=127.0.0.1:3049 -- mount_hangs
  check version_4.0 serving -- mount_prints 'for NFSv4.0' rdma,vers=4.0
  check udp serving -- mount_prints 'NFS over UDP' vers=3,udp
  check upstream_refuses
}

no_ticket() {
  mounted rdma,sec=krb5p
  prints 'the user has no ticket' on_peer as_user bob ls /mnt
}

check_kerberos_messages() {
  local kerberos=("${KERBEROS_SETTINGS[@]}")
  prepare realm_start
  check no_gssd serving "${kerberos[@]}" -- mount_prints 'Kerberos and no vers=' rdma,sec=krb5p
  check no_gssd-3 serving "${kerberos[@]}" -- mount_prints 'Kerberos and vers=3' rdma,vers=3,sec=krb5p
  prepare on_peer kerberos_client_start
  check wrong_flavor serving "${kerberos[@]}" -- mount_prints 'and the mount has sec=sys' rdma,sec=sys
  check wrong_flavor-4 serving "${kerberos[@]}" -- mount_prints 'vers=4.2,sec=sys' rdma,vers=4.2,sec=sys
  check no_key serving "${kerberos[@]}" server.keytab=/out/main.keytab -- \
    mount_prints 'has no Kerberos key' rdma,sec=krb5p
  check no_ticket serving "${kerberos[@]}" -- no_ticket
}

root_is_squashed() {
  /busybox mkdir -m 755 /srv/data/roots
  mounted rdma
  prints 'Root is squashed' on_peer touch /mnt/roots/file
}

too_many_groups() {
  local groups
  groups=$(/busybox seq -s, 4001 4020)
  install -m 640 -g 4020 /dev/null /srv/data/twentieth
  mounted rdma
  prints 'more than 16 groups' on_peer setpriv --reuid alice --regid alice --groups "$groups" cat /mnt/twentieth
}

client_was_removed() {
  mounted rdma
  reload "export.clients=$ELSEWHERE" "${OPEN_EXPORT[@]}"
  prints 'taken out of clients' on_peer mkdir /mnt/folder
}

nested_mount() {
  /busybox mkdir /srv/data/nested
  /busybox mount -t tmpfs nested /srv/data/nested
  defer /busybox umount -l /srv/data/nested
  with_server
  mounted rdma
  prints 'another file system is mounted' on_peer touch /mnt/nested/file
}

read_only_rule() {
  mounted rdma
  prints 'rule is read-only' on_peer mkdir /mnt/folder
}

state_is_lost() {
  mounted rdma
  server_stop
  /busybox rm -r /var/lib/server
  server_launch
  prints 'state_dir was lost' on_peer mkdir /mnt/folder
}

directory_is_replaced() {
  mounted rdma
  reload export.path=/srv/kernel
  prints 'leads to another directory' on_peer mkdir /mnt/folder
}

# lock_is_refused CAUSE
lock_is_refused() {
  mounted rdma,vers=3
  prints "$1" on_peer flock /mnt/lock true
}

lock_through_a_proxy() {
  with_proxy 127.0.0.1
  lock_is_refused 'NFSv3, through a proxy'
}

write_after_a_restart() {
  exec 9>/mnt/locked
  flock 9
  : >/out/lock-taken
  await_file /out/server-restarted
  echo late | dd conv=fsync status=none >&9
}

lock_is_lost() {
  mounted rdma
  prints 'lost its lock' on_peer write_after_a_restart &
  local writer=$!
  wait_until 60 test -e /out/lock-taken
  server_stop
  /busybox rm /var/lib/server/v4-clients
  server_launch
  : >/out/server-restarted
  wait "$writer"
}

setfacl_on_version_4() {
  : >/srv/data/plain
  mounted rdma
  prints 'You ran setfacl' on_peer setfacl -m u:alice:r /mnt/plain
}

too_many_opens() {
  SERVER_WRAPPER=(prlimit --nofile=1024)
  with_server server.grace=0s
  mounted rdma
  prints 'too many files open' on_peer eval 'tee /mnt/open-{1..60} </dev/null'
}

check_program_messages() {
  check root_is_squashed serving export.squash=root -- root_is_squashed
  check too_many_groups serving -- too_many_groups
  check client_was_removed serving -- client_was_removed
  check nested_mount
  check read_only_rule serving export.read_only=yes -- read_only_rule
  check state_is_lost serving -- state_is_lost
  check directory_is_replaced serving -- directory_is_replaced
  check server_has_no_statd serving -- lock_is_refused 'is not running on the server'
  check lock_through_a_proxy
  check lock_is_lost serving -- lock_is_lost
  check setfacl_on_version_4 serving -- setfacl_on_version_4
  check too_many_opens
}

# start_prints CAUSE [WRAPPER...]
start_prints() {
  SERVER_NAME=second
  server_configure
  prints "$1" timeout $((30 * LAB_TIME_SCALE)) "${@:2}" nfs-rdma-proxy serve --config "$(server_conf_file)"
}

port_is_taken() { (start_prints 'Another NFS server has the port'); }

frozen_export() {
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda /srv/disk
  with_server export.path=/srv/disk
  mounted rdma,vers=3
  fsfreeze -f /srv/disk
  on_peer mkdir /mnt/folder &
  defer wait $!
  defer fsfreeze -u /srv/disk
  logs 'file system is frozen'
}

# imitate HABITS: for the server that this check starts. See tests/lab/imitate-card.
imitate() { SERVER_WRAPPER=(env "LD_PRELOAD=$BIN/lab/imitate-card.so" "IMITATE=$1"); }

queues_fill_the_lock_limit() {
  imitate locks-queues
  SERVER_WRAPPER+=(setpriv --bounding-set -ipc_lock prlimit --memlock=8388608)
  with_server
  expect_failure rdma_connect crowd hold "$ADDRESS" 30 0 1
  logs 'limit on locked memory has no room'
}

card_lacks_invalidation() {
  imitate no-invalidate
  with_server
  mounted rdma,vers=3
  /busybox cp /busybox /srv/data/sample
  on_peer /busybox cmp /busybox /mnt/sample
  logs 'driver lacks that feature'
}

check_log_messages() {
  check port_is_taken serving -- port_is_taken
  check no_capabilities start_prints "root's capabilities" setpriv --bounding-set -setuid
  check loopback_only serving server.listen=127.0.0.1 server.rdma=auto -- logs 'listen is a loopback address'
  check waiting_export serving export.path=/srv/missing "${OPEN_EXPORT[@]}" -- logs "An export's directory is missing"
  check frozen_export
  check queues_fill_the_lock_limit
  check card_lacks_invalidation
}

every_quoted_row_was_tried() {
  expect_equal "$(/busybox sort -u /tmp/rows-tried)" "$(quoted_rows | /busybox sort -u)"
}

scenario() {
  check client_has_no_statd serving -- mount_prints 'cannot start statd' rdma,vers=3
  # On a real client, mount.nfs has systemd start it.
  prepare on_peer statd_start
  check_mount_messages
  check_program_messages
  check_log_messages
  check_kerberos_messages
  check dropped_packets
  check client_has_no_device
  check every_quoted_row_was_tried
}
