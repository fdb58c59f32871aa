// From a stateid to an open file.
#pragma once

#include "nfs/v4/compound.h"

namespace nfs::v4 {

// The client's own open, or one that lasts for this operation alone.
class DataAccessor {
 public:
  explicit DataAccessor(OpenFileRef held) : held_(std::move(held)) {}
  explicit DataAccessor(fs::OpenFile brief) : brief_(std::move(brief)) {}

  const fs::OpenFile& open() const { return held_ ? *held_ : *brief_; }

 private:
  OpenFileRef held_;
  std::optional<fs::OpenFile> brief_;
};

// `access` is kRead or kWrite. With a special stateid, the rules are those of NFSv3.
io::Task<Result<DataAccessor>> access_data(Compound& compound, const Location& location,
                                           const Stateid& stateid, fs::DataAccess access);

}  // namespace nfs::v4
