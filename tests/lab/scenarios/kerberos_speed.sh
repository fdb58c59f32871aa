# shellcheck shell=bash disable=SC2034
# Each Kerberos flavor beside the kernel's server, by the method of speed.sh: requests for each 10^9
# instructions of the whole guest. Leaves the figures in /out/speed.tsv.
# shellcheck source=tests/lab/scenarios/speed.sh
. "${REPO:-/repo}/tests/lab/scenarios/speed.sh"
# shellcheck source=tests/lab/kerberos/realm.sh
. "${REPO:-/repo}/tests/lab/kerberos/realm.sh"
needs=(bin/nfs-rdma-proxy)
disks=()

FIO+=(--size=16m)
AMOUNTS=([1m]=16m [4k]=4m)
# The client sets contexts up on the standard port, so the two servers take turns there.
KERNEL_TCP_PORT=2049 KERNEL_RDMA_PORT=20049 KERNEL_MOUNT_PORT=20048

set_up() {
  # The kernel's quickest cryptography, for its client and its server.
  modprobe -a aesni-intel sha1-ssse3
  /busybox dd if=/dev/zero of=/srv/kernel/file bs=1M count=16
  /busybox chmod 666 /srv/kernel/file
  realm_start
  kerberos_client_start
}

# measure_flavors SERVER EXPORT
measure_flavors() {
  local flavor
  for flavor in krb5 krb5i krb5p; do
    mount_ours /mnt/speed "sec=$flavor" "$2"
    as_user alice /busybox dd if=/mnt/speed/file of=/dev/null bs=4M count=1 iflag=direct
    record $flavor "$1" read-1m read-4k write-1m write-4k
    [[ $flavor != krb5 ]] || expect_number "$(rdma_counter /mnt/speed write_chunks)" -gt 0
    unmount /mnt/speed
  done
}

ours() {
  with_server "${KERBEROS_SETTINGS[@]}" export.path=/srv/kernel server.portmap=off
  measure_flavors ours /data
}

kernel() {
  kernel_server_start /srv/kernel sec=krb5:krb5i:krb5p,rw
  KRB5_KTNAME=$SERVER_KEYTAB rpc.svcgssd -p nfs/main 3>&-
  measure_flavors kernel /srv/kernel
}

ours_is_no_slower() {
  local flavor workload server rate
  local -A ours=()
  expect_number "$(/busybox wc -l </out/speed.tsv)" -eq 24
  while read -r flavor workload server rate; do
    if [[ $server == ours ]]; then
      ours[$flavor $workload]=$rate
    else
      expect_number "${ours[$flavor $workload]}" -ge "$rate"
    fi
  done </out/speed.tsv
}

scenario() {
  prepare set_up
  check ours
  check kernel
  check ours_is_no_slower
}
