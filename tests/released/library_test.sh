#!/bin/bash
# Programs that were built against the released library run with today's. Those whose inline code no
# longer fits a library are refused by the loader.
set -uo pipefail

source tests/rdma/support/checks.sh
out=${OUT:-build}

# lacking RELEASED_FILE COMMAND...: prints the lines that its output lacks, and fails if there are any.
lacking() { [[ -s $1 ]] && ! grep -vxFf <("${@:2}") "$1"; }

# build_released PROGRAM COMPILER ARGUMENT...
build_released() { "${@:2}" -I"$scratch/released" -L"$out/lib" -lrdmapool -o "$scratch/$1"; }

# run_with FOLDER PROGRAM
run_with() { LD_LIBRARY_PATH=$1 "$scratch/$2"; }

# library_for FOLDER ASSEMBLY: today's code, so that only its symbols' versions can stop a program.
library_for() {
  mkdir "$1" && mk/version-script "$2" >"$1/exports.map" &&
    c++ -shared -Wl,--version-script="$1/exports.map" -Wl,--whole-archive "$out/lib/librdmapool.a" \
      -Wl,--no-whole-archive -libverbs -o "$1/librdmapool.so.0"
}

succeeds lacking src/rdma/package/released_layout.txt mk/version-script --layout "$out/obj/layout.s"
succeeds lacking tests/released/symbols.txt nm --dynamic --defined-only --format=just-symbols "$out/lib/librdmapool.so"

mkdir "$scratch/released"
tar -xzf tests/released/headers.tar.gz -C "$scratch/released"
cc -c tests/rdma/support/stub_device.c -o "$scratch/stub_device.o"
# This half of the program has today's headers.
c++ -std=c++20 -Isrc/rdma/include -c tests/rdma/headers/other_file.cc -o "$scratch/other_file.o"
succeeds build_released c cc tests/rdma/install/user.c
succeeds build_released settings c++ -std=c++20 tests/released/settings_user.cc
succeeds build_released types c++ -std=c++20 tests/rdma/headers/own_types.cc "$scratch"/{other_file,stub_device}.o
for program in c settings types; do succeeds run_with "$out/lib" $program; done

sed -nE '/PoolSettings|Pool8settings|option_names/s/@@/@/p' tests/released/symbols.txt >"$scratch/of_settings"
succeeds lacking "$scratch/of_settings" nm --dynamic --undefined-only --format=just-symbols "$scratch/settings"

# With twice the devices, the remote keys move.
cp -r src/rdma/include "$scratch"
sed -i 's/kMaxDevices = /kMaxDevices = 2 * /' "$scratch/include/rdmapool/keys.h"
c++ -std=c++20 -iquote src -I"$scratch/include" -w -fno-access-control -S src/rdma/package/layout.cc -o "$scratch/cxx.s"
prints 'RegionFront.rkeys offset' library_for "$scratch/other_cxx" "$scratch/cxx.s"
prints $', version RDMAPOOL_0\n[status 127]' with_status run_with "$scratch/other_cxx" settings
prints 'lkey 42' run_with "$scratch/other_cxx" c

sed 's/rdmapool_buffer.lkey offset /&1/' "$out/obj/layout.s" >"$scratch/c.s"
prints 'rdmapool_buffer.lkey offset' library_for "$scratch/other_c" "$scratch/c.s"
prints "RDMAPOOL_0' not found" run_with "$scratch/other_c" c

finish
