#!/bin/bash
# The public headers and the manual's examples, as a user's compiler sees them.
set -uo pipefail

here=tests/rdma/headers
source tests/rdma/support/checks.sh
lib=$(realpath "${OUT:-build}/lib")
strict=(-Wall -Wextra -Wpedantic -Werror -Isrc/rdma/include)
linked=("$scratch/stub_device.o" -L"$lib" "-Wl,-rpath,$lib" -lrdmapool -libverbs)

mapfile -t headers < <(cd src/rdma/include && printf '%s\n' rdmapool/*.h)
mapfile -t reversed < <(printf '%s\n' "${headers[@]}" | tac)
mapfile -t c_headers < <(cd src/rdma/include && printf '%s\n' rdmapool/rdmapool*.h)

# compiles 'COMPILER OPTION...' CODE HEADER...
compiles() {
  local compiler
  read -ra compiler <<<"$1"
  { printf '#include <%s>\n' "${@:3}" && echo "$2"; } | "${compiler[@]}" "${strict[@]}" -fsyntax-only -
}

# example LANGUAGE COMPILER_COMMAND...: builds and runs the manual's first block in that language.
example() {
  awk -v fence="\`\`\`$1" 'inside && $0 == "```" { exit } inside; $0 == fence { inside = 1 }' \
    docs/library/README.md docs/library/c-interface.md >"$scratch/example.$1"
  "${@:2}" "${strict[@]}" "$scratch/example.$1" "${linked[@]}" -o "$scratch/example" && "$scratch/example"
}

# without_rtti COMPILER_COMMAND...: the linker keeps the first file's copy of what both define, so
# each comes first once.
without_rtti() {
  local with=$scratch/with.o without=$scratch/without.o
  "$@" -std=c++20 "${strict[@]}" -fno-rtti -c $here/own_types.cc -o "$without" &&
    "$@" -std=c++20 "${strict[@]}" -c $here/other_file.cc -o "$with" &&
    "$@" "$without" "$with" "${linked[@]}" -o "$scratch/user" && "$scratch/user" &&
    "$@" "$with" "$without" "${linked[@]}" -o "$scratch/user" && "$scratch/user"
}

cc -c tests/rdma/support/stub_device.c -o "$scratch/stub_device.o"

for compiler in 'gcc -xc -std=c99' 'clang-19 -xc -std=c99' 'g++ -xc++ -std=c++17' 'clang++-19 -xc++ -std=c++17'; do
  for header in "${c_headers[@]}"; do succeeds compiles "$compiler" '' "$header"; done
  succeeds compiles "$compiler" 'int end(rdmapool* pool) { return rdmapool_destroy(pool); }' rdmapool/rdmapool.h
done

both='rdmapool_pool* in_c; rdmapool::Pool* in_cxx;'
succeeds compiles 'g++ -xc++ -std=c++20 -fno-rtti' "$both" "${c_headers[@]}" "${reversed[@]}"
# Reading the system's headers once saves most of the time. The whole matrix does without, and so
# also shows that no header lacks one of those.
quick='clang++-19 -std=c++20 -fno-rtti -fno-exceptions'
grep -rh '^#include <' src/rdma/include | grep -v '<rdmapool/' | sort -u >"$scratch/system.h"
$quick -xc++-header -fpch-instantiate-templates "$scratch/system.h" -o "$scratch/system.pch"
quick+=" -xc++ -include-pch $scratch/system.pch"
succeeds compiles "$quick" "$both" "${headers[@]}"
for header in "${headers[@]}"; do
  succeeds compiles "$quick" '' rdmapool/rdmapool.h "$header"
done

prints $'65536 bytes with lkey 42\n[status 0]' with_status example cpp g++ -std=c++20
prints $'lkey 42\n[status 0]' with_status example c gcc -std=c99
succeeds without_rtti clang++-19

if runs_whole_matrix; then
  for compiler in {g++,clang++-19}' -xc++ -std=c++20 -fno-rtti'; do
    for header in "${headers[@]}"; do
      succeeds compiles "$compiler" '' "$header" rdmapool/rdmapool.h
    done
  done
  succeeds example cpp clang++-19 -std=c++20
  succeeds example c clang-19 -std=c99
  succeeds without_rtti g++
  succeeds without_rtti g++ -O2
  succeeds without_rtti clang++-19 -O2
fi

finish
