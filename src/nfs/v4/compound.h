// One COMPOUND call, as its operations see it (RFC 8881, 16.2).
#pragma once

#include "nfs/v4/wire/attributes.h"
#include "nfs/v4/worker.h"
#include "rpc/dispatch/call.h"

namespace nfs::v4 {

// The current or the saved file handle.
struct Location {
  bool is_set() const { return !handle.bytes().empty(); }

  fs::Handle handle;
  fs::FileRef file;  // Null in the pseudo root, and if it is barred.
  Stateid stateid = kInvalidStateid;
  // Its export does not take the call's flavor, so it only leads to other exports and to SECINFO.
  bool is_barred = false;
};

// It decides whether a handle whose export does not take the call's flavor is an error, or leaves
// the location barred (RFC 8881, 2.6.3.1.1).
enum class Move : uint8_t {
  kEnter,  // An error.
  kPut,    // An error, unless the next operation judges the flavor.
  kSave,   // Never an error.
};

// The slot that SEQUENCE took.
struct TakenSlot {
  uint32_t number = 0;
  bool must_keep_reply = false;
};

// Threads: only the call's loop.
struct Compound {
  Compound(Worker& serving, rpc::Call& served);

  // Makes `handle` the location, if the caller may use it.
  io::Task<Status> move_to(Location& location, fs::Handle handle, Move how = Move::kEnter);
  // Reads a stateid, which may stand for that of `location`.
  Stateid decode_stateid(const Location& location);

  // Holdings::check() on the current file, for an operation that changes or ends the holding.
  Result<Holding*> check_own(Holdings& holdings, const Stateid& stateid, Holding::Kind kind) const;

  // How much more the results may take: in the stream, and as the data of the next READ.
  size_t room_bytes() const;
  size_t room_for_data() const;
  // kOk if the results would be within every limit with `more_bytes` added.
  Status check_room(size_t more_bytes) const;
  void add_data(rdmapool::Slice data);

  Dialect dialect() {
    const bool has_names = call.security != rpc::Security::kSys;
    return {minor_version, shared.settings.lease, has_names ? &owners : nullptr};
  }
  bool is_last_operation() const { return index + 1 == operation_count; }

  Worker& worker;
  SharedState& shared;
  fs::FileSystem& files;
  rpc::Call& call;
  rpc::XdrReader in;
  rpc::XdrWriter& out;
  const access::Caller caller;
  const Principal principal;
  OwnerNames owners;

  uint32_t minor_version = 0;
  uint32_t operation_count = 0;
  uint32_t index = 0;                            // Of the operation that runs.
  io::Clock::time_point now = io::Clock::now();  // As of the last operation that could wait.
  Location current;
  Location saved;

  // These are SEQUENCE's to set. A repeat has no slot.
  ClientRef client;
  std::shared_ptr<Session> session;
  std::optional<TakenSlot> slot;
  std::vector<std::byte> first_reply;  // Of a repeat, if it was kept.

 private:
  bool next_operation_judges_flavor() const;
  size_t spare_bytes() const;
  size_t session_limit() const;
  size_t stream_limit() const;
  size_t next_chunk_bytes() const;

  size_t data_items_ = 0;
  size_t data_bytes_ = 0;
  size_t inline_data_bytes_ = 0;
};

using Handled = io::Task<Status>;

}  // namespace nfs::v4
