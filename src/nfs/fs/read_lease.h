// What a read delegation stands on.
#pragma once

namespace nfs::fs {

// A promise that its holder is told when a file is about to change. Until the lease is destroyed,
// the server's calls leave the file as it is, and local programs wait to open it for writing, for
// as long as /proc/sys/fs/lease-break-time. Their other changes cannot be held up, and break the
// lease just afterwards.
//
// Threads: destroy it on any, a worker's too, but never inside its own `on_break`.
// Ownership: the exports must outlive it.
class ReadLease {
 public:
  virtual ~ReadLease() = default;
};

}  // namespace nfs::fs
