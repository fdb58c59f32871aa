// What /proc/self/mountinfo says of a mount.
#pragma once

#include <cstdint>
#include <string>

#include "io/result.h"

namespace nfs::local {

struct MountDescription {
  // ENOENT if it has been unmounted.
  static io::SysResult<MountDescription> of(uint64_t mount_id);

  // Tells what is mounted from most other things, whatever its device number: a disk by its UUID,
  // or by its size if udev has none, and anything else by its source. It may block.
  std::string lasting_source() const;

  std::string root;  // The directory of the file system that is mounted.
  std::string type;
  std::string source;
};

}  // namespace nfs::local
