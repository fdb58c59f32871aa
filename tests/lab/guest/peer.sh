# shellcheck shell=bash
# The second guest. Commands and their results travel as files in /out/requests, announced through
# the host, so they work while the network is down.

new_request() { echo "$BASHPID-${EPOCHREALTIME/./}"; }

await_file() { until [[ -e $1 ]]; do pause 0.1; done; }

peer_boot() {
  /busybox rm -f /out/requests/peer-ready
  tell_host peer-on
  await_file /out/requests/peer-ready
}

peer_cut_power() {
  local request
  request=$(new_request)
  tell_host peer-off "$request"
  await_file "/out/requests/$request.done"
}

# on_peer COMMAND...: a program, or a function of the harness or the scenario. Gives its output and
# status when it ends. Variables do not travel; `on_peer eval '...'` takes shell text.
on_peer() {
  local request files
  request=$(new_request)
  files=/out/requests/$request
  echo "${*@Q}" >"$files.sh"
  tell_host peer-run "$request"
  until [[ -s $files.done ]]; do pause 0.1; done
  if [[ -s $files.out ]]; then /busybox cat "$files.out"; fi
  if [[ -s $files.err ]]; then /busybox cat "$files.err" >&2; fi
  return "$(<"$files.done")"
}

serve_request() {
  local files=/out/requests/$1
  (strictly eval "$(<"$files.sh")") >"$files.out" 2>"$files.err" </dev/null
  echo $? >"$files.done"
}

serve_main() {
  local request
  : >/out/requests/peer-ready
  while read -r -u 3 request; do
    serve_request "$request" &
  done
}
