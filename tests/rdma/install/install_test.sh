#!/bin/bash
# Installs the library in a scratch folder, and builds and runs programs against it.
set -uo pipefail

here=tests/rdma/install
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/stage
lib=$stage/opt/pool/lib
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

make_target() { make -s "$1" DESTDIR="$stage" PREFIX=/opt/pool && echo "$1 worked"; }
flags() { PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage pkg-config --cflags --libs "$@"; }

# build_and_run SETTINGS COMPILER_COMMAND...
build_and_run() {
  "${@:2}" -Wall -Wextra -Werror -o "$scratch/user" && LD_LIBRARY_PATH=$lib "$scratch/user" "$1"
}

build_with_cmake() {
  cmake -S $here -B "$scratch/cmake" -DCMAKE_PREFIX_PATH="$stage/opt/pool" &&
    cmake --build "$scratch/cmake" && echo "cmake worked"
}

# serves RELEASE WANTED: whether CMake takes that release for a program that wants this version.
serves() {
  sed "s/@VERSION@/$1/" src/rdma/package/rdmapoolConfigVersion.cmake.in >"$scratch/version.cmake"
  echo "message(\"serves: [\${PACKAGE_VERSION_COMPATIBLE}]\")" >>"$scratch/version.cmake"
  cmake -DPACKAGE_FIND_VERSION="$2" -DPACKAGE_FIND_VERSION_MAJOR="${2%%.*}" -P "$scratch/version.cmake"
}

exports() { echo "exports $(nm -DC --defined-only "$lib/librdmapool.so" | grep -c " $1")."; }

prints 'serves: [TRUE]' serves 2.1.0 2.0
prints 'serves: []' serves 2.1.0 2.2
prints 'serves: []' serves 2.1.0 1.0

prints 'install-library worked' make_target install-library
prints '[librdmapool.so.0]' readelf -d "$lib/librdmapool.so"
prints 'exports 1.' exports rdmapool::Lease::release
prints 'exports 0.' exports '[TW] rdmapool::cache::'
read -ra shared < <(flags rdmapool)
read -ra static < <(flags --static rdmapool | sed 's/-lrdmapool/-l:librdmapool.a/')
read -ra addon < <(flags rdmapool-jemalloc)

prints 'lkey 42' build_and_run '' cc -std=c99 -D_GNU_SOURCE $here/user.c "${shared[@]}"
prints 'rdmapool-jemalloc' build_and_run strategy=jemalloc cc $here/user.c "${shared[@]}"
prints 'lkey 42' build_and_run strategy=jemalloc cc -Wl,--as-needed $here/user.c "${addon[@]}"
prints 'lkey 42' build_and_run '' cc $here/user.c "${static[@]}"
prints 'lkey 42' build_and_run '' c++ -xc++ $here/user.c "${shared[@]}"
prints 'the same buffer' build_and_run '' c++ -std=c++20 $here/user.cc "${shared[@]}"

prints 'cmake worked' build_with_cmake
prints 'the same buffer' "$scratch/cmake/shared"
prints 'lkey 42' "$scratch/cmake/shared-c"
prints 'lkey 42' "$scratch/cmake/static"
prints 'lkey 42' "$scratch/cmake/addon" strategy=jemalloc

prints 'uninstall-library worked' make_target uninstall-library
prints 'Left: nothing' echo "Left: $(find "$stage" ! -type d | grep . || echo nothing)"

echo "$passed passed, $failed failed"
((failed == 0))
