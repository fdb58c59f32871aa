// Giving read delegations, and getting them back (RFC 8881, 10.4).
#pragma once

#include "nfs/fs/file_system.h"
#include "nfs/v4/clients/client_table.h"

namespace nfs::v4 {

struct DelegationCounts {
  uint64_t granted = 0;
  uint64_t recalled = 0;
  uint64_t revoked = 0;
};

// Each stands on an fs::ReadLease, which is what notices a writer. Thread-safe.
class Delegations {
 public:
  Delegations(io::Duration patience, ClientTable& clients, std::shared_ptr<Background> background)
      : patience_(patience), clients_(clients), background_(std::move(background)) {}

  // The client has just opened `file` for reading, as `open`. None if it gets no delegation.
  io::Task<std::optional<Stateid>> grant(const ClientRef& client, const Principal& opener,
                                         const Route& route, fs::FileSystem& files,
                                         const fs::FileRef& file, const fs::Handle& handle,
                                         const OpenFileRef& open);

  // For an open that denies reading. False if nobody has a delegation of the file.
  bool recall_from_all(const fs::Handle& file);
  void recall_everything();

  DelegationCounts counts() const { return {granted_, recalled_, revoked_}; }

 private:
  static constexpr size_t kRememberedRecalls = 4096;

  std::optional<StateSerial> reserve(Client& client, const fs::Handle& handle, uint64_t inode);
  void start_recall(const ClientRef& client, StateSerial serial);
  io::Task<> recall(std::weak_ptr<Client> holder, StateSerial serial);
  void revoke(Client& client, StateSerial serial);
  std::atomic<io::Clock::time_point>& contended_until(uint64_t inode);

  const io::Duration patience_;
  ClientTable& clients_;
  const std::shared_ptr<Background> background_;
  std::array<std::atomic<io::Clock::time_point>, kRememberedRecalls> contended_until_{};
  std::atomic<uint64_t> granted_ = 0;
  std::atomic<uint64_t> recalled_ = 0;
  std::atomic<uint64_t> revoked_ = 0;
};

}  // namespace nfs::v4
