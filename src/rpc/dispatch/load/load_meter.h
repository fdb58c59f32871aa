// Counts one worker's calls by client, export and upstream, and more finely while someone watches.
#pragma once

#include <memory>
#include <unordered_map>

#include "rpc/dispatch/load/call_activity.h"
#include "rpc/dispatch/load/heavy_hitters.h"

namespace rpc {

// One origin's use of one file.
struct FileUse {
  struct View {
    const Origin& origin;
    const HandleBytes& file;
  };

  explicit FileUse(const View& view) : origin(view.origin), file(view.file) {}
  bool operator==(const View& other) const {
    return origin == other.origin && file.text() == other.file.text();
  }

  Origin origin;
  HandleBytes file;
};

// The calls that ended on one worker while it was watched. Each is in just one of the three, so
// that it costs one look-up.
struct LoadWindow : io::ListNode {
  HeavyHitters<FileUse> files;
  HeavyHitters<Origin> origins;  // Calls with no file, and what `files` had no room for.
  Load rest;                     // What `origins` had no room for.
};

struct RunningCall {
  Origin origin;
  HandleBytes file;
  std::string_view operation;
  io::Duration age{};
};

// Once a connection and an export have their rows, a call takes no lock and allocates nothing.
//
// Threads: only the worker's loop, except table().
class LoadMeter {
 public:
  explicit LoadMeter(std::shared_ptr<LoadTable> table) : table_(std::move(table)) {}

  // Strangers get no rows of their own, or they could use them all up.
  ConnectionRows rows_for(const io::Address& peer, bool is_stranger,
                          const std::optional<std::string>& upstream);

  // `rows` must last until end().
  void begin(CallActivity& call, const ConnectionRows& rows, std::optional<uint32_t> uid,
             size_t received_bytes) {
    call.meter_ = this;
    call.rows_ = &rows;
    call.began_ = io::Clock::now();
    call.uid_ = uid;
    call.received_bytes_ = received_bytes;
    call.target_ = rows.target;
    call.operation_ = {};
    call.file_.assign({});
    call.part_count_ = 0;
    running_.push_back(call);
  }
  void end(CallActivity& call, io::Duration elapsed, size_t sent_bytes, bool has_failed);

  // Until `window` is unlinked.
  void watch(LoadWindow& window) { windows_.push_back(window); }
  // The oldest first.
  std::vector<RunningCall> oldest_calls(size_t most);
  size_t running_calls();

  const LoadTable& table() const { return *table_; }

 private:
  friend class CallActivity;

  LoadRow& row_of_export(uint64_t id, std::string_view name);
  void add_to_windows(const CallActivity& call, const Load& load);

  const std::shared_ptr<LoadTable> table_;
  std::unordered_map<uint64_t, LoadRow*> exports_;
  std::pair<uint64_t, LoadRow*> last_export_;
  io::List<CallActivity> running_;
  io::List<LoadWindow> windows_;
};

}  // namespace rpc
