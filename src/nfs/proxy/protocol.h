// The few numbers and sizes of NFSv4 that a forwarder needs (RFC 7530, RFC 8881, RFC 7862).
#pragma once

#include <cstddef>
#include <cstdint>

#include "nfs/numbers.h"

namespace nfs::proxy {

inline constexpr uint32_t kNullProcedure = 0;
inline constexpr uint32_t kCompoundProcedure = 1;

inline constexpr size_t kStateIdBytes = 16;

enum class Operation4 : uint32_t {
  kAccess = 3,
  kCommit = 5,
  kCreate = 6,
  kGetAttributes = 9,
  kGetHandle = 10,
  kLink = 11,
  kLookUp = 15,
  kLookUpParent = 16,
  kVerifyDifferent = 17,
  kOpen = 18,
  kOpenAttributes = 19,
  kPutHandle = 22,
  kPutPublicHandle = 23,
  kPutRootHandle = 24,
  kRead = 25,
  kReadDirectory = 26,
  kReadLink = 27,
  kRemove = 28,
  kRename = 29,
  kRenew = 30,
  kRestoreHandle = 31,
  kSaveHandle = 32,
  kSetAttributes = 34,
  kVerify = 37,
  kWrite = 38,
  kSequence = 53,
  kReadPlus = 68,
};

}  // namespace nfs::proxy
