# shellcheck shell=bash disable=SC2154 # The scenario's settings are in lower case.
# A guest, once the host's files are mounted: sets up the system, then runs the scenario's checks
# (main) or the commands that main sends (peer). Descriptor 3 is the line to the host.

# shellcheck source=/dev/null
. /out/environment.sh
BIN=/repo/$OUT
export PATH=$BIN/bin:$BIN/lab:/usr/sbin:/usr/bin HOME=/root LC_ALL=C

for part in ../settings system checks expect peer server kernel_server mounts workloads faults; do
  # shellcheck source=/dev/null
  . "/repo/tests/lab/guest/$part.sh"
done
cd /repo || exit
# shellcheck source=/dev/null
. /out/scenario.sh || exit

# Counting instructions, the clock leaps ahead whenever the guest is idle. Only the host's limits,
# which are in real time, mean anything then.
[[ $count_instructions == no ]] || LAB_TIME_SCALE=$((LAB_TIME_SCALE * 1000))

ulimit -l unlimited
ulimit -n 65536
(strictly set_up_system)
# Testing the subshell directly would switch off errexit inside it.
status=$?
((status == 0)) || exit
exec {NEVER_READY}<>/run/never-ready {CHECK_STATUS}<>/run/check-status
export NEVER_READY CHECK_STATUS

if [[ $ROLE == peer ]]; then
  serve_main
else
  if ((guests == 2)); then prepare peer_boot; fi
  scenario
  tell_host finished
  pause 3600
fi
