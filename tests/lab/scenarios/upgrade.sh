# shellcheck shell=bash disable=SC2034
# dpkg installs today's packages over the release's, under systemd, while the peer writes and holds
# locks. systemd runs as the first process of its own namespaces in the main guest.
needs=(deb/SHA256SUMS released-packages/{from-c,from-c++,with-jemalloc} lab/lock-file)
packages=(systemd)
guests=2
disks=(128M)
in_make_test=no
# shellcheck source=tests/lab/guest/witnesses.sh
. tests/lab/guest/witnesses.sh

UNIT=nfs-rdma-proxy.service
PACKAGES=(nfs-rdma-proxy librdmapool0 librdmapool-jemalloc0 librdmapool-dev)
CONF=/etc/nfs-rdma-proxy.conf
KEY=/var/lib/nfs-rdma-proxy/handle.key
SYSTEM_PATH=/usr/sbin:/usr/bin

# in_system COMMAND...: where systemd is. The build folder is not on its PATH.
in_system() {
  nsenter --target "$(</run/lab/systemd.pid)" --mount --pid env PATH=$SYSTEM_PATH "$@" 3>&-
}

systemd_is_up() {
  /busybox pidof systemd >/run/lab/systemd.pid &&
    [[ $(in_system systemctl is-system-running 2>&1) == @(running|degraded) ]]
}

boot_systemd() {
  env -i container=lab unshare --pid --fork --mount-proc /usr/lib/systemd/systemd --unit=multi-user.target \
    >>/out/systemd.log 2>&1 3>&- &
  disown $!
  wait_until 120 systemd_is_up
}

# Changes to /usr stay in the guest's memory.
make_system_writable() {
  local unit
  mkdir -p /srv/usr/{changes,work} /var/lib/dpkg/{info,updates} /etc/systemd/system
  /busybox mount -t overlay usr /usr \
    -o lowerdir=/host/tools/usr:/host/kernel/usr:/host/usr,upperdir=/srv/usr/changes,workdir=/srv/usr/work
  # A host that is a container has this, so that packages start no services there. A server has none.
  rm -f /usr/sbin/policy-rc.d
  : >/var/lib/dpkg/status
  cp -r /host/etc/ld.so.conf* /etc
  cp --remove-destination /host/etc/ld.so.cache /etc
  # With a machine id, systemd does not take this for a first boot and enable every unit.
  printf '%032x\n' 1 >/etc/machine-id
  for unit in getty.target console-getty.service systemd-{logind,sysusers,tmpfiles-setup,tmpfiles-setup-dev}.service \
    ldconfig.service dbus.{service,socket}; do
    ln -s /dev/null "/etc/systemd/system/$unit"
  done
}

# install_from FOLDER. dpkg knows of no other package here, so tests/packaging checks the dependencies.
install_from() {
  in_system dpkg --force-depends --auto-deconfigure --install "$BIN/$1"/*.deb
  # The package that would do this on dpkg's trigger is not on record either.
  in_system ldconfig
}

unit_property() { in_system systemctl show --value --property "$1" $UNIT; }
expect_unit() { expect_equal "$(unit_property UnitFileState) $(unit_property ActiveState)" "$1"; }
server_says() { in_system nfs-rdma-proxy stats --json | jq --raw-output "$1"; }
server_shows() { [[ $(server_says "$1") == true ]]; }
show_journal() { in_system journalctl --no-pager --unit $UNIT >/out/journal.log; }

set_up_client() {
  statd_start
  MOUNT_HOST=$MAIN_ADDRESS mount_ours /mnt/v3 vers=3,lock
  hold_locks v3
}

run_the_release() {
  defer show_journal
  install_from released-packages
  printf '%s\n' '[server]' "listen = $ADDRESS" 'rdma = required' "grace = $((15 * LAB_TIME_SCALE))s" \
    '[export /data]' 'path = /srv/data' "clients = $NETWORK" 'squash = none' >$CONF
  in_system systemctl enable --now $UNIT
  expect_equal "$(server_says .server.version)" 0.1.0
  on_peer set_up_client
}

an_upgrade_under_load_keeps_everything() {
  local load kept
  defer show_journal
  kept=$(sha256sum $CONF $KEY)
  on_peer witness_load v3 1 384k &
  load=$!
  wait_until 60 loads_have_begun /srv/data 1 v3
  install_from deb
  expect_loads_unfinished /srv/data 1 v3
  expect_unit 'enabled active'
  expect_equal "$(server_says .server.version)" "$(dpkg-deb --field "$BIN"/deb/nfs-rdma-proxy_*.deb Version)"
  expect_equal "$(sha256sum $CONF $KEY)" "$kept"
  expect_equal "$(in_system dpkg --verify "${PACKAGES[@]}")" ''
  wait $load || fail "$(</out/fio-v3-1.out)"
  expect_loads_on_disk /srv/data 1 v3
  wait_until 60 server_shows '.locks.reclaimed >= 2'
  expect_locks_held /srv/data v3
  on_peer expect_no_lock_was_lost
}

# run_old PROGRAM [SETTINGS]
run_old() { in_system "$BIN/released-packages/$1" "${@:2}"; }

programs_built_against_the_release_run() {
  expect_equal "$(compgen -G '/usr/lib/librdmapool*' || true)" ''
  expect_match "$(in_system ldd "$BIN/released-packages/from-c")" /lib/x86_64-linux-gnu/librdmapool.so.0
  expect_equal "$(run_old from-c)" 'lkey 42'
  expect_equal "$(run_old with-jemalloc strategy=jemalloc)" 'lkey 42'
  expect_equal "$(run_old from-c++)" 'the same buffer'
}

the_unit_serves_an_exports_file() {
  defer show_journal
  expect_equal "$(stat -c %a /var/log/nfs-rdma-proxy)" 750
  echo "/srv/kernel $NETWORK(rw,no_root_squash)" >/etc/exports
  sed -i '/^\[server\]/a exports_file = /etc/exports' $CONF
  in_system systemctl reload $UNIT
  on_peer eval "MOUNT_HOST=$MAIN_ADDRESS mount_ours /mnt/v4 vers=4.2 /srv/kernel"
  on_peer cp /busybox /mnt/v4/copy
  cmp /busybox /srv/kernel/copy
  on_peer unmount /mnt/v4
}

removing_stops_the_server_and_leaves_its_files() {
  local kept
  kept=$(sha256sum $CONF $KEY)
  expect_unit 'enabled active'
  in_system dpkg --purge "${PACKAGES[@]}"
  is_gone nfs-rdma-proxy
  expect_equal "$(sha256sum $CONF $KEY)" "$kept"
  expect_equal "$(find /etc/systemd /srv/usr/changes -name '*rdma*' ! -type c)" ''
}

a_first_installation_starts_nothing() {
  defer in_system dpkg --purge "${PACKAGES[@]}"
  install_from deb
  expect_unit 'disabled inactive'
}

# an_upgrade_keeps STATES SYSTEMCTL_COMMAND: twice, since debhelper starts to keep a record at the first.
an_upgrade_keeps() {
  defer in_system dpkg --purge nfs-rdma-proxy
  in_system dpkg --force-depends --install "$BIN"/released-packages/nfs-rdma-proxy_*.deb
  sed -i /^exports_file/d $CONF
  in_system systemctl "$2" $UNIT
  for _ in 1 2; do
    in_system dpkg --force-depends --install "$BIN"/deb/nfs-rdma-proxy_*.deb
    expect_unit "$1"
  done
}

scenario() {
  prepare disk_format ext4 /dev/vda
  prepare disk_mount ext4 /dev/vda /srv/data
  prepare make_system_writable
  prepare boot_systemd
  prepare run_the_release
  check_seconds=400 check an_upgrade_under_load_keeps_everything
  check programs_built_against_the_release_run
  check the_unit_serves_an_exports_file
  check removing_stops_the_server_and_leaves_its_files
  check a_first_installation_starts_nothing
  check a_disabled_unit_stays_disabled an_upgrade_keeps 'disabled active' start
  check a_stopped_unit_stays_stopped an_upgrade_keeps 'enabled inactive' enable
}
