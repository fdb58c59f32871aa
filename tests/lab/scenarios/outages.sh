# shellcheck shell=bash disable=SC2034
# Links, clients and devices that fail under load. The server is in the main guest and is never
# restarted; the client is the peer.
needs=(bin/nfs-rdma-proxy)
guests=2
MOUNT_HOST=$MAIN_ADDRESS

listener_is() {
  stats_load
  local name
  for name in "${!STATS[@]}"; do
    [[ $name == listeners.*.transport && ${STATS[$name]} == rdma ]] || continue
    [[ ${STATS[${name%.*}.state]} == "$1" ]]
    return
  done
  fail "stats shows no RDMA listener"
}

# start_load FIO_OPTION...: returns once writes arrive, with the load's process id in `load`.
start_load() {
  local before
  before=$(stats_value rdma.read_chunks)
  on_peer load_until_told --size=4m --rate=1m "$@" &
  load=$!
  wait_until 60 stats_is rdma.read_chunks -gt $((before + 2))
}

# The load must go on, and end with every byte right.
finish_load() {
  local before
  before=$(stats_value rdma.calls)
  wait_until 90 stats_is rdma.calls -gt "$before"
  on_peer /busybox touch /tmp/enough
  wait "$load"
}

a_device_that_appears_after_the_start() {
  remove_rdma_device
  server_start server.rdma=auto pool.max_unused=0
  listener_is waiting
  restore_rdma_device
  wait_until 20 listener_is listening
  # By default the client waits a minute for a reply that was lost with the link.
  if runs_whole_matrix; then on_peer mount_ours /mnt/data; else on_peer mount_ours /mnt/data timeo=100; fi
}

no_call_for_three_seconds() {
  local calls
  calls=$(stats_value rdma.calls)
  pause 3
  [[ $(stats_value rdma.calls) == "$calls" ]]
}

the_link_goes_down_under_load() {
  start_load
  cut_link
  # What had arrived before the cut can take seconds to be counted.
  wait_until 20 no_call_for_three_seconds
  mend_link
  finish_load
}

the_device_is_replaced_under_load() {
  local accepted
  accepted=$(stats_value rdma.accepted)
  start_load
  remove_rdma_device
  wait_until 20 listener_is waiting
  wait_until 20 stats_is pool.devices -eq 0
  restore_rdma_device
  finish_load
  listener_is listening
  stats_is rdma.accepted -gt "$accepted"
}

a_client_dies_in_mid_write() {
  start_load --rate=0 --bs=1m --loops=1000
  wait_until 60 stats_is memory.leased_bytes -gt 0
  peer_cut_power
  kill "$load"
  wait_until 90 stats_is memory.leased_bytes -eq 0
  MOUNT_HOST=$ADDRESS mount_ours /mnt/data
  echo served >/mnt/data/after
  unmount /mnt/data
  expect_equal "$(</srv/data/after)" served
}

an_address_appears_and_moves_to_another_device() {
  local late=192.0.2.9 device
  add_second_rdma_device
  with_server server.rdma=auto "server.listen=$late" 'export.clients=*'
  expect_match "$(server_log)" "does not have the address $late"
  for device in lab1 lab0; do
    wait_until 20 listener_is waiting
    ip address add $late/32 dev $device
    wait_until 20 listener_is listening
    MOUNT_HOST=$late mount_ours /mnt/data
    echo $device >/mnt/data/where
    unmount /mnt/data
    expect_equal "$(</srv/data/where)" $device
    ip address delete $late/32 dev $device
  done
}

# A wildcard listener hears nothing of a removal, yet the kernel waits for the server to let go.
an_idle_wildcard_server_lets_a_device_go() {
  with_server 'server.listen=*'
  MOUNT_HOST=$ADDRESS mount_ours /mnt/data
  unmount /mnt/data
  wait_until 20 stats_is rdma.connections -eq 0
  remove_rdma_device
  restore_rdma_device
  MOUNT_HOST=$ADDRESS mount_ours /mnt/data
  unmount /mnt/data
  expect_equal "$(stats_value pool.devices)" 1
}

scenario() {
  prepare a_device_that_appears_after_the_start
  check the_link_goes_down_under_load
  check the_device_is_replaced_under_load
  check a_client_dies_in_mid_write
  prepare server_stop
  check an_idle_wildcard_server_lets_a_device_go
  check an_address_appears_and_moves_to_another_device
}
