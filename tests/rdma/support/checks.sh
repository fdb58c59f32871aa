# shellcheck shell=bash
# For the scripts that build programs with the library: a scratch folder, and counted checks.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0

# prints WORDS COMMAND...: the command's output has these words.
prints() {
  local output
  output=$("${@:2}" 2>&1)
  if [[ $output == *"$1"* ]]; then
    ((++passed))
  else
    ((++failed))
    printf '%s\ndid not print "%s", but:\n%s\n' "${*:2}" "$1" "$output"
  fi
}

with_status() {
  "$@"
  echo "[status $?]"
}
succeeds() { prints '[status 0]' with_status "$@"; }

runs_whole_matrix() { [[ ${LAB_MATRIX:-} == whole ]]; }

finish() {
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
