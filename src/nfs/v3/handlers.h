// One handler for each kind of NFSv3 procedure. Each appends its results to the reply.
#pragma once

#include "nfs/v3/arguments.h"
#include "nfs/v3/request.h"

namespace nfs::v3 {

// The longest listing in one reply. Listings are built outside the pool, so this also bounds the
// heap that a call can hold.
inline constexpr uint32_t kMaxListingBytes = 64 << 10;

// attribute_handlers.cc
Handled handle_getattr(const Request& request, const fs::Handle& file);
Handled handle_setattr(const Request& request, const SetattrArguments& arguments);
Handled handle_access(const Request& request, const AccessArguments& arguments);
Handled handle_fsstat(const Request& request, const fs::Handle& file);
Handled handle_fsinfo(const Request& request, const fs::Handle& file);
Handled handle_pathconf(const Request& request, const fs::Handle& file);

// data_handlers.cc
Handled handle_readlink(const Request& request, const fs::Handle& link);
Handled handle_read(const Request& request, const RangeArguments& arguments);
Handled handle_write(const Request& request, const WriteArguments& arguments);
Handled handle_commit(const Request& request, const RangeArguments& arguments);

// name_handlers.cc
Handled handle_lookup(const Request& request, const NameInDirectory& where);
Handled handle_create(const Request& request, const CreateArguments& arguments);
Handled handle_mknod(const Request& request, const CreateArguments& arguments);
Handled handle_remove(const Request& request, const NameInDirectory& where);
Handled handle_rmdir(const Request& request, const NameInDirectory& where);
Handled handle_rename(const Request& request, const RenameArguments& arguments);
Handled handle_link(const Request& request, const LinkArguments& arguments);

// listing_handler.cc
Handled handle_list(const Request& request, const ListArguments& arguments);

}  // namespace nfs::v3
