# shellcheck shell=bash disable=SC2034
# Follows the guide's main tasks, with the conf files as its pages give them.
needs=(bin/nfs-rdma-proxy)
in_make_test=no

# serve_as_in PAGE HEADING: with the first conf file below that heading, for the rest of this check.
serve_as_in() {
  /busybox awk -v heading="## $2" '
    $0 == heading { below = 1 }
    inside && /```/ { exit }
    inside { sub(/^ +/, ""); print }
    below && /```(ini|conf)/ { inside = 1 }' "/repo/docs/guide/$1" >"$(server_conf_file)"
  nfs-rdma-proxy doctor --config "$(server_conf_file)"
  server_launch
  defer server_stop
}

# mounted SOURCE FOLDER
mounted() {
  /busybox mkdir -p "$2"
  mount -o rdma "$1" "$2"
  defer unmount "$2"
  expect_transport "$2" rdma
}

a_first_mount() {
  serve_as_in start.md '2. Write the conf file'
  mounted 192.0.2.1:/data /mnt/data
  as_user alice touch /mnt/data/hello
  expect_equal "$(/busybox stat -c %U /srv/data/hello)" alice
}

an_exports_file_is_served() {
  echo "/srv/data $NETWORK(rw,sync,no_subtree_check)" >/etc/exports
  serve_as_in moving.md 'The steps'
  mounted 192.0.2.1:/srv/data /mnt/data
  as_user alice touch /mnt/data/moved
  expect_equal "$(/busybox stat -c %U /srv/data/moved)" alice
}

# with_upstream HOST ADDRESS EXPORT: a server on loopback that has only TCP, and one file.
with_upstream() {
  echo "$2 $1.example.net" >>/etc/hosts
  /busybox mkdir "/srv/$1"
  /busybox head -c 2097152 /dev/urandom >"/srv/$1/file"
  SERVER_NAME=$1 server_start "server.listen=$2" server.rdma=off server.portmap=off \
    "export $3.path=/srv/$1" "export $3.clients=127.0.0.0/8"
  defer eval "SERVER_NAME=$1 server_stop"
}

# has_cache_hits INDEX FILE ORIGINAL
has_cache_hits() {
  /busybox dd if="$2" iflag=direct bs=1M | /busybox cmp - "$3" || fail "$2 differs"
  stats_is "upstreams.$1.cache_hits" -gt 0
}

two_servers_are_fronted_with_a_cache() {
  with_upstream nas1 127.0.0.11 /vol/models
  with_upstream nas2 127.0.0.12 /vol/home
  /busybox mkdir /srv/scratch
  ip address add 192.0.2.11/24 dev lab0
  ip address add 192.0.2.12/24 dev lab0
  serve_as_in proxy.md 'Front several servers, with a cache'
  mounted 192.0.2.11:/vol/models /mnt/models
  mounted 192.0.2.12:/vol/home /mnt/home
  mounted 192.0.2.1:/scratch /mnt/scratch
  wait_until 60 has_cache_hits 0 /mnt/models/file /srv/nas1/file
  wait_until 60 has_cache_hits 1 /mnt/home/file /srv/nas2/file
}

scenario() {
  check a_first_mount
  check an_exports_file_is_served
  check two_servers_are_fronted_with_a_cache
}
