# shellcheck shell=bash
# What checks of the read cache share.

# long_ago COMMAND...: the cache keeps a file at its first read only if it is a minute old.
long_ago() {
  /busybox date -s "@$((EPOCHSECONDS - 120))" >/dev/null
  "$@"
  /busybox date -s "@$((EPOCHSECONDS + 121))" >/dev/null
}

# random_file PATH MEBIBYTES
random_file() { /busybox dd if=/dev/urandom of="$1" bs=1M count="$2" 2>/dev/null; }

# reads_as FILE ORIGINAL: past the client's own cache.
reads_as() { /busybox dd if="$1" iflag=direct bs=1M 2>/dev/null | /busybox cmp "$2" -; }

# sent_by HOST: all the bytes that have left it, whatever the proxy says.
sent_by() { echo "$(<"/sys/class/net/to-$1/statistics/rx_bytes")"; }

# warm_pass HOST FILE ORIGINAL: it fetches under 1%, and a change on the upstream shows at once.
warm_pass() {
  local size before fetched
  size=$(/busybox stat -c %s "$3")
  reads_as "$2" "$3"
  before=$(sent_by "$1")
  reads_as "$2" "$3"
  fetched=$(($(sent_by "$1") - before))
  note "a warm pass over $size bytes fetched $fetched from $1"
  expect_number $fetched -lt $((size / 100))
  echo changed | /busybox dd of="$3" bs=1 seek=70000 conv=notrunc 2>/dev/null
  reads_as "$2" "$3"
}
