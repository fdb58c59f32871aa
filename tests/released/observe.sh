# shellcheck shell=bash
# What users and clients see of a server, as lines of text. record.sh keeps the release's, and the
# scenario `released` compares today's with them.

RELEASED=/repo/tests/released
STATE=/var/lib/server
FILES=(top folder/deep)

to_hex() { /busybox od -An -v -tx1 | /busybox tr -d ' \n'; }

# xdr_opaque HEX
xdr_opaque() { printf '%08x%s%.*s' $((${#1} / 2)) "$1" $((-${#1} & 7)) 000000; }
xdr_string() { xdr_opaque "$(printf %s "$1" | to_hex)"; }

# rpc_call PORT PROGRAM PROCEDURE ARGUMENTS: version 3, as root. The arguments are in hex, and so
# are the results that it prints, from after their status, which must be 0.
rpc_call() {
  local call connection mark reply
  printf -v call '%08x' 1 0 2 "$2" 3 "$3" 1 20 0 0 0 0 0 0 0
  call+=$4
  exec {connection}<>"/dev/tcp/$ADDRESS/$1"
  printf '%08x%s' $((0x80000000 + ${#call} / 2)) "$call" | /busybox xxd -r -p >&$connection
  mark=$(/busybox dd bs=1 count=4 status=none <&$connection | to_hex)
  reply=$(/busybox dd bs=1 count=$((0x$mark - 0x80000000)) status=none <&$connection | to_hex)
  exec {connection}>&-
  expect_match "${reply:8:48}" '^000000010{40}$'
  echo "${reply:56}"
}

handle_in() { echo "${1:8:2 * 0x${1:0:8}}"; }

# The handles that MOUNT and LOOKUP give.
observe_handles() {
  local root handle path name results
  results=$(rpc_call 20048 100005 1 "$(xdr_string /data)")
  root=$(handle_in "$results")
  echo "/ $root"
  for path in "${FILES[@]}"; do
    handle=$root
    for name in ${path//\// }; do
      results=$(rpc_call 2049 100003 3 "$(xdr_opaque "$handle")$(xdr_string "$name")")
      handle=$(handle_in "$results")
    done
    echo "$path $handle"
  done
}

# Each field of a JSON document, with its type. Advice comes and goes.
json_names() {
  jq --raw-output 'paths as $path | select($path[0] != "advice" or ($path | length) == 1)
    | "\($path | map(strings // "N") | join(".")) \(getpath($path) | type)"'
}

# What each conf file means. Of what depends on the machine, only the name.
observe_settings() {
  local conf
  for conf in "$RELEASED"/conf/*.conf; do
    nfs-rdma-proxy check --json --config "$conf" | /busybox awk -f /repo/tests/lab/guest/flatten_json.awk |
      /busybox sed -E "s/^(budget[^ ]*) .*/\1/; s/^/${conf##*/} /
        /^(exports|proxy|every-upstream-key).conf (server.workers|pool.max_size) /s/ [^ ]*\$//"
  done
}

observe_options() {
  local command
  for command in serve check stats reload doctor; do
    nfs-rdma-proxy $command --help | /busybox grep -oE -- '(^ +|,)--?[a-zA-Z]+' | /busybox sed -E "s/^[ ,]+/$command /"
  done
}

# observe_names EXPORT SETTING...: of the statistics and the metrics, with a client at work.
observe_names() {
  with_server server.metrics=20050 server.portmap=off "${@:2}"
  mount_ours /mnt/data '' "$1"
  defer unmount /mnt/data
  echo hello >/mnt/data/file
  {
    nfs-rdma-proxy stats --json --config "$(server_conf_file)" | json_names
    /busybox wget -q -O - http://127.0.0.1:20050/metrics |
      /busybox sed -E '/^# HELP/d; s/^# //; t; s/="[^"]*"//g; s/ [^ ]*$//'
  } | /busybox sort -u
}

observe_names_of_exports() { observe_names /data; }

observe_names_of_proxy() {
  kernel_server_start >&2
  defer kernel_server_stop
  observe_names /srv/kernel "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT"
}

# The record of a client that holds a lock.
observe_lock_record() {
  with_server
  rpc.statd 3>&-
  defer stop_daemon rpc.statd
  mount_ours /mnt/data lock
  defer unmount /mnt/data
  flock /mnt/data/lock /busybox cat $STATE/lock-clients
}
