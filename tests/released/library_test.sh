#!/bin/bash
# Programs that were built against the released library load today's. Those whose inline code no
# longer fits a library are refused by the loader.
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND"' ERR

out=${OUT:-build}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# lacking RELEASED_FILE: prints the lines that standard input lacks, and fails if there are any.
lacking() { [[ -s $1 ]] && ! grep -vxFf - "$1"; }

mk/version-script --layout "$out/obj/layout.s" | lacking src/rdma/package/released_layout.txt
nm --dynamic --defined-only --format=just-symbols "$out/lib/librdmapool.so" | lacking tests/released/symbols.txt

c++ -std=c++20 -Isrc/rdma/include tests/rdma/install/user.cc -L"$out/lib" -lrdmapool -o "$scratch/user"
[[ $(LD_LIBRARY_PATH=$out/lib "$scratch/user") == 'the same buffer' ]]

# With twice the devices, the remote keys move. The code in this library is today's: only its
# symbols' version can keep the program from running.
cp -r src/rdma/include "$scratch"
sed -i 's/kMaxDevices = /kMaxDevices = 2 * /' "$scratch/include/rdmapool/keys.h"
c++ -std=c++20 -I"$scratch/include" -w -fno-access-control -S src/rdma/package/layout.cc -o "$scratch/layout.s"
mk/version-script "$scratch/layout.s" >"$scratch/exports.map" 2>"$scratch/warning"
grep -q 'RegionFront.rkeys offset' "$scratch/warning"
c++ -shared -Wl,--version-script="$scratch/exports.map" -Wl,--whole-archive "$out/lib/librdmapool.a" \
  -Wl,--no-whole-archive -libverbs -o "$scratch/librdmapool.so.0"
[[ $(LD_LIBRARY_PATH=$scratch "$scratch/user" 2>&1 || true) == *"RDMAPOOL_0' not found"* ]]
