# shellcheck shell=bash
# What guests boot from: a kernel, an initramfs and the guest-only packages. Each is made once for
# all checkouts, in a folder named after everything that went into it.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/nfs-rdma-proxy/lab
# Raise this when a recipe below changes what it makes.
CACHE_FORMAT=1
# Loaded from the initramfs: those that reach the host's files, and those that every guest uses.
BOOT_MODULES=(virtio_pci 9pnet_virtio 9p overlay crc32_generic rdma_rxe rdma_ucm dummy rpcrdma nfsv3)

digest() {
  local sum
  sum=$(sha256sum)
  echo "${sum:0:12}"
}

# cached NAME RECIPE [ARGUMENT...]: prints the folder NAME, which RECIPE fills first if it is new.
cached() (
  local entry=$CACHE/$1
  if [[ ! -d $entry ]]; then
    mkdir -p "$CACHE"
    exec 9>"$entry.lock"
    flock 9
  fi
  if [[ ! -d $entry ]]; then
    echo "lab: preparing $entry" >&2
    rm -rf "$entry.partial"
    mkdir "$entry.partial"
    cd "$entry.partial" || exit
    "${@:2}" >&2
    mv "$entry.partial" "$entry"
  fi
  echo "$entry"
)

# Fetches package lists of our own into the current folder. The system's may be absent or name
# versions that the archive no longer has, and only root can refresh them.
start_apt() {
  command -v apt-get >/dev/null || die "guests are made of Debian packages, so the lab needs apt-get"
  mkdir -p apt/lists/partial
  cat >apt/conf <<END
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt";
APT::Sandbox::User "$(id -un 2>/dev/null || echo root)";
Acquire::Languages "none";
Acquire::Retries "3";
END
  apt-get -c apt/conf -qq update || echo "lab: going on with the package lists that did arrive"
}

# Unpacks packages into the current folder, with everything under usr/ as on Debian 12 itself.
unpack_packages() {
  local deb top
  apt-get -c apt/conf -qq download "$@" || die "cannot download $*"
  rm -r apt
  for top in bin sbin lib; do
    mkdir -p "usr/$top"
    ln -s "usr/$top" "$top"
  done
  for deb in ./*.deb; do
    dpkg-deb --fsys-tarfile "$deb" |
      tar -x --keep-directory-symlink --no-same-owner --exclude=./usr/share/{doc,man,locale}
    rm "$deb"
  done
  chmod -R a+rX .
}

make_tools() {
  local plan dependencies
  start_apt
  plan=$(apt-get -c apt/conf --simulate --no-install-recommends install "$@") ||
    die "apt cannot resolve the guests' packages"$'\n'"$plan"
  mapfile -t dependencies < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
  unpack_packages "$@" "${dependencies[@]}"
}

# tools_folder [PACKAGE...]: mk/packages/guest.txt, these, and what they need that the host lacks.
tools_folder() {
  local names
  mapfile -t names < <({ sed 's/#.*//' "$REPO/mk/packages/guest.txt"; echo "$@"; } | xargs -n1 | sort -u)
  cached "tools-$(digest <<<"$CACHE_FORMAT ${names[*]}")" make_tools "${names[@]}"
}

# An emulated CPU takes seconds to decompress the kernel, so do it here. The offsets are those of
# the x86 boot protocol's setup_sects, payload_offset and payload_length.
extract_vmlinux() {
  local image=$1 sectors offset length
  sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
  read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
  # The payload's last four bytes are its size, and no part of the compressed stream.
  dd if="$image" of=payload bs=1M iflag=skip_bytes,count_bytes status=none \
    skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4))
  if grep -q '^CONFIG_KERNEL_ZSTD=y' boot/config-*; then zstd -dc; else xz -dc; fi <payload >vmlinux
  rm payload
}

make_kernel() {
  local package release
  start_apt
  package=$(apt-cache -c apt/conf depends "$1" | awk '/Depends: linux-image/ { print $2 }') || true
  [[ $package ]] || die "apt does not know $1; the lab takes its kernels from Debian 12"
  unpack_packages "$package"
  release=$(ls usr/lib/modules)
  extract_vmlinux "boot/vmlinuz-$release"
  rm -rf "usr/lib/modules/$release"/kernel/{sound,drivers/{gpu,media,usb,iio,staging,net/{wireless,ethernet}}}
  depmod -b . "$release"
}

# kernel_folder 6.1|6.12
kernel_folder() {
  local package
  case $1 in
    6.1) package=linux-image-amd64 ;;
    6.12) package=linux-image-6.12-amd64 ;;
    *) die "KERNEL=$1 is unknown; use 6.1 or 6.12" ;;
  esac
  cached "kernel-$1-$CACHE_FORMAT" make_kernel "$package"
}

# No Debian 12 kernel has Soft-iWARP, so it is built from that kernel's own source and headers.
make_siw() {
  local release=$1 series=$2 helpers headers
  start_apt
  helpers=$(apt-cache -c apt/conf depends "linux-headers-$release" |
    awk '/Depends: linux-(headers-.*-common|kbuild)/ { print $2 }') || true
  [[ $helpers ]] || die "apt no longer has the headers of Linux $release; delete $CACHE to get a newer kernel"
  # shellcheck disable=SC2086 # Package names are words.
  unpack_packages "linux-headers-$release" $helpers "linux-source-$series"
  tar -xf "usr/src/linux-source-$series.tar.xz" --strip-components=4 \
    "linux-source-$series/drivers/infiniband/sw/siw"
  headers=$PWD/usr/src/linux-headers-$release
  sed -i "s|/usr/src/|$PWD/usr/src/|" "$headers/Makefile"
  env -u MAKEFLAGS -u MAKELEVEL make -s -C "$headers" "M=$PWD/siw" CONFIG_RDMA_SIW=m \
    CONFIG_DEBUG_INFO_BTF_MODULES= modules
  strip --strip-debug -o siw.ko siw/siw.ko
  rm -r siw usr bin sbin lib
}

# siw_folder KERNEL_FOLDER 6.1|6.12: holds siw.ko.
siw_folder() {
  local release
  release=$(ls "$1/usr/lib/modules")
  cached "siw-$release-$CACHE_FORMAT" make_siw "$release" "$2"
}

make_initramfs() {
  local kernel=$1 busybox=$2/usr/bin/busybox module name
  mkdir -p root/modules
  cp "$busybox" root/busybox
  install -m 755 "$REPO/tests/lab/guest/init" root/init
  modprobe -C /dev/null -d "$kernel" -S "$(ls "$kernel/usr/lib/modules")" --show-depends -a "${BOOT_MODULES[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >order
  while read -r module; do
    name=$(basename "${module%.xz}")
    xz -dcf "$module" >"root/modules/$name"
    # Checking a module's types and signature, and patching it for tracing, is much of a boot.
    objcopy --remove-section=.BTF --remove-section=__mcount_loc "root/modules/$name"
    echo "$name" >>root/modules/order
  done <order
  (cd root && find . | "$busybox" cpio -o -H newc -R 0:0 2>/dev/null) >initramfs
  rm -r root order
}

# initramfs_folder KERNEL_FOLDER TOOLS_FOLDER
initramfs_folder() {
  local key
  key=$(cat "$REPO/tests/lab/guest/init" - <<<"$1 ${BOOT_MODULES[*]} $(declare -f make_initramfs)" | digest)
  cached "initramfs-$key" make_initramfs "$@"
}
