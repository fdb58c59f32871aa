// The numbers of NFS version 3 (RFC 1813).
#pragma once

#include <cstdint>

#include "nfs/numbers.h"

namespace nfs::v3 {

inline constexpr uint32_t kProgram = kNfsProgram;
inline constexpr uint32_t kVersion = 3;

using Procedure = Procedure3;

enum class Status : uint32_t {
  kOk = 0,
  kPerm = 1,
  kNoEnt = 2,
  kIo = 5,
  kNxIo = 6,
  kAcces = 13,
  kExist = 17,
  kXDev = 18,
  kNotDir = 20,
  kIsDir = 21,
  kInval = 22,
  kFBig = 27,
  kNoSpc = 28,
  kRoFs = 30,
  kMLink = 31,
  kNameTooLong = 63,
  kNotEmpty = 66,
  kDQuot = 69,
  kStale = 70,
  kBadHandle = 10001,
  kNotSync = 10002,
  kBadCookie = 10003,
  kNotSupp = 10004,
  kTooSmall = 10005,
  kServerFault = 10006,
  kBadType = 10007,
  kJukebox = 10008,
  kWrongSecurity = 10016,  // Never sent: the whole call is refused as too weak.
};

}  // namespace nfs::v3
