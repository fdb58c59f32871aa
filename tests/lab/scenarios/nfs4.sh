# shellcheck shell=bash disable=SC2034
# NFSv4.1 and 4.2 on a directory export, with the kernel's client over RDMA. nfs4_pair.sh has locks
# and recovery. LAB_SEED chooses the random sequences, and LAB_STEPS their length.
needs=(bin/nfs-rdma-proxy lab/{file-sizes,data-exerciser,random-operations})
disks=(600M)
packages=(nfs4-acl-tools)

SEED=${LAB_SEED:-1}
STEPS=${LAB_STEPS:-1500}

on_mount() {
  mount_ours /mnt/data "$1"
  defer unmount /mnt/data
  "${@:2}"
}

# How many calls of one kind the client has made on /mnt/data.
client_calls() { mount_stats /mnt/data | /busybox awk -v name="$1:" '$1 == name { print $2 }'; }

the_readmes_command_gives_4_2() {
  /busybox mkdir -p /mnt/data
  mount -o rdma "$ADDRESS:/data" /mnt/data
  defer unmount /mnt/data
  expect_transport /mnt/data rdma
  expect_match "$(mount_stats /mnt/data)" 'vers=4.2,rsize=1048576,wsize=1048576'
  workload_file_sizes_in_chunks /mnt/data /srv/data
  stats_is procedures.nfs4op.WRITE.calls -gt 0
}

exercise_data() {
  defer /busybox rm /srv/data/exercised
  data-exerciser /mnt/data/exercised /srv/data/exercised "$SEED" $((STEPS / 4))
}

# transcribe SERVER VERSION DISK_FOLDER EXPORT
transcribe() {
  "mount_$1" /mnt/random "vers=$2,actimeo=3600" "$4"
  /busybox mkdir -m 777 "$3/random-$2"
  random-operations "/mnt/random/random-$2" "$3/random-$2" "$SEED" "$STEPS" >"/out/random-$2-$1.txt"
  unmount /mnt/random
}

random_operations_match_the_kernels() {
  local word
  kernel_server_start
  defer kernel_server_stop
  transcribe kernel "$1" /srv/kernel /srv/kernel
  transcribe ours "$1" /srv/data /data
  /busybox diff -U 2 "/out/random-$1-kernel.txt" "/out/random-$1-ours.txt" | /busybox head -n 40
  for word in ok EACCES EPERM ENOENT EEXIST; do /busybox grep -q "$word" "/out/random-$1-ours.txt"; done
}

# Linux 6.1's tmpfs has no extended attributes for users, and only XFS and btrfs clone.
prepare_disk() {
  disk_format xfs /dev/vda
  disk_mount xfs /dev/vda /srv/disk
  /busybox mkdir -m 777 /srv/disk/{source,export}
}

on_disk_mount() {
  mount_ours /mnt/data vers=4.2 /disk
  defer unmount /mnt/data
  "$@"
}

rsync_keeps_extended_attributes() {
  local long
  long=$(printf 'x%.0s' {1..20000})
  echo contents >/srv/disk/source/file
  setfattr -n user.short -v value /srv/disk/source/file
  setfattr -n user.long -v "$long" /srv/disk/source/file
  rsync -aAX /srv/disk/source /mnt/data/
  drop_caches
  expect_equal "$(getfattr --absolute-names --only-values -n user.long /mnt/data/source/file)" "$long"
  expect_equal "$(cd /srv/disk/export && getfattr -d source/file)" "$(cd /srv/disk && getfattr -d source/file)"
}

acls_map_to_posix_ones_and_are_inherited() {
  /busybox mkdir -m 700 /mnt/data/shared
  nfs4_setfacl -a A::1001:rwaDxtcy,A:fdi:1001:rwaDxtcy /mnt/data/shared
  expect_match "$(getfacl -pn /srv/disk/export/shared)" 'user:1001:rwx.*default:user:1001:rwx'
  (umask 077 && echo root >/mnt/data/shared/file)
  as_user alice /busybox sh -c 'echo alice >>/mnt/data/shared/file'
  expect_failure 'Permission denied' as_user bob /busybox cat /mnt/data/shared/file
  expect_match "$(nfs4_getfacl /mnt/data/shared/file)" 'A::1001:rwa'
}

bytes_on_the_wire() {
  stats_load
  echo $((${STATS[rdma.received_bytes]} + ${STATS[rdma.sent_bytes]}))
}

a_clone_moves_no_data() {
  local before moved
  /busybox head -c 1000000 /busybox >/srv/disk/export/original
  /busybox dd if=/dev/zero bs=1M count=200 >>/srv/disk/export/original
  defer /busybox rm /srv/disk/export/{original,duplicate}
  before=$(bytes_on_the_wire)
  cp --reflink=always /mnt/data/{original,duplicate}
  moved=$(($(bytes_on_the_wire) - before))
  note "cloning 200 MiB put $moved bytes on the wire"
  expect_number "$moved" -lt 20000
  cmp /srv/disk/export/{original,duplicate}
}

# On tmpfs, where cp cannot clone.
a_copy_stays_on_the_server() {
  /busybox head -c 3000000 /dev/urandom >/srv/data/original
  cp /mnt/data/{original,duplicate}
  cmp /srv/data/{original,duplicate}
  expect_number "$(client_calls COPY)" -gt 0
  expect_equal "$(client_calls WRITE)" 0
}

holes_are_made_and_found() {
  fallocate -l 8M /mnt/data/sparse
  expect_number "$(stat -c %b /srv/disk/export/sparse)" -ge 16384
  /busybox dd if=/busybox of=/mnt/data/sparse bs=1M count=1 seek=4 conv=notrunc,fsync
  fallocate -p -o 0 -l 4M /mnt/data/sparse
  expect_number "$(stat -c %b /srv/disk/export/sparse)" -le 8200
  expect_match "$(xfs_io -r -c 'seek -d 0' /mnt/data/sparse)" 'DATA[[:space:]]+4194304'
  expect_number "$(client_calls SEEK)" -gt 0
}

# delegate NAME: a file that the client may cache without asking.
delegate() {
  local granted
  granted=$(stats_value nfs4.delegations_granted)
  echo old >"/srv/data/$1"
  expect_equal "$(<"/mnt/data/$1")" old
  stats_is nfs4.delegations_granted -gt "$granted"
}

shows() { [[ $(<"$1") == "$2" ]]; }

local_changes_recall_delegations() {
  local opens start
  delegate written
  opens=$(client_calls OPEN_NOATTR)
  expect_equal "$(</mnt/data/written)" old
  expect_equal "$(client_calls OPEN_NOATTR)" "$opens"
  start=$(now_ms)
  echo new >/srv/data/written
  note "the local writer waited $(($(now_ms) - start)) ms"
  expect_equal "$(</mnt/data/written)" new

  delegate replaced
  echo new >/srv/data/replacement
  /busybox mv /srv/data/{replacement,replaced}
  wait_until 10 shows /mnt/data/replaced new
  wait_until 10 stats_is nfs4.delegations -le 1
  stats_is nfs4.delegations_revoked -eq 0
}

version_3_recalls_delegations() {
  mount_ours /mnt/old
  defer unmount /mnt/old
  delegate shared
  echo new >/mnt/old/shared
  expect_equal "$(</mnt/data/shared)" new
  stats_is nfs4.delegations_revoked -eq 0
}

a_removed_file_stays_usable() (
  exec 4>/mnt/data/removed
  exec 5</mnt/data/removed
  /busybox rm /srv/data/removed
  /busybox dd if=/busybox bs=4k count=8 conv=fsync >&4
  drop_caches
  cmp -n 32768 /busybox - <&5
)

the_root_lists_only_what_may_be_mounted() {
  mount_ours /mnt/root vers=4.2 /
  defer unmount /mnt/root
  defer /busybox umount /mnt/root/data
  expect_equal "$(cd /mnt/root && echo *)" 'data disk'
  echo through >/mnt/root/data/crossed
  expect_equal "$(</srv/data/crossed)" through
  expect_failure 'No such file' mount_ours /mnt/foreign vers=4.2 /foreign
  expect_failure 'not supported' mount_ours /mnt/foreign vers=4.0
}

connections_with_data() { mount_stats /mnt/data | awk '$1 == "xprt:" && $2 == "rdma" && $13 > 0' | wc -l; }

a_trunked_mount_uses_both_devices() {
  add_second_rdma_device
  with_server "server.listen=$ADDRESS $SECOND_ADDRESS" 'export.clients=*' server.workers=2
  mount_ours /mnt/data vers=4.2,max_connect=2
  defer unmount /mnt/data
  MOUNT_HOST=$SECOND_ADDRESS mount_ours /mnt/second vers=4.2,max_connect=2
  defer unmount /mnt/second
  verified_load /mnt/data --size=8m >/dev/null
  expect_equal "$(connections_with_data)" 2
  expect_match "$(rdma resource show qp)" "link $RDMA_DEVICE/.*link $SECOND_RDMA_DEVICE/"
  stats_is nfs4.clients -eq 1
}

# Linux 6.1 ignores nconnect for version 4 over RDMA.
connections_share_one_session() {
  local transport=rdma
  [[ $(</proc/sys/kernel/osrelease) != 6.1.* ]] || transport=tcp
  with_server server.workers=2
  mount_ours /mnt/data "vers=4.2,nconnect=4,proto=$transport"
  defer unmount /mnt/data
  verified_load /mnt/data --size=8m >/dev/null
  stats_is "$transport.connections" -eq 4
  stats_is nfs4.clients -eq 1
}

versions_chooses_what_is_offered() {
  server_start server.versions=3
  mount -o rdma,nolock "$ADDRESS:/data" /mnt/data
  expect_match "$(mount_stats /mnt/data)" 'vers=3,'
  unmount /mnt/data
  server_stop
  with_server server.versions=4.1
  mount -o rdma "$ADDRESS:/data" /mnt/data
  expect_match "$(mount_stats /mnt/data)" 'vers=4.1,'
  unmount /mnt/data
  expect_failure 'not supported|not registered' mount_ours /mnt/data
}

scenario() {
  local version
  prepare prepare_disk
  prepare server_start server.portmap=off \
    'export /disk.path=/srv/disk/export' "export /disk.clients=$NETWORK" 'export /disk.squash=none' \
    'export /foreign.path=/srv/disk/source' 'export /foreign.clients=203.0.113.0/24'
  check the_readmes_command_gives_4_2
  matrix_check file_sizes-4.1 on_mount vers=4.1 workload_file_sizes_in_chunks /mnt/data /srv/data
  matrix_check file_sizes-tcp on_mount vers=4.2,proto=tcp workload_file_sizes /mnt/data /srv/data
  for version in 4.1 4.2; do
    matrix_check "source_tree-$version" on_mount "vers=$version" workload_source_tree /mnt/data
    matrix_check "data_exerciser-$version" on_mount "vers=$version" exercise_data
    matrix_check "random_operations-$version" random_operations_match_the_kernels "$version"
  done
  check rsync_keeps_extended_attributes on_disk_mount rsync_keeps_extended_attributes
  check acls on_disk_mount acls_map_to_posix_ones_and_are_inherited
  matrix_check holes_are_made_and_found on_disk_mount holes_are_made_and_found
  matrix_check a_clone_moves_no_data on_disk_mount a_clone_moves_no_data
  matrix_check a_copy_stays_on_the_server on_mount vers=4.2 a_copy_stays_on_the_server
  check local_changes_recall_delegations on_mount vers=4.2 local_changes_recall_delegations
  matrix_check version_3_recalls_delegations on_mount vers=4.2 version_3_recalls_delegations
  matrix_check a_removed_file_stays_usable on_mount vers=4.2 a_removed_file_stays_usable
  matrix_check the_root_lists_only_what_may_be_mounted
  prepare server_stop

  matrix_check connections_share_one_session
  matrix_check versions_chooses_what_is_offered
  matrix_check a_trunked_mount_uses_both_devices
}
