# shellcheck shell=bash disable=SC2034
# One exports file, served by the kernel's server and then by ours. Each client address gets the
# same answers from both, for each path and user, on NFSv3 and 4.2.
needs=(bin/nfs-rdma-proxy)
disks=(32M 16M 16M 16M)
in_make_test=no
check_seconds=900

SITE=/srv/site
# A connection within the guest comes from the address that it goes to, so each of these is a client.
declare -A CLIENTS=(
  [admin]=192.0.2.11      # Named by itself, and in the network.
  [desk]=192.0.2.12       # Only in the network.
  [node]=203.0.113.21     # Its name matches the pattern, and it is in the netgroup.
  [builder]=203.0.113.22  # Only in the netgroup.
  [stranger]=203.0.113.23 # It has no name.
)
PATHS=(home home/alice home/archive tools public 'team files' scratch secret unlisted)

write_exports() {
  /busybox mkdir -p /etc/exports.d
  /busybox cat >/etc/exports <<END
# The least specific come first, so that the order on the line cannot be what decides.
$SITE/home    @builders(ro,sync,no_subtree_check) \\
              *.cluster.example(rw,sync,no_subtree_check) \\
              192.0.2.0/255.255.255.0(rw,sync,no_subtree_check) \\
              admin.example(rw,sync,no_root_squash,no_subtree_check)
$SITE/home/archive  admin.example(ro,no_subtree_check)

$SITE/tools   -no_subtree_check,insecure 192.0.2.0/24 192.0.2.8/29(rw) @builders(rw,no_root_squash)
$SITE/public  *(ro,all_squash,insecure,no_subtree_check) retired.example(rw,no_subtree_check)
"$SITE/team files"  192.0.2.0/24(rw,all_squash,anonuid=1002,anongid=1002,no_subtree_check)  # bob
$SITE/secret  192.0.2.12(sec=krb5p,rw,no_subtree_check) 192.0.2.0/24(sec=krb5p,rw,sec=sys,ro,no_subtree_check)
END
  /busybox cat >/etc/exports.d/scratch.exports <<END
$SITE/scr\\141tch node?.cluster.example(rw,async,no_wdelay,anonuid=-2,anongid=-2,no_subtree_check)
END
  echo "$SITE/unlisted *(rw)" >/etc/exports.d/old.exports.bak
}

write_exports_with_a_root() {
  /busybox rm -r /etc/exports.d
  /busybox cat >/etc/exports <<END
$SITE  192.0.2.0/24(ro,fsid=0,no_subtree_check)
$SITE/bound  192.0.2.0/24(rw,no_subtree_check)
END
}

write_exports_with_nesting() {
  /busybox rm -r /etc/exports.d
  /busybox cat >/etc/exports <<END
$SITE/pool  -rw,no_subtree_check 192.0.2.0/24(crossmnt) @builders
$SITE/pool/own  -no_subtree_check admin.example(ro) node1.cluster.example(rw)
$SITE/pool/guarded  desk.example(rw,crossmnt,sec=krb5p,no_subtree_check)
$SITE/unmounted  *(rw,mountpoint,no_subtree_check)
$SITE/gone  *(rw,no_subtree_check)
END
}

# fill PATH
fill() {
  install -d -m 777 "$SITE/$1"
  echo "$1" >"$SITE/$1/readme"
  install -m 600 -o alice "$SITE/$1/readme" "$SITE/$1/alices"
  install -m 600 "$SITE/$1/readme" "$SITE/$1/roots"
}

# add_disk DEVICE PATH: until the check ends.
add_disk() {
  disk_format ext4 "$1"
  disk_mount ext4 "$1" "$SITE/$2"
  defer /busybox umount -l "$SITE/$2"
  fill "$2"
}

set_up_site() {
  local client path
  for client in "${!CLIENTS[@]}"; do /busybox ip address add "${CLIENTS[$client]}/32" dev lab0; done
  printf '%s %s\n' "${CLIENTS[admin]}" admin.example "${CLIENTS[desk]}" desk.example \
    "${CLIENTS[node]}" node1.cluster.example "${CLIENTS[builder]}" 'builder.example builder' >>/etc/hosts
  echo 'builders (builder,,) (node1.cluster.example,,)' >/etc/netgroup
  disk_format ext4 /dev/vda
  disk_mount ext4 /dev/vda $SITE
  for path in '' "${PATHS[@]}"; do fill "$path"; done
}

# What one user can do in a folder, as one line. It runs in busybox's shell.
# shellcheck disable=SC2016
TRY_FOLDER='
  cd "$1" || exit
  echo -n "lists" *
  for name in readme alices roots; do
    if text=$({ read -r line <$name && echo "$line"; } 2>&1); then echo -n "; $name is [$text]"
    else echo -n "; $name: ${text##*: }"; fi
  done
  if text=$({ echo data >made; } 2>&1); then echo "; makes a file as $(/busybox stat -c %u:%g made)"; /busybox rm made
  else echo "; cannot write: ${text##*: }"; fi'

# try_mount SERVER CLIENT OPTIONS PATH [FOLDER...]: a line for each user and for each folder below,
# or one for a refusal. The reason for that goes to the log, since the client words it by the step
# at which it was refused.
try_mount() {
  local user folder
  if ! MOUNT_HOST=${CLIENTS[$2]} "mount_$1" /mnt/site "proto=tcp,$3" "$4" >&2; then
    echo "$2 $3 $4: refused"
    return
  fi
  for user in root alice; do
    echo "$2 $3 $4 $user: $(as_user $user /busybox sh -c "$TRY_FOLDER" - /mnt/site)"
  done
  for folder in "${@:5}"; do
    echo "$2 $3 $4 then $folder: $(as_user alice /busybox sh -c "$TRY_FOLDER" - "/mnt/site/$folder")"
  done
  unmount /mnt/site
}

# try_all SERVER VERSION
try_all() {
  local client path
  for client in admin desk node builder stranger; do
    for path in "${PATHS[@]}"; do
      # See an_inner_export_keeps_its_rules.
      [[ $2-$client-$path == 4.2-admin-home/archive ]] || try_mount "$1" $client "vers=$2" "$SITE/$path"
    done
  done
  for path in home tools; do try_mount "$1" desk "vers=$2,noresvport" "$SITE/$path"; done
}

# try_below_root SERVER
try_below_root() {
  try_mount "$1" desk vers=4.2 /
  try_mount "$1" desk vers=4.2 /tools
  try_mount "$1" desk vers=4.2 /bound
  try_mount "$1" desk vers=3 $SITE/tools
  try_mount "$1" stranger vers=4.2 /
}

# try_nested SERVER
try_nested() {
  local client version path
  for version in 3 4.2; do
    for client in admin desk node builder; do
      try_mount "$1" $client vers=$version $SITE/pool plain own
      for path in plain own; do try_mount "$1" $client vers=$version $SITE/pool/$path; done
    done
    try_mount "$1" desk vers=$version $SITE/pool/link
  done
  # NFSv4 differs here, as docs/guide/moving.md says.
  for path in pool/guarded/disk unmounted gone; do try_mount "$1" desk vers=3 $SITE/$path; done
  try_mount "$1" admin vers=3 $SITE/pool/guarded/disk
}

start_kernel() {
  kernel_server_start
  exportfs -r || true # It fails for the retired host, and exports the rest.
}

start_ours() {
  server_start 'server.listen=*' server.portmap=off server.grace=0 server.exports_file=/etc/exports \
    export.path= export.clients= export.squash=
}

# same_answers NAME FUNCTION [ARGUMENT...]
same_answers() {
  start_kernel
  "$2" kernel "${@:3}" >"/out/$1-kernel.txt"
  kernel_server_stop
  start_ours
  defer server_stop
  "$2" ours "${@:3}" >"/out/$1-ours.txt"
  diff "/out/$1-kernel.txt" "/out/$1-ours.txt"
  note "$(/busybox wc -l <"/out/$1-ours.txt") answers"
}

# expect_answer NAME QUESTION REGEX: two servers that refused everybody would agree too.
expect_answer() { expect_match "$(/busybox grep -F "$2" "/out/$1-ours.txt")" "$3"; }

site_is_the_same() {
  same_answers "v$1" try_all "$1"
  expect_answer "v$1" "admin vers=$1 $SITE/home root:" 'roots is .* as 0:0'
  expect_answer "v$1" "desk vers=$1 $SITE/home root:" 'roots: Permission denied.* as 65534:65534'
  expect_answer "v$1" "node vers=$1 $SITE/home alice:" 'as 1001:1001'
  expect_answer "v$1" "builder vers=$1 $SITE/home alice:" 'alices is .*Read-only'
  expect_answer "v$1" "stranger vers=$1 $SITE/home:" refused
  expect_answer "v$1" "desk vers=$1 $SITE/secret:" refused
}

root_is_the_same() {
  write_exports_with_a_root
  defer write_exports
  /busybox mkdir $SITE/bound
  /busybox mount --bind $SITE/scratch $SITE/bound
  defer unmount $SITE/bound
  same_answers root try_below_root
  expect_match "$(</out/root-ours.txt)" 'vers=4.2 /tools alice: [^;]*; readme is \[tools\]'
  expect_match "$(/busybox grep -F '/bound alice' /out/root-ours.txt)" 'as 1001:1001'
}

nesting_is_the_same() {
  local version
  write_exports_with_nesting
  defer write_exports
  fill pool
  fill unmounted
  /busybox ln -s plain $SITE/pool/link
  add_disk /dev/vdb pool/plain
  add_disk /dev/vdc pool/own
  add_disk /dev/vdd pool/guarded/disk
  same_answers nested try_nested
  for version in 3 4.2; do
    expect_answer nested "desk vers=$version $SITE/pool then plain:" 'is .pool/plain.*as 1001:1001'
    expect_answer nested "desk vers=$version $SITE/pool then own:" 'is .pool/own.*as 1001:1001'
    expect_answer nested "admin vers=$version $SITE/pool then own:" 'is .pool/own.*Read-only'
    expect_answer nested "builder vers=$version $SITE/pool then plain:" 'readme: .*o such file'
  done
  expect_answer nested "desk vers=3 $SITE/pool/guarded/disk:" refused
}

# On one file system, the kernel's NFSv4 applies the rules of the export above.
an_inner_export_keeps_its_rules() {
  start_kernel
  expect_match "$(try_mount kernel admin vers=4.2 $SITE/home/archive)" 'as 0:0'
  kernel_server_stop
  start_ours
  defer server_stop
  expect_match "$(try_mount ours admin vers=4.2 $SITE/home/archive)" 'Read-only.*Read-only'
}

# The server has yet to learn the client's name when the request for a connection comes.
a_named_client_mounts_over_rdma_at_once() {
  start_ours
  defer server_stop
  MOUNT_HOST=${CLIENTS[node]} mount_ours /mnt/site vers=4.2 $SITE/scratch
  defer unmount /mnt/site
  expect_equal "$(</mnt/site/readme)" scratch
  expect_equal "$(stats_value rdma.refused)" 0
}

# a_client_waits_for_a_name_server VERSION OPERATION: after a restart, nothing knows its name at first.
a_client_waits_for_a_name_server() {
  local file=/mnt/site/waited-$1
  /busybox rm -r /etc/exports.d
  echo "$SITE/tools admin.example(rw)" >/etc/exports
  defer write_exports
  start_ours
  defer server_stop
  MOUNT_HOST=${CLIENTS[admin]} mount_ours /mnt/site "vers=$1,proto=tcp,actimeo=0" $SITE/tools
  defer /busybox umount -l /mnt/site
  server_stop
  /busybox cp /etc/hosts /etc/nsswitch.conf /tmp
  defer /busybox cp /tmp/hosts /tmp/nsswitch.conf /etc
  /busybox sed -i /admin.example/d /etc/hosts
  /busybox sed -i 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf
  echo 'nameserver 127.0.0.1' >/etc/resolv.conf
  server_launch
  expect_match "$(server_log)" 'no name server answers'

  { /busybox stat /mnt/site && echo text >"$file"; } &
  local writer=$!
  wait_until 60 stats_is "procedures.$2.calls" -gt 1
  kill -0 "$writer"
  /busybox cp /tmp/hosts /etc
  wait "$writer"
  expect_equal "$(<"$SITE/tools/waited-$1")" text
}

scenario() {
  prepare set_up_site
  prepare write_exports
  check site-v3 site_is_the_same 3
  check site-v4.2 site_is_the_same 4.2
  check an_inner_export_keeps_its_rules
  check root_is_the_same
  check nesting_is_the_same
  check a_named_client_mounts_over_rdma_at_once
  check name_server-v3 a_client_waits_for_a_name_server 3 nfs3.GETATTR
  check name_server-v4.2 a_client_waits_for_a_name_server 4.2 nfs4.COMPOUND
}
