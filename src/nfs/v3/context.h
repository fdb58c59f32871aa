// What every handler of NFSv3, MOUNT and NFSACL starts from.
#pragma once

#include "nfs/fs/file_system.h"
#include "rpc/dispatch/call.h"

namespace nfs::v3 {

struct CallContext {
  fs::FileSystem& files;
  rpc::Call& call;
  rpc::XdrWriter& out;
  access::Caller caller;

  // How much more the client can take in the reply's stream.
  size_t room_bytes() const {
    return call.room.stream_bytes - std::min(call.room.stream_bytes, out.size());
  }
};

using Handled = io::Task<rpc::Status>;

inline Handled answer(rpc::Status status) { co_return status; }

// Gives `handler` the context, the arguments and `extra`, unless the arguments are malformed.
template <auto decode, auto handler, class... Extra>
Handled serve(fs::FileSystem& files, rpc::Call& call, Extra&... extra) {
  rpc::XdrReader in = call.arguments();
  const auto arguments = decode(in);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  const CallContext context{files, call, call.reply, access::caller_of(call)};
  const rpc::Status status = co_await handler(context, arguments, extra...);
  co_return status;
}

}  // namespace nfs::v3
