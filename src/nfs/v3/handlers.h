// One handler for each kind of NFSv3 procedure. Each appends its results to the reply.
#pragma once

#include "nfs/v3/arguments.h"
#include "nfs/v3/program.h"

namespace nfs::v3 {

// The longest listing in one reply. Listings are built outside the pool, so this also bounds the
// heap that a call can hold.
inline constexpr uint32_t kMaxListingBytes = 64 << 10;

// attribute_handlers.cc
Handled handle_getattr(const CallContext& context, const fs::Handle& handle);
Handled handle_setattr(const CallContext& context, const SetattrArguments& arguments);
Handled handle_access(const CallContext& context, const AccessArguments& arguments);
Handled handle_fsstat(const CallContext& context, const fs::Handle& handle);
Handled handle_fsinfo(const CallContext& context, const fs::Handle& handle);
Handled handle_pathconf(const CallContext& context, const fs::Handle& handle);

// data_handlers.cc
Handled handle_readlink(const CallContext& context, const fs::Handle& handle);
Handled handle_read(const CallContext& context, const RangeArguments& arguments);
Handled handle_write(const CallContext& context, const WriteArguments& arguments);
Handled handle_commit(const CallContext& context, const RangeArguments& arguments);

// name_handlers.cc
Handled handle_lookup(const CallContext& context, const NameInDirectory& where);
Handled handle_create(const CallContext& context, const CreateArguments& arguments);
Handled handle_mknod(const CallContext& context, const CreateArguments& arguments);
Handled handle_remove(const CallContext& context, const NameInDirectory& where);
Handled handle_rmdir(const CallContext& context, const NameInDirectory& where);
Handled handle_rename(const CallContext& context, const RenameArguments& arguments);
Handled handle_link(const CallContext& context, const LinkArguments& arguments);

// listing_handler.cc
Handled handle_list(const CallContext& context, const ListArguments& arguments);

}  // namespace nfs::v3
