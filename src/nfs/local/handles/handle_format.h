// The bytes of a handle. Clients store them, so they must be read for ever: see
// docs/internals/stored-formats.md.
#pragma once

#include "nfs/fs/types.h"
#include "nfs/local/handles/handle_key.h"

namespace nfs::local {

enum class ExportId : uint64_t {};

// What tells a file from any other that has had, or will have, its inode number.
struct Proof {
  static constexpr size_t kMaxBytes = 36;

  enum class Kind : uint8_t {
    kKernelHandle = 1,
    kHandleDigest = 2,  // Of a kernel handle that is too long, or that cannot be opened.
    kBirthTime = 3,     // In nanoseconds; 0 for a file of an overlay's lower layer.
    kCatalogued = 4,    // None: the handle has the catalog's id in place of an inode number.
  };

  static Proof of_number(Kind kind, uint64_t number);
  bool operator==(const Proof&) const = default;

  Kind kind = Kind::kKernelHandle;
  uint16_t kernel_type = 0;
  uint8_t size = 0;
  std::array<std::byte, kMaxBytes> bytes{};
};

struct HandleFields {
  ExportId export_id{};
  uint64_t inode = 0;
  Proof proof;
};

fs::Handle encode_handle(const HandleFields& fields, const HandleKey& key);
// Nothing unless `key` signed it.
std::optional<HandleFields> decode_handle(const fs::Handle& handle, const HandleKey& key);

// What a handle claims, with no look at its signature. All but the first need a well-formed one.
bool is_well_formed(const fs::Handle& handle);
Proof::Kind claimed_kind(const fs::Handle& handle);
ExportId claimed_export(const fs::Handle& handle);
uint64_t claimed_inode(const fs::Handle& handle);

}  // namespace nfs::local
