// MOUNT version 3 (RFC 1813, appendix I). Versions 1 and 2 have the same lists, which some clients
// ask them for, but they mount nothing, since their handles are NFSv2's.
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"
#include "nfs/v3/mount/table.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3::mount {

inline constexpr uint32_t kProgram = kMountProgram;
inline constexpr uint32_t kFirstVersion = 1;
inline constexpr uint32_t kVersion = kMountVersion;

enum class Procedure : uint32_t { kNull, kMount, kDump, kUnmount, kUnmountAll, kExport };

// The argument of MNT and UMNT.
std::string_view decode_path(rpc::XdrReader& in);

// For the loop that `files` serves. Both arguments must outlive it.
std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files, MountTable& table);

}  // namespace nfs::v3::mount
