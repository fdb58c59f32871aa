# shellcheck shell=bash
# Work to put on any mount. Each cleans up after itself.

# workload_file_sizes FOLDER [SERVER_FOLDER]: needs lab/file-sizes. With the folder behind the mount,
# also compares what reached it, so that a fault in WRITE cannot cancel one in READ.
workload_file_sizes() { file-sizes "$@"; }

# Runs the file sizes on an RDMA mount, and asserts that data moved in chunks both ways.
workload_file_sizes_in_chunks() {
  local reads writes
  reads=$(rdma_counter "$1" read_chunks)
  writes=$(rdma_counter "$1" write_chunks)
  workload_file_sizes "$@"
  expect_number "$(rdma_counter "$1" read_chunks)" -gt "$reads"
  expect_number "$(rdma_counter "$1" write_chunks)" -gt "$writes"
  expect_number "$(rdma_counter "$1" bad_replies)" -eq 0
}

lab_git() {
  GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' \
    git -c user.name=lab -c user.email=lab@localhost -c init.defaultBranch=main -c core.compression=0 \
    -c maintenance.auto=false "$@"
}

# Part of this project, and the kinds of entry that it lacks.
make_source_tree() {
  local tree=/tmp/source-tree/tree
  /busybox mkdir -p "$tree"/{empty,deep/er/still}
  /busybox cp -R /repo/mk /repo/tests/lab/guest /repo/tests/lab/run "$tree"
  /busybox head -c 300001 /busybox >"$tree/deep/er/still/binary"
  : >"$tree/deep/empty file"
  echo long >"$tree/deep/$(printf 'n%.0s' {1..255})"
  /busybox ln -s ../run "$tree/deep/symlink"
  /busybox ln "$tree/run" "$tree/deep/hard-link"
  /busybox chmod 400 "$tree/deep/er/still/binary"
  tar -C /tmp/source-tree --mtime=@1700000000 -cf /tmp/source-tree/tree.tar tree
  lab_git -C "$tree" init -q --template=
  lab_git -C "$tree" add .
  lab_git -C "$tree" commit -qm 'Add the tree'
  lab_git -C "$tree" repack -qadn
}

# Does the work in a new folder, and prints all that should not depend on the file system.
exercise_source_tree() (
  /busybox mkdir "$1"
  cd "$1" || exit
  tar -xf /tmp/source-tree/tree.tar
  rsync -aH tree/ copy/
  lab_git clone -q --template= --no-hardlinks /tmp/source-tree/tree clone
  # Forget the files, so that what follows is the server's word and not the client's memory.
  echo 2 >/proc/sys/vm/drop_caches
  lab_git -C clone status --porcelain --branch
  # A directory's size and link count, and block totals, are each file system's own.
  # shellcheck disable=SC2012 # ls is what is being tested.
  ls -lnR --time-style=+%s tree copy | /busybox awk '/^total/ { next } /^d/ { $2 = $5 = "" } { $1 = $1; print }'
  /busybox find tree copy clone -name .git -prune -o -type f -exec /busybox md5sum {} + | /busybox sort
  cd /
  rm -r "$1"
  [[ ! -e $1 ]]
)

# workload_source_tree FOLDER [SED_SCRIPT]: tar, rsync -a, git clone, ls -lR and rm -r must give there what they
# give in a local folder, once the script has taken from both what the server is known not to keep.
workload_source_tree() {
  local expected=/tmp/source-tree/expected
  if [[ ! -e $expected ]]; then
    make_source_tree
    exercise_source_tree /tmp/source-tree/local >$expected.partial
    /busybox mv $expected.partial $expected
  fi
  exercise_source_tree "$1/source-tree" >/tmp/source-tree/actual
  /busybox sed -E "${2:-}" $expected >$expected.kept
  /busybox sed -E -i "${2:-}" /tmp/source-tree/actual
  /busybox diff -u $expected.kept /tmp/source-tree/actual
  expect_match "$(<$expected)" 'clone/deep/er/still/binary'
}
