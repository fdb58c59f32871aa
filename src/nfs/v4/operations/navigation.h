// Finding a name, in a real directory or in the pseudo root.
#pragma once

#include "nfs/v4/compound.h"

namespace nfs::v4 {

// One component. Judge it with check_name() once all the arguments are decoded.
std::string_view decode_name(rpc::XdrReader& in);
Status check_name(std::string_view name);

// In the current directory, whose attributes it gives if it reads them.
io::Task<Result<fs::Handle>> find_child(Compound& compound, std::string_view name,
                                        std::optional<fs::Attributes>& directory);
io::Task<Result<fs::Handle>> find_parent(Compound& compound);

}  // namespace nfs::v4
