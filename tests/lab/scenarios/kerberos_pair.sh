# shellcheck shell=bash disable=SC2034
# What a capture of the cable between two guests shows under each Kerberos flavor, and file locks.
# shellcheck source=tests/lab/kerberos/realm.sh
. "${REPO:-/repo}/tests/lab/kerberos/realm.sh"
needs=(bin/nfs-rdma-proxy)
guests=2
memory_mib=768
in_make_test=no

CAPTURE=/tmp/cable.pcap
FILE_BYTES=262144

make_marked_file() { { /busybox yes "$1" || :; } | /busybox head -c $FILE_BYTES >"$2"; }

write_and_read() {
  mount_ours /mnt/data "vers=$1,sec=$2"
  make_marked_file written-marker /tmp/written
  make_marked_file readable-marker /tmp/readable
  as_user alice /busybox cp /tmp/written "/mnt/data/written-$1-$2"
  as_user alice /busybox cmp /tmp/readable /mnt/data/readable
  unmount /mnt/data
}

capture_is_whole() { (($(/busybox stat -c %s $CAPTURE) > 2 * FILE_BYTES)); }

count_in_capture() { /busybox grep -ac "$1" $CAPTURE || :; }

# capture_shows VERSION FLAVOR -gt|-eq
capture_shows() {
  local capture marker markers=(written-marker readable-marker)
  : >/tmp/tcpdump.log
  tcpdump -Z root -i lab0 -B 16384 -U -w $CAPTURE udp port 4791 2>/tmp/tcpdump.log 3>&- &
  capture=$!
  wait_until 60 /busybox grep -q listening /tmp/tcpdump.log
  on_peer write_and_read "$1" "$2"
  wait_until 60 capture_is_whole
  kill $capture
  wait $capture
  expect_match "$(/busybox tail -n 2 "/srv/data/written-$1-$2")" written-marker
  [[ $1 == 3 ]] || markers+=(alice@lab)
  for marker in "${markers[@]}"; do expect_number "$(count_in_capture "$marker")" "$3" 0; done
}

hold_lock() {
  mount_ours /mnt/data "$1,sec=krb5p"
  as_user alice flock /mnt/data/locked /busybox sh -c \
    'until [ -e /tmp/seen ]; do /busybox sleep 1; done'
  /busybox rm /tmp/seen
  unmount /mnt/data
}

# On version 3, Linux locks with AUTH_SYS whatever the mount's flavor.
a_lock_is_held() {
  install -m 600 -o alice /dev/null /srv/data/locked
  on_peer hold_lock "$1" &
  wait_until 60 stats_is locks.locks -eq 1
  on_peer /busybox touch /tmp/seen
  wait $!
  wait_until 60 stats_is locks.locks -eq 0
}

scenario() {
  local version
  prepare realm_start
  prepare statd_start
  prepare on_peer statd_start
  prepare server_start "${KERBEROS_SETTINGS[@]}"
  prepare make_marked_file readable-marker /srv/data/readable
  prepare on_peer kerberos_client_start
  for version in 3 4.2; do
    check "krb5-shows-the-data-v$version" capture_shows $version krb5 -gt
    check "krb5p-hides-it-v$version" capture_shows $version krb5p -eq
  done
  check lock-v3 a_lock_is_held vers=3,lock
  check lock-v4.2 a_lock_is_held vers=4.2
}
