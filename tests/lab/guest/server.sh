# shellcheck shell=bash disable=SC2034 # Scenarios read STATS.
# Our server. Its state is in files, so any check can act on a server that another started.
# Set SERVER_NAME to run more than one in a guest.

SERVER_NAME=server
# Put in front of the server's command, for example (prlimit --memlock=8388608).
SERVER_WRAPPER=()

server_conf_file() { echo "/run/lab/$SERVER_NAME.conf"; }
server_log_file() { echo "/out/$ROLE-$SERVER_NAME.log"; }
server_pid() { echo "$(<"/run/lab/$SERVER_NAME.pid")"; }

# What the server has logged since it was last started.
server_log() { /busybox tail -c "+$(<"/run/lab/$SERVER_NAME.log-start")" "/out/$ROLE-$SERVER_NAME.log"; }

# server_configure [SECTION.KEY=VALUE...]: writes a conf that serves /srv/data as /data to the lab's
# network, with these changes. "export" means "export /data"; an empty value drops the key; any
# upstream key replaces the export.
server_configure() {
  local settings=("server.listen=$ADDRESS" server.rdma=required "server.state_dir=/var/lib/$SERVER_NAME")
  if [[ " $*" == *' upstream.'* ]]; then
    settings+=("upstream.clients=$NETWORK" upstream.squash=none)
  else
    settings+=(export.path=/srv/data "export.clients=$NETWORK" export.squash=none)
  fi
  local setting name section
  local -A values=() sections=()
  for setting in "${settings[@]}" "$@"; do
    name=${setting%%=*}
    values[${name/#export./export /data.}]=${setting#*=}
  done
  for name in "${!values[@]}"; do
    [[ -z ${values[$name]} ]] || sections[${name%.*}]+="${name##*.} = ${values[$name]}"$'\n'
  done
  for section in "${!sections[@]}"; do
    printf '[%s]\n%s\n' "$section" "${sections[$section]}"
  done >"/run/lab/$SERVER_NAME.conf"
}

server_has_ended() { [[ -s /run/lab/$SERVER_NAME.status ]]; }

server_is_ready() {
  if server_has_ended; then fail "the server ended with status $(<"/run/lab/$SERVER_NAME.status")"; fi
  [[ $(server_log) =~ (^|[^a-z])ready ]]
}

# Starts the server on the conf file as it is, and waits until it listens.
server_launch() {
  local files=/run/lab/$SERVER_NAME log=/out/$ROLE-$SERVER_NAME.log
  [[ ! -e $files.pid ]] || server_has_ended || fail "$SERVER_NAME is already running"
  : >"$files.status"
  : >>"$log"
  echo $(($(/busybox stat -c %s "$log") + 1)) >"$files.log-start"
  (
    trap - ERR EXIT
    set +e
    "${SERVER_WRAPPER[@]}" nfs-rdma-proxy serve --config "$files.conf" 3>&- &
    echo $! >"$files.pid"
    wait $!
    echo $? >"$files.status"
  ) >>"$log" 2>&1 &
  disown $!
  wait_until 60 server_is_ready
}

# server_start [SECTION.KEY=VALUE...]
server_start() {
  server_configure "$@"
  server_launch
}

# SIGTERM; the server must exit with 0.
server_stop() {
  kill -TERM "$(server_pid)"
  wait_until 60 server_has_ended
  expect_equal "$(<"/run/lab/$SERVER_NAME.status")" 0
}

# with_server [SECTION.KEY=VALUE...]: a server for the rest of this check.
with_server() {
  server_start "$@"
  defer server_stop
}

server_kill() {
  kill -KILL "$(server_pid)"
  wait_until 60 server_has_ended
}

# server_memory_kib VmPin|VmRSS|...
server_memory_kib() {
  expect_match "$(<"/proc/$(server_pid)/status")" "$1:[[:space:]]*([0-9]+) kB"
  echo "${BASH_REMATCH[1]}"
}

# One `stats --json`, as lines of "pool.registered_bytes 1048576" or "listeners.0.state bound".
server_stats() {
  nfs-rdma-proxy stats --json --config "/run/lab/$SERVER_NAME.conf" |
    /busybox awk -f /repo/tests/lab/guest/flatten_json.awk
}

# Fills the associative array STATS from one `stats --json`.
stats_load() {
  local lines name value
  lines=$(server_stats)
  declare -gA STATS=()
  while read -r name value; do STATS[$name]=$value; done <<<"$lines"
}

# stats_value pool.registered_bytes
stats_value() {
  stats_load
  [[ ${STATS[$1]+set} ]] || fail "stats has no $1, only: ${!STATS[*]}"
  echo "${STATS[$1]}"
}

# stats_is NAME -le BOUND: a condition, for wait_until.
stats_is() {
  local value
  value=$(stats_value "$1") || exit
  test "$value" "$2" "$3"
}
