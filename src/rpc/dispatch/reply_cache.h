// The duplicate request cache: first replies to calls that must not run twice.
#pragma once

#include <memory>

#include "rpc/dispatch/call.h"

namespace rpc {

// A call is known by the client's address (not its port, which changes when it reconnects), XID,
// procedure, identity, length and first argument bytes. Each procedure has room of its own, so a
// flood of writes cannot push out a rename. When that is full the oldest reply goes first, and
// nothing more is allocated.
//
// Threads: any, since a client may reconnect to another worker.
class ReplyCache {
  struct Entry;
  class Shard;

 public:
  static constexpr size_t kDefaultEntriesPerProcedure = 8192;
  // Larger replies are not kept. No NFSv3 reply that needs keeping comes near this.
  static constexpr size_t kMaxReplyBytes = 1024;

  // The duty to run a call. If it ends without keep(), a repeat runs the call again.
  class Claim {
   public:
    Claim() = default;
    Claim(Claim&& other) noexcept
        : shard_(other.shard_), entry_(std::exchange(other.entry_, nullptr)) {}
    ~Claim();

    void keep(const Message& reply);

   private:
    friend class ReplyCache;
    Claim(Shard* shard, Entry* entry) : shard_(shard), entry_(entry) {}

    Shard* shard_ = nullptr;
    Entry* entry_ = nullptr;
  };

  explicit ReplyCache(size_t entries_per_procedure = kDefaultEntriesPerProcedure,
                      io::Duration lifetime = std::chrono::minutes(5));
  ~ReplyCache();

  // For a new call, a claim. For a repeat, none: call.reply is then the first reply, waited for
  // if need be, or is empty if the connection closed meanwhile.
  io::Task<std::optional<Claim>> begin(Call& call);

 private:
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace rpc
