// The arguments of NFSv3 procedures (RFC 1813, 3.3).
//
// Decoding touches nothing but the reader, whose ok() then says whether the result may be used.
// Names and data are views of the message.
#pragma once

#include "nfs/fs/types.h"
#include "rpc/wire/xdr.h"

namespace nfs::v3 {

// More than any name or link target may have, so that one which is merely too long gets
// NFS3ERR_NAMETOOLONG.
inline constexpr size_t kMaxTextBytes = 8192;

struct NameInDirectory {
  fs::Handle directory;
  std::string_view name;
};

struct SetattrArguments {
  fs::Handle file;
  fs::NewAttributes attributes;
  std::optional<fs::Time> guard;
};

struct AccessArguments {
  fs::Handle file;
  fs::Rights wanted = 0;
};

// For READ and COMMIT.
struct RangeArguments {
  fs::Handle file;
  uint64_t offset = 0;
  uint32_t bytes = 0;
};

struct WriteArguments {
  fs::Handle file;
  uint64_t offset = 0;
  fs::Stability stability = fs::Stability::kUnstable;
  rpc::Bytes data;
};

// For CREATE, MKDIR, SYMLINK and MKNOD.
struct CreateArguments {
  NameInDirectory where;
  fs::NewFile file;
};

struct RenameArguments {
  NameInDirectory from;
  NameInDirectory to;
};

struct LinkArguments {
  fs::Handle file;
  NameInDirectory where;
};

// For READDIR and READDIRPLUS.
struct ListArguments {
  fs::Handle directory;
  fs::Cookie start = fs::Cookie::kStart;
  uint32_t max_reply_bytes = 0;
  bool with_details = false;
};

fs::Handle decode_handle(rpc::XdrReader& in);
NameInDirectory decode_name_in_directory(rpc::XdrReader& in);
SetattrArguments decode_setattr(rpc::XdrReader& in);
AccessArguments decode_access(rpc::XdrReader& in);
RangeArguments decode_range(rpc::XdrReader& in);
WriteArguments decode_write(rpc::XdrReader& in);
CreateArguments decode_create(rpc::XdrReader& in);
CreateArguments decode_mkdir(rpc::XdrReader& in);
CreateArguments decode_symlink(rpc::XdrReader& in);
// Gives any type that the client named, also those that MKNOD may not make.
CreateArguments decode_mknod(rpc::XdrReader& in);
RenameArguments decode_rename(rpc::XdrReader& in);
LinkArguments decode_link(rpc::XdrReader& in);
ListArguments decode_readdir(rpc::XdrReader& in);
ListArguments decode_readdirplus(rpc::XdrReader& in);

}  // namespace nfs::v3
