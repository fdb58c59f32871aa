// Who makes a call, and what it works on.
#pragma once

#include <cstring>
#include <optional>

#include "io/address.h"
#include "io/list.h"
#include "rpc/dispatch/load/load_table.h"
#include "rpc/wire/xdr.h"

namespace rpc {

class LoadMeter;

struct Origin {
  bool operator==(const Origin&) const = default;

  io::Host client{};
  std::optional<uint32_t> uid;      // Before any squashing. None if the call states none.
  const LoadRow* target = nullptr;  // The export's or the upstream's.
};

// Where a connection's calls are counted.
struct ConnectionRows {
  io::Host host{};
  LoadTable::HeldRow client;
  LoadRow* target = nullptr;  // Unless a call names an export.
};

// A file handle, of any version of NFS.
class HandleBytes {
 public:
  static constexpr size_t kMaxBytes = 128;

  // An overlong one names nothing.
  void assign(Bytes handle) {
    size_ = handle.size() <= kMaxBytes ? handle.size() : 0;
    if (size_ > 0) std::memcpy(bytes_.data(), handle.data(), size_);
  }
  std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, kMaxBytes> bytes_{};
  size_t size_ = 0;
};

// A call's part in the statistics. The program says what it learns, and the last word counts.
//
// Threads: only the call's loop.
class CallActivity : public io::ListNode {
 public:
  static constexpr size_t kMaxParts = 128;

  // `id` stands for `name`, and saves looking that up.
  void note_export(uint64_t id, std::string_view name);
  void note_file(Bytes handle) { file_.assign(handle); }
  // `name` must last for good.
  void note_operation(std::string_view name) { operation_ = name; }
  // For a call that is made of numbered operations. Those past kMaxParts are left out.
  void note_part(uint8_t number) {
    if (part_count_ < kMaxParts) parts_[part_count_++] = number;
  }

  std::span<const uint8_t> parts() const { return {parts_.data(), part_count_}; }
  io::Clock::time_point began() const { return began_; }

 private:
  friend class LoadMeter;

  LoadMeter* meter_ = nullptr;
  const ConnectionRows* rows_ = nullptr;
  io::Clock::time_point began_;
  std::optional<uint32_t> uid_;
  size_t received_bytes_ = 0;
  LoadRow* target_ = nullptr;
  std::string_view operation_;
  HandleBytes file_;
  size_t part_count_ = 0;
  std::array<uint8_t, kMaxParts> parts_{};
};

}  // namespace rpc
