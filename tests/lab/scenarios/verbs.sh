# shellcheck shell=bash disable=SC2034
# Every Google Test program under tests/lab that no other scenario names, with two devices.

unclaimed_programs() {
  local folder program
  find tests/lab -name '*_test.cc' -printf '%h\n' | sort -u | while read -r folder; do
    program=${folder#tests/}
    program=${program//\//-}
    grep -qE -- "tests/$program([^-_[:alnum:]]|\$)" tests/lab/scenarios/*.sh || echo "$program"
  done
}

# shellcheck disable=SC2207 # Names are words, and a guest has no /dev/fd yet when it reads this.
programs=($(unclaimed_programs))
needs=("${programs[@]/#/tests/}")

both_devices_are_active() {
  add_second_rdma_device
  expect_match "$(</sys/class/infiniband/"$RDMA_DEVICE"/ports/1/state)" ACTIVE
  expect_match "$(</sys/class/infiniband/"$SECOND_RDMA_DEVICE"/ports/1/state)" ACTIVE
}

scenario() {
  local program
  prepare both_devices_are_active
  for program in "${programs[@]}"; do check_gtest "$program"; done
}
