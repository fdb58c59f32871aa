// The values that a file system takes and gives, in no NFS version's encoding.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "io/result.h"
#include "nfs/numbers.h"

namespace nfs::fs {

inline constexpr uint32_t kMaxNameBytes = 255;
inline constexpr uint32_t kMaxPathBytes = 4095;

enum class Failure : uint8_t {
  kNotPermitted,
  kNotFound,
  kIo,
  kNoDevice,
  kAccessDenied,
  kExists,
  kCrossDevice,
  kNotDirectory,
  kIsDirectory,
  kIsSymlink,            // Where a regular file is needed.
  kSymlinkNotDirectory,  // Where a directory is needed.
  kWrongType,            // A special file has no data, and only a symlink has a target.
  kInvalid,
  kBadName,  // Empty, or with a slash or a NUL.
  kTooLarge,
  kNoSpace,
  kReadOnly,
  kTooManyLinks,
  kNameTooLong,
  kNotEmpty,
  kQuota,
  kStale,      // The handle was good once.
  kBadHandle,  // It never was.
  kGuardMismatch,
  kBadCookie,
  kNotSupported,
  kBadType,
  kShareDenied,  // An open file denies this access, or has one that this would deny.
  kTryLater,     // Short of descriptors or memory, or a lease is being broken.
  kNoAttribute,  // No such extended attribute.
  kAttributeTooLarge,
  kPastEnd,        // A seek found nothing before the end of the file.
  kWrongSecurity,  // The caller's rule does not take its flavor.
};

template <class T>
using Result = io::Result<T, Failure>;

// Names a file for as long as it exists. Opaque to everything but the file system.
class Handle {
 public:
  static constexpr size_t kMaxBytes = 64;

  Handle() = default;
  // Overlong input gives the empty handle, which names nothing.
  explicit Handle(std::span<const std::byte> bytes)
      : size_(bytes.size() <= kMaxBytes ? static_cast<uint8_t>(bytes.size()) : 0) {
    std::copy_n(bytes.begin(), size_, bytes_.begin());
  }

  std::span<const std::byte> bytes() const { return {bytes_.data(), size_}; }
  auto operator<=>(const Handle&) const = default;
  // Every call compares one, and the default would go a byte at a time.
  bool operator==(const Handle& other) const {
    return size_ == other.size_ && std::memcmp(bytes_.data(), other.bytes_.data(), size_) == 0;
  }

 private:
  std::array<std::byte, kMaxBytes> bytes_{};
  uint8_t size_ = 0;
};

enum class FileType : uint8_t {
  kRegular,
  kDirectory,
  kBlockDevice,
  kCharacterDevice,
  kSymlink,
  kSocket,
  kFifo,
};

struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;
  bool operator==(const Time&) const = default;
};

struct DeviceNumber {
  uint32_t major_number = 0;
  uint32_t minor_number = 0;
};

// NFSv4's change attribute. It differs after each change that the server makes, also in one tick
// of the clock, and follows `changed` for those of local programs. Compare it only for equality.
enum class ChangeId : uint64_t { kUnknown = 0 };

struct Attributes {
  FileType type = FileType::kRegular;
  uint32_t mode = 0;  // The low twelve bits.
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size_bytes = 0;
  uint64_t used_bytes = 0;
  DeviceNumber device;
  uint64_t file_system_id = 0;
  uint64_t file_id = 0;
  Time accessed;
  Time modified;
  Time changed;
  ChangeId change = ChangeId::kUnknown;  // Unknown only in the entry that look_up() gives.
};

// Attributes around an operation, as far as they are known, even if it failed.
struct Change {
  std::optional<Attributes> before;
  std::optional<Attributes> after;
  // Both are known, and no other call changed the file between them. Only then may a client keep
  // its caches on the strength of `before`.
  bool atomic = false;
};

struct NewTime {
  enum class How : uint8_t { kKeep, kNow, kGiven };
  How how = How::kKeep;
  Time time;
};

class OpenFile;

struct NewAttributes {
  std::optional<uint32_t> mode;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint64_t> size_bytes;
  NewTime accessed;
  NewTime modified;
  // The size is set by this open's rights, if there is one, and otherwise by the caller's.
  const OpenFile* writer = nullptr;
};

enum class CreateMode : uint8_t { kUnchecked, kGuarded, kExclusive };

struct NewFile {
  FileType type = FileType::kRegular;
  NewAttributes attributes;                // kExclusive ignores the times, which hold its verifier.
  CreateMode mode = CreateMode::kGuarded;  // Regular files only.
  uint64_t verifier = 0;                   // kExclusive: marks a repeat of the same create.
  std::string_view link_target;
  DeviceNumber device;
  uint32_t umask = 0;           // Taken from the mode, unless the directory has a default ACL.
  bool will_be_written = true;  // If so, it is kept open for that.
};

struct Entry {
  Handle handle;
  Attributes attributes;
};

struct Created {
  Entry entry;
  bool is_new = false;  // If not, the name was taken by a file that the call is content with.
};

// Bits of a Rights mask, numbered as in every NFS version.
using Rights = uint32_t;
inline constexpr Rights kMayRead = 0x01;
inline constexpr Rights kMayLookUp = 0x02;
inline constexpr Rights kMayModify = 0x04;
inline constexpr Rights kMayExtend = 0x08;
inline constexpr Rights kMayDelete = 0x10;
inline constexpr Rights kMayExecute = 0x20;
inline constexpr Rights kMayReadXattrs = 0x40;  // RFC 8276, 8.5.
inline constexpr Rights kMayWriteXattrs = 0x80;
inline constexpr Rights kMayListXattrs = 0x100;

struct Granted {
  Rights rights = 0;
  Attributes attributes;
};

// Numbered as in NFSv4's opens and NLM's shares.
enum class DataAccess : uint8_t { kNone, kRead, kWrite, kReadWrite };

constexpr bool includes(DataAccess access, DataAccess part) {
  return (static_cast<unsigned>(access) & static_cast<unsigned>(part)) != 0;
}

struct DataRead {
  uint32_t bytes = 0;
  bool end_of_file = false;
  Attributes attributes;
};

enum class Stability : uint8_t { kUnstable, kDataSync, kFileSync };

// Changes whenever unstable writes may have been lost.
enum class WriteVerifier : uint64_t {};

struct DataWritten {
  uint32_t bytes = 0;
  Stability stability = Stability::kUnstable;
  WriteVerifier verifier{};
};

struct Copied {
  uint64_t bytes = 0;
  WriteVerifier verifier{};
};

struct Extent {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

enum class Space : bool { kAllocate, kDeallocate };
enum class Content : bool { kData, kHole };

struct Sought {
  uint64_t offset = 0;
  bool end_of_file = false;
};

// Numbered as in RFC 8276.
enum class XattrMode : uint8_t { kEither, kCreate, kReplace };

// Where a listing goes on.
enum class Cookie : uint64_t { kStart = 0 };

struct DirectoryEntry {
  std::string_view name;
  uint64_t file_id = 0;
  Cookie next = Cookie::kStart;
  const Entry* details = nullptr;  // If they were asked for, and could be had.
};

struct Listed {
  bool end_of_directory = false;
  Attributes attributes;
};

struct Usage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t available_bytes = 0;
  uint64_t total_files = 0;
  uint64_t free_files = 0;
  uint64_t available_files = 0;
};

// Numbered as in quotactl(2) and in rquota.
enum class QuotaKind : uint8_t { kUser, kGroup, kProject };

struct QuotaOwner {
  QuotaKind kind = QuotaKind::kUser;
  uint32_t id = 0;
};

// Of bytes, or of files. A limit of 0 is none.
struct QuotaUse {
  uint64_t used = 0;
  uint64_t soft_limit = 0;
  uint64_t hard_limit = 0;
  // While the soft limit is passed: how long until it is enforced. Negative once it is.
  std::optional<int32_t> seconds_left;
};

struct Quota {
  QuotaUse bytes;
  QuotaUse files;
};

struct Limits {
  uint64_t max_file_bytes = 0;
  uint32_t max_links = 0;
  uint32_t max_name_bytes = 0;
  bool has_xattrs = false;
  bool has_acls = false;
  uint32_t clone_block_bytes = 0;  // 0: not known to clone.
};

// One entry of a POSIX access control list. Tags are numbered as in Linux's attribute.
struct AclEntry {
  enum class Tag : uint16_t {
    kOwner = 0x01,
    kUser = 0x02,
    kOwningGroup = 0x04,
    kGroup = 0x08,
    kMask = 0x10,
    kOther = 0x20,
  };
  Tag tag = Tag::kOwner;
  uint16_t permissions = 0;
  uint32_t id = 0;  // kUser and kGroup only.
};

using Acl = std::vector<AclEntry>;

struct Acls {
  Acl access;    // Made from the mode if the file has none.
  Acl defaults;  // Empty if there is none.
};

// Asks for the attributes that each take work of their own.
using AttributeMask = uint32_t;
inline constexpr AttributeMask kBasicAttributes = 0;
inline constexpr AttributeMask kWithUsage = 0x1;
inline constexpr AttributeMask kWithLimits = 0x2;
inline constexpr AttributeMask kWithAcls = 0x4;

// The basic attributes, and just those others that the mask asked for.
struct FileInfo {
  Attributes attributes;
  std::optional<Usage> usage;
  std::optional<Limits> limits;
  std::optional<Acls> acls;
};

}  // namespace nfs::fs
