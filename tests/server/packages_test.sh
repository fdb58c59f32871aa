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

# tests/rdma/install/install_test.sh tries the other ways to link, CMake among them.
read -ra flags < <(PKG_CONFIG_PATH=$root/usr/lib/pkgconfig \
  pkg-config --define-variable=prefix="$root/usr" --cflags --libs rdmapool)
cc "$repo/tests/rdma/install/user.c" "${flags[@]}" -o from-c
c++ -std=c++20 "$repo/tests/rdma/install/user.cc" "${flags[@]}" -o from-c++
export LD_LIBRARY_PATH=$root/usr/lib
[[ $(./from-c) == 'lkey 42' && $(./from-c++) == 'the same buffer' ]]
[[ $(./from-c no_such_key=1 || true) == *no_such_key* ]]
# The CMake files that it tries are all in the packages.
diff -r "$debs/root/usr/lib/cmake" "$root/usr/lib/cmake"

mapfile -t names < <(basename -a "$debs"/*.deb | cut -d_ -f1)
private_dpkg --purge "${names[@]}"
[[ -z $(find "$root" -path "$root/var" -prune -o ! -type d -print) ]]

# The packages were cut from what make install gave.
cp -a "$debs/root" made
MAKEFLAGS='' make -s -C "$repo" uninstall DESTDIR="$scratch/made" PREFIX=/usr
[[ -z $(find made ! -type d -print) ]]
