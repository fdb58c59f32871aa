// Setting the attributes of the current file, which OPEN and CREATE do too.
#pragma once

#include "nfs/v4/compound.h"
#include "nfs/v4/wire/new_attributes.h"

namespace nfs::v4 {

// kOk unless `wanted` has an ACL that a file of this type cannot hold.
Status check_acl(const NewAttributes& wanted, fs::FileType type);

// For a file that has just been made. Gives `wanted.given`, less the ACL if that could not be set:
// failing now would leave the file behind.
io::Task<Bitmap> set_first_acl(Compound& compound, const NewAttributes& wanted, fs::FileType type);

}  // namespace nfs::v4
