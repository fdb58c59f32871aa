// Attributes as the server reports them.
#pragma once

#include "io/time.h"
#include "nfs/fs/types.h"
#include "nfs/v4/wire/bitmap.h"
#include "nfs/v4/wire/owner_names.h"

namespace nfs::v4 {

// Those that can be set but not read.
inline constexpr Bitmap kWriteOnlyAttributes{Attribute::kSetAccessed, Attribute::kSetModified,
                                             Attribute::kModeAndUmask};
// An exclusive create keeps its verifier in the times.
inline constexpr Bitmap kExclusiveCreateAttributes{Attribute::kSize,  Attribute::kAcl,
                                                   Attribute::kMode,  Attribute::kOwner,
                                                   Attribute::kGroup, Attribute::kModeAndUmask};

// What attributes depend on, other than the file.
struct Dialect {
  Bitmap supported() const;

  uint32_t minor_version = 0;
  io::Duration lease{};
  OwnerNames* owner_names = nullptr;  // Null: owners are numbers.
};

// What to ask the file system for, to report `wanted`.
fs::AttributeMask mask_for(const Bitmap& wanted);

// Writes a fattr4 with those of `wanted` that are supported, and that `info` has.
void encode_attributes(rpc::XdrWriter& out, const Bitmap& wanted, const Dialect& dialect,
                       const fs::Handle& handle, const fs::FileInfo& info);

// change_info4.
void encode_change(rpc::XdrWriter& out, const fs::Change& change);

// The number of a file type on the wire, and back.
uint32_t number_of(fs::FileType type);
std::optional<fs::FileType> file_type_of(uint32_t number);

}  // namespace nfs::v4
