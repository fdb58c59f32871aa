// The numbers, names and sizes that the protocols' servers share with the proxy.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace nfs {

inline constexpr uint32_t kNfsProgram = 100003;
inline constexpr uint32_t kMountProgram = 100005;
inline constexpr uint32_t kQuotaProgram = 100011;
inline constexpr uint32_t kLockProgram = 100021;
inline constexpr uint32_t kAclProgram = 100227;

inline constexpr uint32_t kMountVersion = 3;
inline constexpr uint32_t kLockVersion = 4;
inline constexpr uint32_t kAclVersion = 3;

// The most that one READ or WRITE moves.
inline constexpr uint32_t kMaxTransferBytes = 1 << 20;
inline constexpr size_t kWordBytes = 4;
inline constexpr size_t kAttributes3Bytes = 84;  // fattr3.

// RFC 1813, section 3.
enum class Procedure3 : uint32_t {
  kNull,
  kGetattr,
  kSetattr,
  kLookup,
  kAccess,
  kReadlink,
  kRead,
  kWrite,
  kCreate,
  kMkdir,
  kSymlink,
  kMknod,
  kRemove,
  kRmdir,
  kRename,
  kLink,
  kReaddir,
  kReaddirplus,
  kFsstat,
  kFsinfo,
  kPathconf,
  kCommit,
};

// Whether a repeat of the call must get the first reply, and not run again.
constexpr bool is_non_idempotent(Procedure3 procedure) {
  switch (procedure) {
    // A WRITE that is still running when it is sent again could otherwise land after a later one,
    // or after a truncation.
    case Procedure3::kWrite:
    case Procedure3::kSetattr:
    case Procedure3::kCreate:
    case Procedure3::kMkdir:
    case Procedure3::kSymlink:
    case Procedure3::kMknod:
    case Procedure3::kRemove:
    case Procedure3::kRmdir:
    case Procedure3::kRename:
    case Procedure3::kLink:
      return true;
    default:
      return false;
  }
}

// The one NFSACL procedure that is not idempotent.
inline constexpr uint32_t kSetAclProcedure = 2;
// MNT, the one procedure of MOUNT whose results have a status.
inline constexpr uint32_t kMountProcedure = 1;

// Programs and their procedures, by number, as statistics name them.
inline constexpr std::string_view kNfs3Name = "nfs3";
inline constexpr std::array<std::string_view, 22> kNfs3ProcedureNames = {
    "NULL",    "GETATTR",     "SETATTR", "LOOKUP", "ACCESS",   "READLINK", "READ",   "WRITE",
    "CREATE",  "MKDIR",       "SYMLINK", "MKNOD",  "REMOVE",   "RMDIR",    "RENAME", "LINK",
    "READDIR", "READDIRPLUS", "FSSTAT",  "FSINFO", "PATHCONF", "COMMIT"};

inline constexpr std::string_view kNfs4Name = "nfs4";
inline constexpr std::array<std::string_view, 2> kNfs4ProcedureNames = {"NULL", "COMPOUND"};
inline constexpr std::string_view kNfs4OperationsName = "nfs4op";

inline constexpr std::string_view kAclName = "nfsacl3";
inline constexpr std::array<std::string_view, 3> kAclProcedureNames = {"NULL", "GETACL", "SETACL"};

inline constexpr std::string_view kMountName = "mount3";
inline constexpr std::array<std::string_view, 6> kMountProcedureNames = {
    "NULL", "MNT", "DUMP", "UMNT", "UMNTALL", "EXPORT"};

}  // namespace nfs
