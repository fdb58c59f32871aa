#!/bin/bash
# The scripts that set up, lint and count: a fault in them could hide any other.
set -uo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0

# expect STATUS REGEX COMMAND...
expect() {
  local output status
  output=$("${@:3}" 2>&1)
  status=$?
  if [[ $status == "$1" && $output =~ $2 ]]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "'${*:3}' gave $status, expected $1 and '$2': $output"
  fi
}

# counted KIND SHELL_TEXT [MAKE_STATUS]
counted() {
  rm -rf "$scratch/results"
  tests/results "$1" "$scratch/results" sample bash -c "$2" >/dev/null
  tests/results total "$scratch/results" "${3:-0}"
}

# reporting CASE...: shell text that writes the report of a Google Test program with these cases.
reporting() {
  local IFS=,
  echo "echo '{\"testsuites\": [{\"testsuite\": [$*]}]}' >\"\${0#*json:}\""
}

good='{"classname": "A", "name": "Good", "result": "COMPLETED"}'
bad='{"classname": "A", "name": "Bad", "result": "COMPLETED", "failures": [{}]}'
skipped='{"classname": "A", "name": "Later", "result": "SKIPPED"}'
disabled='{"classname": "A", "name": "DISABLED_Off", "result": "SUPPRESSED"}'
ok=$(reporting "$good")
expect 0 '^2 passed, 0 failed$' counted gtest "$(reporting "$good" "$good")"
expect 1 '1 passed, 1 failed$' counted gtest "$(reporting "$good" "$bad"); exit 1"
expect 1 '1 passed, 1 failed$' counted gtest "$ok; exit 23"
expect 1 '0 passed, 1 failed$' counted gtest true
expect 1 '0 passed, 1 failed$' counted gtest "$(reporting)"
expect 0 'SKIP  sample: A.Later.1 passed, 0 failed$' counted gtest "$(reporting "$good" "$skipped")"
expect 0 'SKIP  sample: A.DISABLED_Off.1 passed, 0 failed$' counted gtest "$(reporting "$good" "$disabled")"
expect 1 'the build.*1 passed, 1 failed$' counted gtest "$ok" 2
expect 0 '^1 passed, 0 failed$' counted script true
expect 1 '3 passed, 2 failed$' counted lab 'echo 3 passed, 2 failed'
expect 1 '0 passed, 1 failed$' counted lab 'echo cannot start; exit 1'

# layers FILE INCLUDED
layers() {
  rm -rf "$scratch/src"
  mkdir -p "$scratch/src/${1%/*}"
  echo "#include \"$2\"" >"$scratch/src/$1"
  mk/check-layers "$scratch/src"
}

expect 0 '^$' layers nfs/v3/read.cc rpc/call.h
expect 1 'io may not include rpc/call.h' layers io/loop.cc rpc/call.h
expect 1 'nfs/fs may not include' layers nfs/fs/deeper/file.h nfs/v3/protocol.h
expect 0 '^$' layers nfs/proxy/link.cc nfs/numbers.h
expect 0 '^$' layers nfs/v3/nlm/manager.cc nfs/access/caller.h
expect 1 'nfs/v3 may not include' layers nfs/v3/read.cc nfs/local/files/cached_file.h
expect 1 'nfs/proxy may not include' layers nfs/proxy/link.cc nfs/v3/protocol.h
expect 1 'nfs/v4 may not include' layers nfs/v4/open.cc nfs/v3/nlm/protocol.h
expect 1 'rpc/tcp may not include' layers rpc/tcp/connection.cc rpc/rdma/wire.h
expect 1 'io may not include' layers io/ring.cc rdma/pool/by_address.h
expect 1 'by its path' layers io/loop.cc ../rpc/call.h
expect 1 'in no layer' layers new/thing.cc io/loop.h

expect 3 '^said$' mk/timed "$scratch/times" link one bash -c 'echo said >&2; exit 3'
expect 0 'link \(1\).* one$' mk/timed --summary "$scratch/times"

# linted KIND HEADER_TEXT: the source stays the same, so a pass on record must not outlive its header.
linted() {
  echo "$2" >"$scratch/used.h"
  printf '%s\n' '#include "used.h"' 'int use() { return answer(); }' >"$scratch/user.cc"
  XDG_CACHE_HOME=$scratch SYSTEM_SUM='' mk/lint-once "$1" "$scratch/user.cc" -std=c++20
}

expect 0 TIDY linted tidy 'int answer();'
expect 0 '^$' linted tidy 'int answer();'
expect 1 undeclared linted tidy ''
expect 1 undeclared linted tidy ''
expect 0 '^$' linted alone 'int answer();'
expect 1 undeclared linted alone ''

# Set-up runs with only these tools, so that it cannot reach the real apt.
mkdir "$scratch/bin"
for tool in sed awk grep tr env; do ln -s "$(command -v $tool)" "$scratch/bin"; done
set_up() {
  printf '%s\n' "$@" >"$scratch/list.txt"
  PATH=$scratch/bin mk/install-packages "$scratch/list.txt"
}
fake() {
  printf '#!/bin/sh\n%s\n' "$2" >"$scratch/bin/$1"
  chmod +x "$scratch/bin/$1"
}

expect 0 '^$' set_up 'sed sed # a comment'
expect 1 "absent-tool \(in Debian's absent\)" set_up 'sed sed' 'absent absent-tool'

fake sudo 'exec "$@"'
fake dpkg-query 'echo "installed present alias"; echo "config-files removed"'
fake apt-get 'echo "apt-get $*"; case "$*" in *needs-daemon) echo "Inst rpcbind (1.2)" ;; esac'
expect 0 '^$' set_up present alias nfs-kernel-server
expect 0 'installing.*: removed absent.*-y .* --no-remove removed absent$' set_up present removed absent rpcbind
expect 1 'would start a network service' set_up needs-daemon

echo "$passed passed, $failed failed"
((failed == 0))
