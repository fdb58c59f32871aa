#!/bin/bash
# Installs the library in a scratch folder, and builds and runs programs against it.
set -uo pipefail

here=tests/rdma/install
source tests/rdma/support/checks.sh
stage=$scratch/stage
lib=$stage/opt/pool/lib

make_target() { make -s "$1" DESTDIR="$stage" PREFIX=/opt/pool && echo "$1 worked"; }
flags() { PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage pkg-config --cflags --libs "$@"; }

# build_and_run SETTINGS COMPILER_COMMAND...
build_and_run() {
  "${@:2}" -Wall -Wextra -Werror -o "$scratch/user" && LD_LIBRARY_PATH=$lib "$scratch/user" "$1"
}

# With the C compiler, which adds none of the libraries that C++ needs. The stubs in the program
# take the place of two functions in libibverbs.a.
link_fully_static() {
  local linked
  read -ra linked < <(flags --static rdmapool)
  build_and_run '' cc -static -Wl,-z,muldefs,-u,verbs_provider_all $here/user.c "${linked[@]}"
}

# load_tightly LIBRARY: with the least spare static TLS that glibc can be told to keep.
load_tightly() {
  GLIBC_TUNABLES=glibc.rtld.nns=1:glibc.rtld.optional_static_tls=0 "$scratch/loader" "$1"
}

static_tls() {
  local bytes
  bytes=$(readelf -lW "$lib/librdmapool.so" | awk '$1 == "TLS" { print $6 }')
  echo "$((bytes)) bytes are $( ((bytes > 0 && bytes <= 64)) || echo 'not ')within 64"
}

# build_with_cmake WAY OPTION...: builds the programs into $scratch/WAY.
build_with_cmake() {
  cmake -S $here -B "$scratch/$1" -DWAY="$1" "${@:2}" && cmake --build "$scratch/$1" -j2 && echo "cmake worked"
}

# check_cmake WAY OPTION...
check_cmake() {
  prints 'cmake worked' build_with_cmake "$@"
  [[ $* == *-DLANGUAGES=C* ]] || prints 'the same buffer' "$scratch/$1/shared"
  prints 'lkey 42' "$scratch/$1/shared-c"
  prints 'lkey 42' "$scratch/$1/static"
  [[ $* == *-DADDON=OFF* ]] || prints 'lkey 42' "$scratch/$1/addon" strategy=jemalloc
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
prints 'lkey 42' link_fully_static
prints verbs_provider_rxe nm "$scratch/user"

prints 'are within 64' static_tls
cc -I"$stage/opt/pool/include" -rdynamic $here/loader.c tests/rdma/support/stub_device.c -o "$scratch/loader"
prints 'lkey 42; then: a pointer argument is NULL' load_tightly "$lib/librdmapool.so"
# A library that takes 400 bytes shows that the loader has that little.
cc -shared -fPIC -ftls-model=initial-exec -xc - -o "$scratch/greedy.so" \
  <<<'__thread char text[400]; char* own_text(void) { return text; }'
prints 'static TLS block' load_tightly "$scratch/greedy.so"

check_cmake find_package -DCMAKE_PREFIX_PATH="$stage/opt/pool"

# A tree without the server shows that the library needs nothing of it.
mkdir "$scratch/tree"
cp -r --parents CMakeLists.txt mk src/rdma "$scratch/tree"
CC=clang-19 CXX=clang++-19 check_cmake FetchContent -DTREE="$scratch/tree" -DADDON=OFF -DLANGUAGES=C \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_CXX_VISIBILITY_PRESET=hidden \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
prints '[0]' echo "[$(grep -c -e -Werror "$scratch/FetchContent/compile_commands.json")]"
# Its shared library can stand in for the installed one.
prints 'the same buffer' env LD_LIBRARY_PATH="$scratch/FetchContent/_deps/rdmapool-build" "$scratch/find_package/shared"
prints rdmapool_create@@RDMAPOOL_0 nm -D "$scratch/FetchContent/_deps/rdmapool-build/librdmapool.so.0"
if runs_whole_matrix; then
  check_cmake add_subdirectory -DTREE="$scratch/tree" -DCMAKE_UNITY_BUILD=ON
fi

prints 'uninstall-library worked' make_target uninstall-library
prints 'Left: nothing' echo "Left: $(find "$stage" ! -type d | grep . || echo nothing)"

finish
