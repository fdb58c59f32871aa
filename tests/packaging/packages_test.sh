#!/bin/bash
# Unpacks the Debian packages and uses what is in them. They are installed only in the lab: see its
# `upgrade` scenario.
set -uo pipefail
source tests/rdma/support/checks.sh

debs=${OUT:-build}/deb
root=$scratch/root
server=$root/usr/bin/nfs-rdma-proxy
documents=$root/usr/share/doc/nfs-rdma-proxy
libdir=$root/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
for deb in "$debs"/*.deb; do dpkg-deb --extract "$deb" "$root"; done

# No licence has been chosen, so there is no copyright file.
lintian_finds_only_the_licence() {
  diff <(lintian --no-cfg --show-overrides "$debs"/*.deb | grep '^[EO]:' | sort) \
    <(printf 'E: %s: no-copyright-file\n' nfs-rdma-proxy librdmapool{0,-jemalloc0,-dev} | sort)
}

# tests/docs checks what the pages say.
has_man_page() { zgrep -q 'SEE ALSO' "$root/usr/share/man/$1.gz"; }

# This machine built them, so it has all that they need but each other.
dependencies_are_met() {
  local needs
  needs=$(dpkg-deb --field "$1" Depends | sed -E 's/librdmapool[^,]*,?//g') &&
    dpkg-checkbuilddeps -d "$needs"
}

# build_and_run COMPILER_COMMAND...
build_and_run() {
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig \
    pkg-config --define-variable=prefix="$root/usr" --cflags --libs rdmapool)
  "$@" "${flags[@]}" -o "$scratch/user" && LD_LIBRARY_PATH=$libdir "$scratch/user"
}

# Through a link like that from /lib to /usr/lib.
build_with_cmake_and_run() {
  mkdir "$scratch/merged" && ln -s "$root/usr/lib" "$scratch/merged/lib" &&
    cmake -S tests/rdma/install -B "$scratch/cmake" -DLANGUAGES=C -DCMAKE_PREFIX_PATH="$scratch/merged" &&
    cmake --build "$scratch/cmake" && "$scratch/cmake/addon" strategy=jemalloc
}

# The packages were cut from what make install gave.
left_by_uninstall() {
  cp -a "$debs/work/debian/tmp" "$scratch/made" &&
    MAKEFLAGS='' make -s uninstall DESTDIR="$scratch/made" PREFIX=/usr LIBDIR="${libdir#"$root"}" &&
    echo "left: [$(find "$scratch/made" -mindepth 1 ! -type d -o -name '*rdma*')]"
}

succeeds lintian_finds_only_the_licence
for deb in "$debs"/*.deb; do succeeds dependencies_are_met "$deb"; done
prints "nfs-rdma-proxy $(dpkg-deb --field "$debs"/nfs-rdma-proxy_*.deb Version)" "$server" --version
succeeds "$server" check --config "$documents/examples/exports.conf" --set "export.path=$scratch"
succeeds diff -r docs "$documents/docs"
succeeds cmp README.md "$documents/README.md"
succeeds has_man_page man5/nfs-rdma-proxy.conf.5
succeeds has_man_page man8/nfs-rdma-proxy.8
prints 'lkey 42' build_and_run cc tests/rdma/install/user.c
prints no_such_key env LD_LIBRARY_PATH="$libdir" "$scratch/user" no_such_key=1
prints 'the same buffer' build_and_run c++ -std=c++20 tests/rdma/install/user.cc
prints 'lkey 42' build_with_cmake_and_run
prints 'left: []' left_by_uninstall

finish
