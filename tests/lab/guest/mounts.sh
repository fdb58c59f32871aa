# shellcheck shell=bash
# Mounting with the kernel's client, and reading its counters.

# The server to mount from; a scenario whose server is the other guest sets this.
MOUNT_HOST=$ADDRESS

# mount_stats FOLDER: its part of /proc/self/mountstats.
mount_stats() {
  /busybox awk -v folder="$1" '$1 == "device" { ours = $5 == folder } ours' /proc/self/mountstats
}

# expect_transport FOLDER rdma|tcp
expect_transport() { expect_match "$(mount_stats "$1")" "xprt:[[:space:]]+$2 "; }

# rdma_counter FOLDER read_chunks|write_chunks|reply_chunks|connects|bad_replies: the sum over the
# mount's connections. A WRITE's data comes in read chunks, and a READ's goes in write chunks.
rdma_counter() {
  local -A column=([connects]=5 [read_chunks]=13 [write_chunks]=14 [reply_chunks]=15 [bad_replies]=22)
  mount_stats "$1" | /busybox awk -v column="${column[$2]}" \
    '$1 == "xprt:" && $2 == "rdma" { sum += $column; seen = 1 } END { if (seen) print sum; exit !seen }'
}

# mount_at_ports SOURCE FOLDER OPTIONS RDMA_PORT TCP_PORT MOUNT_PORT
mount_at_ports() {
  local folder=$2 options=$3 transport=rdma port=$4
  if [[ ,$options, == *,proto=tcp,* ]]; then transport=tcp port=$5; else options+=,proto=rdma; fi
  [[ ,$options == *,vers=* ]] || options+=,vers=3
  [[ ,$options == *,port=* ]] || options+=,port=$port
  if [[ ,$options, == *,vers=3,* ]]; then
    [[ ,$options == *,mountport=* ]] || options+=,mountport=$6
    [[ ,$options, == *,lock,* ]] || options+=,nolock
    options+=,mountproto=tcp
  fi
  /busybox mkdir -p "$folder"
  mount.nfs "$1" "$folder" -o "${options#,},retry=0" || return
  expect_transport "$folder" "$transport"
}

# mount_ours FOLDER [OPTIONS [EXPORT]]: v3 over RDMA with nolock, unless the options have vers=,
# proto=tcp or lock. Asserts the transport.
mount_ours() { mount_at_ports "$MOUNT_HOST:${3:-/data}" "$1" "${2:-}" 20049 2049 20048; }

# mount_kernel FOLDER [OPTIONS [EXPORT]]: the same, from the kernel's server.
mount_kernel() {
  mount_at_ports "$MOUNT_HOST:${3:-/srv/kernel}" "$1" "${2:-}" \
    "$KERNEL_RDMA_PORT" "$KERNEL_TCP_PORT" "$KERNEL_MOUNT_PORT"
}

unmount() { /busybox umount "$1"; }
