# shellcheck shell=bash disable=SC2034
# A realm that lives and dies with the main guest. Its server is mounted by name, as "main".

packages=(krb5-kdc krb5-admin-server krb5-user tcpdump)
SERVER_KEYTAB=/etc/nfs.keytab
KERBEROS_SETTINGS=("server.keytab=$SERVER_KEYTAB" 'export.sec=krb5p, krb5i, krb5' export.squash=root)
MOUNT_HOST=main

write_kerberos_conf() {
  /busybox cat >/etc/krb5.conf <<END
[libdefaults]
default_realm = LAB
dns_lookup_kdc = false
rdns = false
[realms]
LAB = {
  kdc = $MAIN_ADDRESS
}
END
  printf '[General]\nDomain = lab\n[Mapping]\nNobody-Group = nogroup\n' >/etc/idmapd.conf
}

# The clients' keys go to /out, which both guests see. The realm knows carol, and no machine does.
realm_start() {
  local name
  /busybox mkdir -p /var/lib/krb5kdc /etc/krb5kdc
  write_kerberos_conf
  kdb5_util create -s -P "$SRANDOM$SRANDOM"
  {
    echo "addprinc -randkey nfs/main"$'\n'"ktadd -k $SERVER_KEYTAB nfs/main"
    for name in host/main host/peer alice bob carol; do
      echo "addprinc -randkey $name"$'\n'"ktadd -k /out/${name#*/}.keytab $name"
    done
  } | kadmin.local
  krb5kdc 3>&-
}

# log_in USER [PRINCIPAL [KINIT_OPTION...]]: gives the user a ticket, by default its own.
log_in() {
  local principal=${2:-$1} cache
  cache=/tmp/krb5cc_$(/busybox id -u "$1")
  kinit -k -t "/out/$principal.keytab" -c "$cache.new" "${@:3}" "$principal"
  /busybox chown "$1" "$cache.new"
  /busybox mv "$cache.new" "$cache"
}

# Root then uses the machine's key.
kerberos_client_start() {
  write_kerberos_conf
  /busybox cp "/out/$ROLE.keytab" /etc/krb5.keytab
  /busybox mkdir -p /run/rpc_pipefs
  modprobe -a rpcsec_gss_krb5 nfsv4
  /busybox mount -t rpc_pipefs pipefs /run/rpc_pipefs
  rpc.gssd -p /run/rpc_pipefs 3>&-
  rpc.idmapd -p /run/rpc_pipefs 3>&-
  log_in alice
}

# mounted_with VERSION FLAVOR [OPTIONS]: /mnt/data, for the rest of this check.
mounted_with() {
  mount_ours /mnt/data "vers=$1,sec=$2${3:+,$3}"
  defer unmount /mnt/data
  expect_match "$(mount_stats /mnt/data)" "sec=$2,"
}

# The harness's loads run as a user with a ticket.
fio() { as_user alice fio "$@"; }
