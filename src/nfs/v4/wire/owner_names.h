// Owners as user@domain, which calls under Kerberos use in place of numbers (RFC 8881, 5.9).
#pragma once

#include <vector>

#include "io/look_up_cache.h"
#include "nfs/access/id_mapping.h"
#include "nfs/v4/wire/status.h"
#include "rpc/wire/xdr.h"

namespace nfs::v4 {

using access::OwnerKind;

// Each may block, and gives ENOENT for an owner that it does not know.
struct OwnerDirectory {
  std::function<io::SysResult<std::string>(OwnerKind, uint32_t)> name_of = access::name_of_owner;
  std::function<io::SysResult<uint32_t>(OwnerKind, std::string)> id_of = access::id_of_owner;
};

// For all workers. Thread-safe.
class OwnerCache {
 public:
  static constexpr size_t kBytesEachWay = 16 << 20;
  static constexpr size_t kThreads = 2;

  explicit OwnerCache(const OwnerDirectory& directory);

 private:
  friend class OwnerNames;

  struct Name {
    size_t bytes() const { return text.size(); }
    std::string text;  // The number, for an id that has no name.
  };
  struct Id {
    static size_t bytes() { return 0; }
    std::optional<uint32_t> number;
  };
  using IdKey = std::pair<OwnerKind, uint32_t>;
  using NameKey = std::pair<OwnerKind, std::string>;

  io::LookUpCache<IdKey, Name> names_;
  io::LookUpCache<NameKey, Id> ids_;
  io::BlockingPool threads_{kThreads};
};

// One compound's use of that cache. Encoding and decoding cannot wait, so an owner that the cache
// lacks is only noted. The operation must then change nothing, and run again after fetch_missing().
//
// Threads: one at a time.
class OwnerNames {
 public:
  // An access control list of the greatest size is known after this many.
  static constexpr size_t kMaxRounds = 20;

  explicit OwnerNames(OwnerCache& cache) : cache_(cache) {}

  void encode(rpc::XdrWriter& out, OwnerKind kind, uint32_t id);
  // `name` must last until fetch_missing() has ended.
  Result<uint32_t> id_of(OwnerKind kind, std::string_view name);

  bool lacks_any() const { return !missing_names_.empty() || !missing_ids_.empty(); }
  // False if the directory failed. Either way, it then lacks none.
  io::Task<bool> fetch_missing();

 private:
  OwnerCache& cache_;
  std::vector<OwnerCache::IdKey> missing_names_;
  std::vector<std::pair<OwnerKind, std::string_view>> missing_ids_;
};

}  // namespace nfs::v4
