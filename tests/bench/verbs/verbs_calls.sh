# shellcheck shell=bash disable=SC2034
# The server's verbs calls, wake-ups and instructions for each reply. Leaves /out/table.md.
needs=(bin/nfs-rdma-proxy bench/count-verbs.so bench/null-calls)
count_instructions=yes
memory_mib=2048
check_seconds=900

COUNTS=/tmp/verbs-counts
SERVER_WRAPPER=(env "LD_PRELOAD=$BIN/bench/count-verbs.so" "VERBS_COUNTS=$COUNTS")

# One line: the counts, then how often the server's threads have slept, and their nanoseconds.
snapshot() {
  local counts threads
  counts=$(od -An -v -w64 -tu8 "$COUNTS")
  threads=/proc/$(server_pid)/task
  # shellcheck disable=SC2016 # It is an awk program.
  /busybox awk -v counts="$counts" '
    $1 == "voluntary_ctxt_switches:" { sleeps += $2 }
    FILENAME ~ /schedstat/ { time += $1 }
    END { printf "%s %.0f %.0f\n", counts, sleeps, time }' "$threads"/*/{status,schedstat}
}

# add_row NAME SNAPSHOT_BEFORE SNAPSHOT_AFTER
add_row() {
  local row
  # shellcheck disable=SC2016 # It is an awk program.
  row=$(/busybox awk -v name="$1" '
    NR == 1 { split($0, before); next }
    {
      replies = $1 - before[1]
      if (replies < 50) exit 1
      printf "| %s |", name
      for (i = 2; i < NF; ++i) printf " %.2f |", ($i - before[i]) / replies
      printf " %.0f |\n", ($NF - before[NF]) / replies
    }' <<<"$2"$'\n'"$3")
  echo "$row" >>/out/table.md
  note "$row"
}

# null_calls NAME CONNECTIONS IN_FLIGHT PAUSE_MICROSECONDS [SETTING...]
null_calls() {
  local word before after
  ulimit -n 32768
  with_server server.portmap=off "${@:5}"
  /busybox mkfifo /tmp/to-load /tmp/from-load
  defer /busybox rm /tmp/to-load /tmp/from-load
  "$BIN/bench/null-calls" "$ADDRESS" "$2" "$3" 4000 "$4" </tmp/to-load >/tmp/from-load &
  local load=$! to_load from_load
  exec {to_load}>/tmp/to-load {from_load}</tmp/from-load
  read -r -u "$from_load" word
  expect_equal "$word" ready
  before=$(snapshot)
  echo >&"$to_load"
  read -r -u "$from_load" word
  expect_equal "$word" 'done'
  after=$(snapshot)
  exec {to_load}>&-
  wait "$load"
  add_row "$1" "$before" "$after"
}

# fio_row NAME KIND SIZE DEPTH TOTAL
fio_row() {
  local before after
  before=$(snapshot)
  fio --name=load --filename=/mnt/data/file --size=16m --ioengine=libaio --direct=1 --thread \
    --invalidate=0 --minimal "--rw=$2" "--bs=$3" "--iodepth=$4" "--io_size=$5"
  after=$(snapshot)
  add_row "$1" "$before" "$after"
}

reads_and_writes() {
  /busybox dd if=/dev/zero of=/srv/data/file bs=1M count=16
  with_server server.portmap=off
  mount_ours /mnt/data
  defer unmount /mnt/data
  /busybox dd if=/mnt/data/file of=/dev/null bs=4M iflag=direct
  fio_row '4 KiB READ, 1 in flight' randread 4k 1 4m
  fio_row '4 KiB READ, 16 in flight' randread 4k 16 8m
  fio_row '4 KiB WRITE, 1 in flight' randwrite 4k 1 4m
  fio_row '4 KiB WRITE, 16 in flight' randwrite 4k 16 8m
  fio_row '1 MiB READ, 4 in flight' read 1m 4 64m
  fio_row '1 MiB WRITE, 4 in flight' write 1m 4 64m
}

start_table() {
  echo '| For each reply | Inline | Send posts | Receive posts | Polls | Completions | Armings | Events | Wake-ups | Instructions |'
  echo '|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|'
} >/out/table.md

scenario() {
  prepare start_table
  check null-1 null_calls 'NULL, 200 µs apart' 1 1 200
  check busy-poll null_calls 'The same, with busy_poll = 1ms' 1 1 200 rdma.busy_poll=1ms
  check null-10 null_calls 'NULL, 10 connections, 8 in flight' 10 8 0
  check null-1000 null_calls 'NULL, 1,000 connections, 8 in flight' 1000 8 0
  check reads_and_writes
}
