// Tells the log and the audit log of NFSv4's mounts. It has no call for one: a client just walks
// from the root to an export.
#pragma once

#include "nfs/v4/compound.h"

namespace nfs::v4 {

// `reason` says what to do about it.
void note_refused_mount(const Compound& compound, std::string_view path, Status status,
                        std::string_view reason);
// For a node that leads the caller nowhere.
void note_hidden_node(const Compound& compound, const PseudoRoot::Node& node);
// After a step to `handle`, which may be an export's root.
void note_step(const Compound& compound, const fs::Handle& handle, Status status);

}  // namespace nfs::v4
