// The duplicate request cache: the first results of calls that must not run twice.
#pragma once

#include <memory>

#include "rpc/dispatch/call.h"

namespace rpc {

// A call is known by the client's address (not its port, which changes when it reconnects), the
// service, XID, procedure, identity, length and first argument bytes. Each group of procedures has
// room of its own, so a flood of writes cannot push out a rename. When that is full, an expired
// reply goes, or else the oldest of the host that has the most. Headers are not kept, since a
// verifier belongs to one copy of a call.
//
// Threads: any, since a client may reconnect to another worker.
class ReplyCache {
  struct Entry;
  class Shard;

 public:
  static constexpr size_t kDefaultEntriesPerProcedure = 8192;
  // Larger results are not kept. No NFSv3 reply that needs keeping comes near this.
  static constexpr size_t kMaxResultBytes = 1024;

  enum class Found {
    kNothing,
    kRunning,  // The first call still runs, and the repeat's connection has closed.
    kResults,
  };

  // The duty to run a call. If it ends without keep(), a repeat runs the call again.
  class Claim {
   public:
    Claim() = default;
    Claim(const Claim&) = delete;
    ~Claim() {
      if (entry_ != nullptr) finish(nullptr);
    }

    // Does nothing if the call was not claimed.
    void keep(const XdrWriter& reply, size_t results_position) {
      if (entry_ == nullptr) return;
      const Message results = reply.message().with_start_replaced(results_position);
      finish(results.whole_size() <= kMaxResultBytes ? &results : nullptr);
    }

   private:
    friend class ReplyCache;
    void finish(const Message* results);

    Shard* shard_ = nullptr;
    Entry* entry_ = nullptr;
  };

  explicit ReplyCache(size_t entries_per_procedure = kDefaultEntriesPerProcedure,
                      io::Duration lifetime = std::chrono::minutes(5));
  ~ReplyCache();

  // For a call that has been verified and unwrapped. A new one sets `claim`. A repeat gets the
  // first results appended to call.reply, and waits for them if need be.
  io::Task<Found> begin(Call& call, uint32_t group, Claim& claim);

  // What a cache of the default size takes when it is full of the largest results.
  static size_t most_bytes();

 private:
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace rpc
