# shellcheck shell=bash disable=SC2034
# RPCSEC_GSS through the proxy, with a realm that lives and dies with the guest.
needs=(bin/nfs-rdma-proxy lab/file-sizes)
disks=(256M)
in_make_test=no
# shellcheck source=tests/lab/proxy/nas.sh
. "${REPO:-/repo}/tests/lab/proxy/nas.sh"
# shellcheck source=tests/lab/kerberos/realm.sh
. "${REPO:-/repo}/tests/lab/kerberos/realm.sh"

# Clients ask for the service under the proxy's name, "main", so the upstream needs that key.
upstream_takes_the_key() { KRB5_KTNAME=$SERVER_KEYTAB on_host nas rpc.svcgssd -p nfs/main; }

# kerberos_sizes VERSION FLAVOR
kerberos_sizes() {
  mounted /mnt/a "vers=$1,sec=$2"
  expect_match "$(mount_stats /mnt/a)" "sec=$2,"
  through_proxy workload_file_sizes /mnt/a /srv/kernel
}

refused_with_squashing() {
  proxy_start upstream.squash=root
  expect_failure 'denied|not permitted' mount_ours /mnt/a vers=4.2,sec=krb5 /srv/kernel
  expect_match "$(server_log)" 'Kerberos needs squash = none'
}

scenario() {
  local version flavor
  prepare nas_start sec=krb5:krb5i:krb5p
  prepare realm_start
  prepare kerberos_client_start
  prepare upstream_takes_the_key
  prepare proxy_start
  for version in 3 4.2; do
    for flavor in krb5 krb5i krb5p; do check "$flavor-v$version" kerberos_sizes $version $flavor; done
  done
  check refused-with-squashing refused_with_squashing
}
