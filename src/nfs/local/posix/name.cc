#include "nfs/local/posix/name.h"

namespace nfs::local {

fs::Result<Name> Name::from(std::string_view text) {
  if (text.size() > fs::kMaxNameBytes) return fs::Failure::kNameTooLong;
  if (text.empty() || text.find('/') != std::string_view::npos ||
      text.find('\0') != std::string_view::npos) {
    return fs::Failure::kBadName;
  }
  Name name;
  std::copy(text.begin(), text.end(), name.text_.begin());
  return name;
}

}  // namespace nfs::local
