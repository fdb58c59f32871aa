# shellcheck shell=bash disable=SC2154 # The scenario's settings are in lower case.
# Running checks: each in a subshell that stops at the first error, under a time limit.

# Once set, the state of the guest is unknown, and the remaining checks fail without running.
abandoned_after=''

tell_host() { echo "$*" >&3; }

# note TEXT: shown on the host even when the check passes.
note() {
  local line
  while IFS= read -r line; do tell_host note "$line"; done <<<"$*"
}

# pause SECONDS: sleep, without starting a process.
pause() { read -r -t "$1" -u "$NEVER_READY" || true; }

strictly() {
  set -Eeuo pipefail
  shopt -s inherit_errexit
  trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
  "$@"
}

# defer COMMAND...: runs when the current check ends, however it ends; the last deferred first.
defer() { deferred=("${*@Q}" "${deferred[@]}"); }

run_deferred() {
  local status=$? command
  for command in "${deferred[@]}"; do eval "$command" || status=1; done
  exit "$status"
}

describe_hang() {
  local process
  for process in /proc/[0-9]*; do
    [[ -e $process/exe && $process != /proc/1 ]] || continue
    echo "${process#/proc/} $(<"$process/comm") waits in $(<"$process/wchan")"
  done 2>/dev/null
  # Blocked tasks' stacks go to the console.
  echo w >/proc/sysrq-trigger
}

# run_limited NAME SECONDS COMMAND...: sets `outcome` to nothing, or to what went wrong.
run_limited() {
  local name=$1 seconds=$2 log=/out/checks/$1.log status job
  tell_host begin "$name" "$seconds"
  set -m
  (
    set +m
    (
      deferred=()
      trap run_deferred EXIT
      strictly "${@:3}"
    )
    echo $? >&"$CHECK_STATUS"
  ) >>"$log" 2>&1 </dev/null &
  job=$!
  set +m
  disown "$job"
  outcome=''
  if ! read -r -t $((seconds * LAB_TIME_SCALE)) -u "$CHECK_STATUS" status; then
    describe_hang >>"$log"
    kill -KILL -- "-$job"
    outcome="no end after $seconds s" abandoned_after=$name
  elif ((status != 0)); then
    outcome="status $status"
  fi
}

is_selected() {
  local pattern
  for pattern in "${CHECK_PATTERNS[@]:-*}"; do
    # shellcheck disable=SC2053 # It is a pattern.
    [[ $1 != $pattern ]] || return 0
  done
  return 1
}

should_run() {
  is_selected "$1" || return 1
  [[ $abandoned_after ]] || return 0
  tell_host fail-briefly "$1 (not run after $abandoned_after)"
  return 1
}

# check NAME [COMMAND...]: one counted check. The command defaults to the function NAME.
check() {
  local name=$1 outcome
  should_run "$name" || return 0
  (($# == 1)) || shift
  run_limited "$name" "$check_seconds" "$@"
  if [[ $outcome ]]; then tell_host fail "$name ($outcome)"; else tell_host pass "$name"; fi
  tell_host end
}

# make test-all sets LAB_MATRIX=whole.
runs_whole_matrix() { [[ ${LAB_MATRIX:-} == whole ]]; }

# matrix_check NAME [COMMAND...]: a check of a feature that another already shows, with a different
# version, workload or server. It runs in the whole matrix, or when a pattern chooses it.
matrix_check() {
  if runs_whole_matrix || ((${#CHECK_PATTERNS[@]} > 0)); then check "$@"; fi
}

# prepare COMMAND...: a step that later checks rely on. It runs whichever checks were chosen, and
# counts only if it fails.
prepare() {
  local outcome
  [[ -z $abandoned_after ]] || return 0
  run_limited "${1##*/}" "$check_seconds" "$@"
  if [[ $outcome ]]; then
    tell_host fail "$* ($outcome)"
    abandoned_after=$1
  fi
  tell_host end
}

# check_gtest PROGRAM [ARGUMENT...]: runs $BIN/tests/PROGRAM, and counts each of its cases.
check_gtest() {
  local name=$1 report=/out/checks/$1.json outcome verdict test_case cases=0 failures=0
  should_run "$name" || return 0
  : >"/out/checks/$name.log"
  : >"$report"
  run_limited "$name" "$check_seconds" "$BIN/tests/$name" "--gtest_output=json:$report" "${@:2}"
  while read -r verdict test_case; do
    cases=$((cases + 1))
    [[ $verdict != fail ]] || failures=$((failures + 1))
    tell_host "$verdict" "$name $test_case"
  done < <(jq --raw-output --from-file /repo/tests/gtest_cases.jq "$report")
  if ((cases == 0)) || [[ $outcome && $failures == 0 ]]; then
    tell_host fail "$name (${outcome:-no cases})"
  fi
  tell_host end
}
