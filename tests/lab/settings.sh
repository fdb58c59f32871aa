# shellcheck shell=bash disable=SC2034
# What a scenario may declare, with the defaults. docs/internals/lab.md describes them.
needs=()
packages=()
disks=()
device=rxe
guests=1
cpus=1
numa_nodes=1
memory_mib=1024
count_instructions=no
check_seconds=180
in_make_test=yes
