// One loop's fs::FileSystem on the shared store.
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"

namespace nfs::local {

struct ExportResources;

std::unique_ptr<fs::FileSystem> make_local_file_system(ExportResources& shared);

}  // namespace nfs::local
