// The security contexts that clients have set up, for all transports and workers.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <string>

#include "io/address.h"
#include "io/time.h"
#include "rpc/gss/sequence_window.h"
#include "rpc/gss/tokens.h"
#include "rpc/gss/wire.h"

namespace rpc::gss {

inline constexpr size_t kMaxPrincipalBytes = 512;

// Thread-safe.
class Context {
 public:
  // Its handle is random, so that none from an earlier run is taken for it.
  Context(std::string principal_name, std::unique_ptr<Tokens> its_tokens,
          io::Clock::time_point its_expiry);

  // False for a replay.
  bool take_sequence(uint32_t sequence) {
    const std::lock_guard lock(mutex_);
    return window_.take(sequence);
  }

  const ContextHandle handle;
  const std::string principal;
  const PrincipalId principal_id;
  const std::unique_ptr<Tokens> tokens;
  const io::Clock::time_point expiry;

 private:
  std::mutex mutex_;
  SequenceWindow window_;
};

// A client whose context is pushed out sets up another, and its programs see nothing of that.
//
// Threads: any.
class ContextTable {
 public:
  static constexpr size_t kMaxContexts = 32768;
  // So that one user's contexts, or copies of one token, push out nobody else's.
  static constexpr size_t kMaxOfPrincipalAtHost = 256;
  static constexpr size_t kContextBytes = 3 << 10;  // With its keys, window, name and indexes.

  explicit ContextTable(size_t max_contexts = kMaxContexts) : max_contexts_(max_contexts) {}

  // Expired contexts go first, and then those that have been unused for longest.
  void add(std::shared_ptr<Context> context, const io::Host& host);
  // Null if there is none. It may have expired.
  std::shared_ptr<Context> find(Bytes handle);
  void remove(const Context& context);

  // Removes those that have expired, and counts the rest.
  size_t count_live();
  uint64_t evictions() const { return evictions_; }

 private:
  using Owner = std::pair<PrincipalId, io::Host>;
  using Handles = std::list<ContextHandle>;
  using ByExpiry = std::multimap<io::Clock::time_point, ContextHandle>;

  struct Entry {
    std::shared_ptr<Context> context;
    Handles::iterator in_all;
    std::map<Owner, Handles>::iterator owner;
    Handles::iterator in_owners;
    ByExpiry::iterator in_expiries;
  };

  // These two need the mutex.
  void erase(ContextHandle handle);
  void erase_expired();

  const size_t max_contexts_;
  std::atomic<uint64_t> evictions_ = 0;
  std::mutex mutex_;
  std::map<ContextHandle, Entry> entries_;
  // In the order of their last use.
  Handles all_;
  std::map<Owner, Handles> by_owner_;
  ByExpiry by_expiry_;
};

}  // namespace rpc::gss
