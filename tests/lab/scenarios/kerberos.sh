# shellcheck shell=bash disable=SC2034
# Kerberos on a directory export, with the kernel's client. The whole matrix adds the size sweep and
# fio for each flavor, renewal, a new key and a small pool.
# shellcheck source=tests/lab/scenarios/pressure.sh
. "${REPO:-/repo}/tests/lab/scenarios/pressure.sh"
# shellcheck source=tests/lab/kerberos/realm.sh
. "${REPO:-/repo}/tests/lab/kerberos/realm.sh"
needs=(bin/nfs-rdma-proxy lab/file-sizes lab/gss-probe)
check_seconds=400

DENIED='Permission denied|not permitted|access denied'

serve() { server_start "${KERBEROS_SETTINGS[@]}" server.grace=0s server.audit_log=/tmp/audit.log "$@"; }

restart_with() {
  server_stop
  serve "$@"
}

# carries_data VERSION FLAVOR [OPTIONS]: an odd size, in chunks both ways.
carries_data() {
  local name=$1-$2-$BASHPID
  mounted_with "$@"
  /busybox head -c 200003 /busybox >/tmp/sample
  as_user alice /busybox cp /tmp/sample "/mnt/data/$name"
  /busybox cmp /tmp/sample "/srv/data/$name"
  /busybox cp /tmp/sample "/srv/data/$name.back"
  as_user alice /busybox cmp /tmp/sample "/mnt/data/$name.back"
  expect_equal "$(/busybox stat -c %u:%g "/srv/data/$name")" 1001:1001
  wait_until 30 grep -qE "\"uid\":1001,\"principal\":\"alice@.*\"name\":\"$name\"" /tmp/audit.log
}

users_are_kept_apart() {
  local user other
  log_in bob
  mounted_with "$1" krb5i
  for user in alice bob; do
    as_user $user /busybox sh -c "umask 77; echo $user >/mnt/data/$user-$1"
    expect_equal "$(as_user $user /busybox stat -c %U:%G "/mnt/data/$user-$1")" $user:$user
  done
  for user in alice:bob bob:alice; do
    other=${user#*:} user=${user%:*}
    expect_equal "$(as_user "$user" /busybox cat "/mnt/data/$user-$1")" "$user"
    expect_failure "$DENIED" as_user "$user" /busybox cat "/mnt/data/$other-$1"
    expect_failure "$DENIED" /busybox cat "/mnt/data/$user-$1"
  done
  : >"/mnt/data/root-$1"
  expect_equal "$(/busybox stat -c %u "/srv/data/root-$1")" 65534
}

# On a client, root can take any uid. Without that user's ticket it gains nothing.
a_uid_is_not_enough() {
  install -m 600 -o bob /dev/null /srv/data/bobs
  /busybox rm -f /tmp/krb5cc_1002
  mounted_with "$1" krb5
  expect_failure "$DENIED" as_user bob /busybox cat /mnt/data/bobs
  unmount /mnt/data
  log_in bob carol
  mount_ours /mnt/data "vers=$1,sec=krb5"
  expect_failure "$DENIED" as_user bob /busybox cat /mnt/data/bobs
  as_user bob /busybox touch "/mnt/data/carols-$1"
  expect_equal "$(/busybox stat -c %u "/srv/data/carols-$1")" 65534
}

sys_is_refused() {
  expect_failure "$DENIED" mount_ours /mnt/data vers=3,sec=sys
  expect_failure "$DENIED" mount_ours /mnt/data vers=4.2,sec=sys
}

a_mount_finds_its_flavor() {
  mount_ours /mnt/data "vers=$1"
  defer unmount /mnt/data
  expect_match "$(mount_stats /mnt/data)" sec=krb5p,
}

groups_are_the_servers() {
  /busybox sed -i 's/^bob:x:1002:$/&alice/' /etc/group
  restart_with
  mounted_with 4.2 krb5
  as_user alice /busybox touch /mnt/data/given
  as_user alice /busybox chgrp bob /mnt/data/given
  expect_equal "$(/busybox stat -c %u:%g /srv/data/given)" 1001:1002
  expect_equal "$(as_user alice /busybox stat -c %u:%g /mnt/data/given)" 1001:1002
}

tampering_is_refused() {
  stats_load
  local replays=${STATS[kerberos.replays]} damaged=${STATS[kerberos.bad_checksums]}
  as_user alice gss-probe "$ADDRESS" nfs/main@LAB
  stats_load
  expect_equal "${STATS[kerberos.replays]}" $((replays + 3))
  expect_equal "${STATS[kerberos.bad_checksums]}" $((damaged + 5))
}

an_open_file_outlasts_a_restart() {
  mounted_with 4.2 krb5p
  /busybox mkfifo -m 666 /tmp/restarted
  as_user alice /busybox sh -ec 'exec >/mnt/data/open; echo before; /busybox cat /tmp/restarted
    /busybox sync /mnt/data/open' &
  local writer=$!
  wait_until 60 test -e /srv/data/open
  restart_with server.grace=45s
  echo after >/tmp/restarted
  wait $writer
  expect_equal "$(</srv/data/open)" $'before\nafter'
  stats_is kerberos.stale_calls -gt 0
}

# Its session is protected, so the client must bind each further connection.
a_second_connection_is_bound() {
  carries_data 4.2 krb5p proto=tcp,nconnect=2
  expect_match "$(mount_stats /mnt/data)" 'BIND_CONN_TO_SESSION: [1-9]'
}

the_doctor_is_content() {
  local report topic
  report=$(nfs-rdma-proxy doctor --config "$(server_conf_file)")
  for topic in keytab 'service name' clock 'id mapping'; do expect_match "$report" "ok +$topic "; done
  expect_match "$report" "from the KDC's.*sec=krb5p main:/data"
}

# sizes_and_fio VERSION FLAVOR
sizes_and_fio() {
  local copied
  mounted_with "$@"
  /busybox rm -f /srv/data/load.*
  as_user alice file-sizes /mnt/data /srv/data
  copied=$(stats_value rdma.copied_payload_bytes)
  verified_load /mnt/data --size=4m
  expect_number "$(rdma_counter /mnt/data read_chunks)" -gt 0
  expect_number "$(rdma_counter /mnt/data bad_replies)" -eq 0
  expect_number "$(rdma_counter /mnt/data connects)" -eq 1
  expect_equal "$(stats_value rdma.copied_payload_bytes)" "$copied"
}

renew_until_told() {
  until [[ -e /tmp/renewed-enough ]]; do
    log_in alice alice -l 20s
    pause 4
  done
  /busybox rm /tmp/renewed-enough
}

more_data_moves() {
  local chunks
  chunks=$(stats_value rdma.read_chunks)
  wait_until 120 stats_is rdma.read_chunks -gt $((chunks + 4))
}

# io_goes_on VERSION FLAVOR: across two ends of a ticket, a new key, a kill and a stop.
io_goes_on() {
  local load renewer contexts
  log_in alice alice -l 20s
  defer log_in alice
  renew_until_told &
  renewer=$!
  mounted_with "$@"
  load_until_told --size=2m --rate=512k --iodepth=4 &
  load=$!
  more_data_moves
  contexts=$(stats_value kerberos.created_contexts)
  kadmin.local ktadd -k "$SERVER_KEYTAB" nfs/main
  wait_until 120 stats_is kerberos.created_contexts -ge $((contexts + 2))
  server_kill
  serve server.grace=45s
  more_data_moves
  restart_with server.grace=45s
  more_data_moves
  : >/tmp/enough
  wait $load
  : >/tmp/renewed-enough
  wait $renewer
}

# With no pause, so that calls are under way whenever a ticket ends.
reads_outlast_tickets() {
  local renewer
  /busybox dd if=/dev/zero of=/srv/data/busy bs=1M count=8
  log_in alice alice -l 20s
  defer log_in alice
  renew_until_told &
  renewer=$!
  mounted_with 4.2 krb5p
  fio --name=busy --filename=/mnt/data/busy --ioengine=libaio --direct=1 --rw=read --bs=1m \
    --iodepth=4 --time_based --runtime=45 --thread --eta=never
  : >/tmp/renewed-enough
  wait $renewer
}

under_pressure() {
  /busybox rm -f /srv/data/load.*
  restart_with pool.max_size=8M server.workers=2
  load_passes_through_8_mib /data "sec=$1"
}

scenario() {
  local version flavor
  prepare realm_start
  prepare kerberos_client_start
  prepare serve
  check krb5-v3 carries_data 3 krb5
  check krb5p-v3 carries_data 3 krb5p
  check users-v4.2 users_are_kept_apart 4.2
  check sys_is_refused
  check tampering_is_refused
  check an_open_file_outlasts_a_restart
  matrix_check users-v3 users_are_kept_apart 3
  matrix_check the_doctor_is_content
  matrix_check a_second_connection_is_bound
  for version in 3 4.2; do
    matrix_check "uid-v$version" a_uid_is_not_enough $version
    matrix_check "found-v$version" a_mount_finds_its_flavor $version
    matrix_check "tcp-v$version" carries_data $version krb5p proto=tcp
    for flavor in krb5 krb5i krb5p; do
      matrix_check "sizes-$flavor-v$version" sizes_and_fio $version $flavor
    done
  done
  matrix_check groups_are_the_servers
  matrix_check reads_outlast_tickets
  matrix_check renewal-v3 io_goes_on 3 krb5i
  matrix_check renewal-v4.2 io_goes_on 4.2 krb5p
  for flavor in krb5i krb5p; do matrix_check "pressure-$flavor" under_pressure $flavor; done
}
