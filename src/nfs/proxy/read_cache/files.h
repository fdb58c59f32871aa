// How the cache names a file, and tells one state of its data from the next.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "nfs/proxy/protocol.h"
#include "rpc/wire/xdr.h"

namespace nfs::proxy {

// The two protocol versions describe a file differently, so each has entries of its own.
class CachedName {
 public:
  struct Hash {
    size_t operator()(const CachedName& name) const {
      return std::hash<std::string_view>()(name.view());
    }
  };

  CachedName() = default;
  // `handle` has at most kMaxHandleBytes.
  CachedName(uint32_t nfs_version, rpc::Bytes handle) : size_(handle.size() + 1) {
    bytes_[0] = static_cast<std::byte>(nfs_version);
    std::copy(handle.begin(), handle.end(), bytes_.begin() + 1);
  }

  bool operator==(const CachedName& other) const { return view() == other.view(); }

 private:
  std::string_view view() const { return rpc::as_text({bytes_.data(), size_}); }

  std::array<std::byte, kMaxHandleBytes + 1> bytes_{};
  size_t size_ = 0;
};

struct FileVersion {
  bool operator==(const FileVersion&) const = default;

  uint64_t size_bytes = 0;
  uint64_t change = 0;  // NFSv4's change attribute, or NFSv3's time of last modification.
  int64_t changed_seconds = 0;
  uint32_t changed_nanoseconds = 0;
};

struct ReadRequest {
  CachedName file;
  uint64_t offset = 0;
  uint32_t bytes = 0;
};

}  // namespace nfs::proxy
