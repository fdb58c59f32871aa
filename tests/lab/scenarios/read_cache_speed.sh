# shellcheck shell=bash disable=SC2034
# What the proxy's read cache gains, on a clock that counts instructions: beside the upstream's own
# RDMA, and behind a slow link. docs/reference/performance.md has the results.
needs=(bin/nfs-rdma-proxy)
count_instructions=yes
in_make_test=no
disks=(256M)
memory_mib=2048
check_seconds=900
# shellcheck source=tests/lab/proxy/nas.sh
. "${REPO:-/repo}/tests/lab/proxy/nas.sh"
# shellcheck source=tests/lab/proxy/cache.sh
. "${REPO:-/repo}/tests/lab/proxy/cache.sh"

make_files() {
  /busybox dd if=/dev/zero of=/srv/kernel/large bs=1M count=64
  /busybox mkdir /srv/kernel/small
  /busybox head -c $((200 * 16384)) /srv/kernel/large | split -b 16384 - /srv/kernel/small/
}

# read_rates: the medians of three warm runs, of 1 MiB and of 4 KiB reads a second on /mnt/a.
read_rates() {
  local workload
  /busybox dd if=/mnt/a/large of=/dev/null bs=16M iflag=direct 2>/dev/null
  for workload in '--rw=read --bs=1m --iodepth=4' '--rw=randread --bs=4k --iodepth=16 --io_size=8m'; do
    # shellcheck disable=SC2086 # Options are words.
    as_user alice fio --filename=/mnt/a/large --size=64m --ioengine=libaio --direct=1 --thread --readonly \
      --invalidate=0 --minimal --stonewall $workload --name={1,2,3} |
      cut -d';' -f8 | sort -n | sed -n 2p
  done | xargs
  unmount /mnt/a
}

beside_the_upstreams_rdma() {
  local version direct plain cached
  kernel_server_start
  defer kernel_server_stop
  local upstream=(server.portmap=off "upstream.address=$ADDRESS:$KERNEL_TCP_PORT" "upstream.mount_port=$KERNEL_MOUNT_PORT")
  for version in 3 4.2; do
    mount_kernel /mnt/a vers=$version
    direct=$(read_rates)
    server_start "${upstream[@]}"
    mount_ours /mnt/a vers=$version /srv/kernel
    plain=$(read_rates)
    server_stop
    server_start "${upstream[@]}" upstream.cache_size=128M
    mount_ours /mnt/a vers=$version /srv/kernel
    cached=$(read_rates)
    expect_number "$(stats_value upstream.cache_hits)" -ge 192
    server_stop
    note "v$version, 1 MiB and 4 KiB reads a second: direct $direct, proxy $plain, cached $cached"
    expect_number $((${cached% *} * 100)) -ge $((${direct% *} * 105))
  done
}

# read_times MOUNT_COMMAND...: milliseconds for the large file and the small ones, on a new mount.
read_times() {
  local start middle
  "$@"
  start=$(now_ms)
  /busybox dd if=/mnt/a/large of=/dev/null bs=1M 2>/dev/null
  middle=$(now_ms)
  /busybox cat /mnt/a/small/* >/dev/null
  echo "$((middle - start)) $(($(now_ms) - middle))"
  unmount /mnt/a
}

# behind_a_slow_link RATE ROUND_TRIP
behind_a_slow_link() {
  local direct cold warm trusted through=(mount_ours /mnt/a vers=3 /srv/kernel)
  on_host nas tc qdisc replace dev eth0 root netem rate "$1" delay "$2" limit 10000
  /busybox mkdir -p /mnt/a
  direct=$(read_times mount.nfs nas:/srv/kernel /mnt/a -o vers=3,proto=tcp,nolock)
  proxy_start server.portmap=off upstream.cache_size=128M
  cold=$(read_times "${through[@]}")
  warm=$(read_times "${through[@]}")
  proxy_start server.portmap=off upstream.{cache_size=128M,read_only=yes,cache_trust=60s}
  read_times "${through[@]}"
  trusted=$(read_times "${through[@]}")
  server_stop
  note "$1, $2; ms for the large file and the small ones: direct $direct, cold $cold, warm $warm, trusted $trusted"
  expect_number "${warm% *}" -lt "${direct% *}"
  expect_number "${trusted#* }" -lt "${direct#* }"
}

scenario() {
  prepare long_ago make_files
  check beside-rdma beside_the_upstreams_rdma
  prepare nas_start
  check link-1gbit behind_a_slow_link 1gbit 1ms
  check link-100mbit behind_a_slow_link 100mbit 1ms
}
