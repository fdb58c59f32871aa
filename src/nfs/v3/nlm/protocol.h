// The messages of NLM version 4 (RFC 1813, appendix II, and X/Open's XNFS, chapter 14).
#pragma once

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

// None unless `operation` is a basic one or its one-way form.
std::optional<Operation> basic_form(Operation operation);

std::string decode_cookie(rpc::XdrReader& in);
LockArguments decode_request(rpc::XdrReader& in, Operation operation);
void encode_request(rpc::XdrWriter& out, const LockArguments& request);
void encode_answer(rpc::XdrWriter& out, const LockArguments& request, const LockResults& answer);

}  // namespace nfs::v3::nlm
