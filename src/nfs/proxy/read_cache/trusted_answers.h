// NFSv3 answers that are given again for a while, without asking the upstream.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "io/list.h"
#include "io/time.h"
#include "nfs/proxy/settings.h"
#include "rpc/wire/xdr.h"

namespace nfs::proxy {

// A question is any bytes that say who asks what. When it is full, the oldest answer goes.
// Thread-safe.
class TrustedAnswers {
 public:
  static size_t most_bytes(const CacheSettings& settings);

  // Forgets every answer if the settings differ.
  void configure(const CacheSettings& settings);
  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }

  // Appends the answer to `out`. False if there is none.
  bool recall(rpc::Bytes question, rpc::XdrWriter& out);
  // Its time runs from when it was `asked`.
  void keep(rpc::Bytes question, rpc::Bytes answer, io::Clock::time_point asked);

 private:
  struct Entry : io::ListNode {
    size_t charged_bytes() const;

    std::string question;
    std::string answer;
    io::Clock::time_point expiry;
  };

  void remove(Entry& entry);

  std::atomic<bool> is_on_ = false;
  std::mutex mutex_;
  io::Duration trust_{};
  size_t limit_bytes_ = 0;
  size_t held_bytes_ = 0;
  io::List<Entry> by_age_;
  std::unordered_map<std::string_view, std::unique_ptr<Entry>> by_question_;
};

}  // namespace nfs::proxy
