#!/bin/bash
# Installs the Debian packages under a root of their own, uses them, and removes them.
# The lab's `operating` scenario has them serve a mount.
set -euo pipefail
PATH+=:/usr/sbin:/sbin
trap 'echo "line $LINENO failed: $BASH_COMMAND"' ERR

repo=$PWD
debs=$(realpath "${OUT:-build}/deb")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root
cd "$scratch"

# With a copy of this machine's package list, so that the dependencies are really checked.
mkdir -p "$root"/var/lib/dpkg/{info,updates}
cp /var/lib/dpkg/status "$root/var/lib/dpkg"
cp /var/lib/dpkg/info/format "$root/var/lib/dpkg/info"
private_dpkg() {
  dpkg --root="$root" --log="$scratch/log" --force-not-root --force-script-chrootless \
    --no-triggers --path-include='*' "$@" >dpkg.out 2>&1 || { tail dpkg.out && false; }
}
private_dpkg --install "$debs"/*.deb

server=$root/usr/bin/nfs-rdma-proxy
"$server" check --config "$root/usr/share/doc/nfs-rdma-proxy/examples/exports.conf" \
  --set "export.path=$scratch" >/dev/null

for page in "$root"/usr/share/man/man{5,8}/*.gz; do
  warnings=$(zcat "$page" | groff -man -ww -Tutf8 -z 2>&1)
  [[ -z $warnings ]] || { echo "$warnings" && false; }
done
manual=$(zcat "$root/usr/share/man/man8/nfs-rdma-proxy.8.gz" | sed 's/\\-/-/g')
for option in $(for command in '' serve check stats reload doctor; do "$server" $command --help; done |
  grep -oE -- '--[a-z]+'); do
  [[ $manual == *"$option"* ]] || { echo "the man page lacks $option" && false; }
done

cat >user.c <<'END'
#include <rdmapool/rdmapool.h>
int main(void) {
  rdmapool* pool;
  return rdmapool_create(0, 0, "no_such_key=1", &pool) == 0;
}
END
cat >user.cc <<'END'
#include <rdmapool/pool.h>
int main() {
  const auto pool = rdmapool::Pool::create({});
  return pool && (*pool)->allocate(4096) ? 0 : 1;
}
END
read -ra flags < <(PKG_CONFIG_PATH=$root/usr/lib/pkgconfig \
  pkg-config --define-variable=prefix="$root/usr" --cflags --libs rdmapool)
cc user.c "${flags[@]}" -o from-c
c++ -std=c++20 user.cc "${flags[@]}" -o from-c++
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(rdmapool REQUIRED)
add_executable(cmake-c user.c)
add_executable(cmake-c++ user.cc)
target_link_libraries(cmake-c rdmapool::rdmapool)
target_link_libraries(cmake-c++ rdmapool::rdmapool)
END
(unset MAKEFLAGS && cmake -DCMAKE_PREFIX_PATH="$root/usr" . && cmake --build .) >cmake.out 2>&1 ||
  { tail cmake.out && false; }
for program in from-c from-c++ cmake-c cmake-c++; do LD_LIBRARY_PATH=$root/usr/lib "./$program"; done

mapfile -t names < <(basename -a "$debs"/*.deb | cut -d_ -f1)
private_dpkg --purge "${names[@]}"
[[ -z $(find "$root" -path "$root/var" -prune -o ! -type d -print) ]]

# The packages were cut from what make install gave.
cp -a "$debs/root" made
MAKEFLAGS='' make -s -C "$repo" uninstall DESTDIR="$scratch/made" PREFIX=/usr
[[ -z $(find made ! -type d -print) ]]
