// Who may do what to a file, and opening its data. These are steps: see admitted_file.h.
#pragma once

#include "nfs/local/operations/admitted_file.h"

namespace nfs::local {

// What the kernel allows the user. A worker's thread goes by remembered answers.
fs::Result<Permitted> permitted_of(const Admission& admission, const FoundFile& file, Modes wanted);

// Whether the user may search a directory.
fs::Result<void> check_search(const Admission& admission, const FoundFile& directory);

// FileSystem::open(), of a file that has been found.
fs::Result<fs::OpenFile> open_found(const Admission& admission, const FoundFile& file,
                                    fs::DataAccess access, fs::DataAccess deny,
                                    fs::OpenFor purpose);

// The file that `open` pins, whether or not it still has a name, if its data may be used `how`.
// kReadWrite stands for either.
fs::Result<FoundFile> find_opened(const AdmittedFile& file, const fs::OpenFile& open,
                                  fs::DataAccess how);

}  // namespace nfs::local
