// Setting attributes, which creating a file does too.
#pragma once

#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

bool changes_anything(const fs::NewAttributes& wanted);

// Call it inside a change window on the file. It may block, and syncs nothing.
fs::Result<void> apply_attributes(const Admission& admission, const FoundFile& file,
                                  const fs::NewAttributes& wanted);

}  // namespace nfs::local
