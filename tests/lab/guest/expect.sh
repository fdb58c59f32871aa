# shellcheck shell=bash
# Assertions. Each ends the check with a message that shows the values.

fail() {
  local frame
  echo "failed: $*"
  for ((frame = 1; frame < ${#FUNCNAME[@]}; frame++)); do
    [[ ${FUNCNAME[frame]} != strictly ]] || break
    echo "  in ${FUNCNAME[frame]} (${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]})"
  done
  exit 1
} >&2

# expect_equal ACTUAL EXPECTED
expect_equal() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }

# expect_match TEXT EXTENDED_REGEX
expect_match() { [[ $1 =~ $2 ]] || fail "'$2' is not in: $1"; }

# expect_number ACTUAL -lt|-le|-eq|-ne|-ge|-gt BOUND
expect_number() { test "$1" "$2" "$3" || fail "expected '$1' $2 '$3'"; }

# expect_failure EXTENDED_REGEX COMMAND...: it must fail, with output that says why.
expect_failure() {
  local output
  if output=$("${@:2}" 2>&1); then fail "'${*:2}' succeeded: $output"; fi
  expect_match "$output" "$1"
}

# wait_until SECONDS COMMAND...: tries five times a second at first, and then once, since a try can
# cost as much as the pause.
wait_until() {
  local began=$SECONDS give_up=$((SECONDS + $1 * LAB_TIME_SCALE))
  until "${@:2}"; do
    ((SECONDS <= give_up)) || fail "still not true after $1 s: ${*:2}"
    if ((SECONDS - began < 5)); then pause 0.2; else pause 1; fi
  done
}

now_ms() { echo $((${EPOCHREALTIME/./} / 1000)); }
