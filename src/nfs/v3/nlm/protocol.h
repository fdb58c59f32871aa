// The messages of NLM version 4 (RFC 1813, appendix II, and X/Open's XNFS, chapter 14).
#pragma once

#include <array>
#include <optional>
#include <string>

#include "nfs/fs/types.h"
#include "nfs/v3/nlm/refusing_program.h"

namespace nfs::v3::nlm {

enum class Operation : uint32_t {
  kNull = 0,
  kTest = 1,
  kLock = 2,
  kCancel = 3,
  kUnlock = 4,
  kGranted = 5,
  kTestMessage = 6,
  kLockMessage = 7,
  kCancelMessage = 8,
  kUnlockMessage = 9,
  kGrantedMessage = 10,
  kTestResult = 11,
  kLockResult = 12,
  kCancelResult = 13,
  kUnlockResult = 14,
  kGrantedResult = 15,
  kNotify = 16,  // Private to a lock manager and its status monitor.
  kShare = 20,
  kUnshare = 21,
  kUnmonitoredLock = 22,
  kFreeAll = 23,
};

// The five basic operations each have a one-way form, which is answered by a third procedure.
constexpr Operation message_form(Operation basic) {
  return static_cast<Operation>(static_cast<uint32_t>(basic) + 5);
}
constexpr Operation result_form(Operation basic) { return message_form(message_form(basic)); }

constexpr rpc::Procedure procedure_of(Operation operation) {
  return {kProgram, kVersion, static_cast<uint32_t>(operation)};
}

// A secret that statd gives back with its news, so that nobody else can make that up.
using MonitorCookie = std::array<std::byte, 16>;

enum class LockStatus : uint32_t {
  kGranted = 0,
  kDenied = 1,
  kNoLocks = 2,
  kBlocked = 3,
  kGracePeriod = 4,
  kDeadlock = 5,
  kReadOnly = 6,
  kStaleHandle = 7,
  kTooBig = 8,
  kFailed = 9,
};

// `nlm4_lock`.
struct WireLock {
  std::string caller_name;
  fs::Handle file;
  std::string owner_handle;
  uint32_t process = 0;
  uint64_t offset = 0;
  uint64_t length = 0;  // 0: to the end of the file, however it grows.
};

// The arguments of any basic operation. Fields that it does not have are left as they are here.
struct LockArguments {
  Operation operation = Operation::kTest;  // The basic one.
  bool one_way = false;
  bool monitored = true;     // False for NM_LOCK, whose client may have no status monitor.
  bool by_datagram = false;  // It came over UDP, so calls back to the client go that way too.
  std::string cookie;
  bool block = false;
  bool exclusive = false;
  WireLock lock;
  bool reclaim = false;
  uint32_t state = 0;  // The client's status monitor changes it at each boot.
};

struct LockResults {
  LockStatus status = LockStatus::kGranted;
  // Who is in the way, if a TEST is denied. The caller's name and the file are not sent.
  bool holder_is_exclusive = false;
  WireLock holder;
};

// The arguments of SHARE and UNSHARE.
struct ShareArguments {
  std::string cookie;
  std::string caller_name;
  fs::Handle file;
  std::string owner_handle;
  fs::DataAccess deny{};
  fs::DataAccess access{};
  bool reclaim = false;
};

// What statd says of a client that it watches.
struct RebootNotice {
  uint32_t state = 0;
  MonitorCookie cookie{};
};

// None unless `operation` is a basic one, its one-way form, or NM_LOCK.
std::optional<Operation> basic_form(Operation operation);

std::string decode_cookie(rpc::XdrReader& in);
LockArguments decode_request(rpc::XdrReader& in, Operation operation);
void encode_request(rpc::XdrWriter& out, const LockArguments& request);
void encode_answer(rpc::XdrWriter& out, const LockArguments& request, const LockResults& answer);

ShareArguments decode_share(rpc::XdrReader& in);
void encode_share_answer(rpc::XdrWriter& out, const ShareArguments& request, LockStatus status);
// Its name and state say nothing that the caller's address does not.
void skip_free_all(rpc::XdrReader& in);
RebootNotice decode_reboot_notice(rpc::XdrReader& in);

}  // namespace nfs::v3::nlm
