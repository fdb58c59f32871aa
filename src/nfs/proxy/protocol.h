// The few numbers and sizes of NFS that a forwarder needs (RFC 1813, RFC 7530, RFC 8881, RFC 7862).
#pragma once

#include <cstddef>
#include <cstdint>

#include "nfs/v3/protocol.h"

namespace nfs::proxy {

inline constexpr uint32_t kNfsProgram = v3::kProgram;
inline constexpr uint32_t kMountProgram = 100005;
inline constexpr uint32_t kAclProgram = 100227;
inline constexpr uint32_t kMountVersion = 3;

inline constexpr uint32_t kNullProcedure = 0;
inline constexpr uint32_t kCompoundProcedure = 1;

// The largest READ or WRITE that the transports carry.
inline constexpr uint32_t kMaxTransferBytes = 1 << 20;

inline constexpr size_t kWordBytes = 4;
inline constexpr size_t kAttributes3Bytes = 84;
inline constexpr size_t kStateIdBytes = 16;

inline constexpr uint32_t kSetAclProcedure = 2;

enum class Operation4 : uint32_t {
  kAccess = 3,
  kGetAttributes = 9,
  kGetHandle = 10,
  kLookUp = 15,
  kLookUpParent = 16,
  kVerifyDifferent = 17,
  kOpenAttributes = 19,
  kPutHandle = 22,
  kPutPublicHandle = 23,
  kPutRootHandle = 24,
  kRead = 25,
  kReadDirectory = 26,
  kReadLink = 27,
  kRenew = 30,
  kRestoreHandle = 31,
  kSaveHandle = 32,
  kVerify = 37,
  kSequence = 53,
  kReadPlus = 68,
};

}  // namespace nfs::proxy
