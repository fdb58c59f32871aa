#include "nfs/access/export_policy.h"

#include <array>
#include <climits>
#include <cstdlib>

namespace nfs::access {
namespace {

// With a slash at the end. One that does not exist yet is taken as it is written.
std::string real_folder(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  const std::string folder =
      ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
  return folder.ends_with('/') ? folder : folder + '/';
}

}  // namespace

bool Export::holds(const std::string& folder) const {
  return real_folder(folder).starts_with(real_folder(path));
}

}  // namespace nfs::access
