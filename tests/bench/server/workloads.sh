# shellcheck shell=bash disable=SC2034
# What the comparisons with the kernel's server run, in the lab and on two machines.

# fio's options. All use direct I/O on one file.
declare -A TRANSFERS=(
  [read-1m]='--rw=read --bs=1m --iodepth=4'
  [write-1m]='--rw=write --bs=1m --iodepth=4'
  [read-4k]='--rw=randread --bs=4k --iodepth=16'
  [write-4k]='--rw=randwrite --bs=4k --iodepth=16'
)
TRANSFER_ORDER=(read-1m read-4k write-1m write-4k)
FIO_OPTIONS=(--ioengine=libaio --direct=1 --thread --invalidate=0 --minimal)

# Prints each job's name and requests a second. In fio's terse format, the eighth and forty-ninth
# fields are those that read and write.
fio_rates() { awk -F';' '{ print $3, $8 + $49 }'; }

# Those of everyday-work.
EVERYDAY_STEPS=(create read list rename remove unpack remove-tree git-status epoch checkpoint)
