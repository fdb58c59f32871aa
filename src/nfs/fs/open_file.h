// A regular file that a caller has opened.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::fs {

enum class OpenFor : uint8_t {
  kData,    // For one call.
  kClient,  // For data too, as long as a client keeps the file open: an NFSv4 open.
  kLocks,   // It reserves nothing.
  kShare,   // For FileSystem::reserve_share().
};

constexpr bool is_for_data(OpenFor purpose) {
  return purpose == OpenFor::kData || purpose == OpenFor::kClient;
}

// While it lasts, the file's data stays usable even if the file is removed, and nobody can open it
// for an access that this denies.
//
// Threads: any, so it may outlast the call that opened it.
// Ownership: the exports must outlive it.
class [[nodiscard]] OpenFile {
 public:
  // The back end's hold on the file.
  class Pin {
   public:
    virtual void close(DataAccess access, DataAccess deny, OpenFor purpose) = 0;
    // The same under every export. Files of different file systems may share one.
    virtual uint64_t inode() const = 0;
    // As io::path_of_descriptor() gives it.
    virtual std::string path() const = 0;

   protected:
    ~Pin() = default;
  };

  OpenFile(std::shared_ptr<Pin> pin, DataAccess access, DataAccess deny,
           OpenFor purpose = OpenFor::kData, io::Fd lock_descriptor = {})
      : pin_(std::move(pin)),
        access_(access),
        deny_(deny),
        purpose_(purpose),
        lock_descriptor_(std::move(lock_descriptor)) {}
  OpenFile(OpenFile&&) = default;
  ~OpenFile() {
    if (pin_) pin_->close(access_, deny_, purpose_);
  }

  const std::shared_ptr<Pin>& pin() const { return pin_; }
  uint64_t inode() const { return pin_->inode(); }
  DataAccess access() const { return access_; }
  DataAccess deny() const { return deny_; }
  bool may_move_data(DataAccess how) const {
    return is_for_data(purpose_) && includes(access_, how);
  }
  // For the back end, once it has changed what this reserves.
  void note_share(DataAccess access, DataAccess deny) {
    access_ = access;
    deny_ = deny;
  }

  // OpenFor::kLocks: an open file description of its own, which is read-write if the access
  // includes writing and the file can be written just now.
  io::Fd take_lock_descriptor() { return std::move(lock_descriptor_); }

 private:
  std::shared_ptr<Pin> pin_;
  DataAccess access_;
  DataAccess deny_;
  OpenFor purpose_;
  io::Fd lock_descriptor_;
};

}  // namespace nfs::fs
