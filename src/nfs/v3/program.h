// NFS version 3 (RFC 1813): from a call to its handler.
#pragma once

#include <memory>

#include "nfs/fs/file_system.h"
#include "rpc/dispatch/call.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3 {

// For the loop that `files` serves. `files` must outlive it.
std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files);

// What every handler of NFSv3, MOUNT and NFSACL starts from.
struct CallContext {
  fs::FileSystem& files;
  rpc::Call& call;
  rpc::XdrWriter& out;
  access::Caller caller;

  io::Task<fs::Result<fs::FileRef>> resolve(const fs::Handle& handle) const {
    return files.resolve(caller, handle);
  }
  io::Task<fs::Result<fs::FileRef>> resolve_to_change(const fs::Handle& handle) const {
    return files.resolve(caller, handle, fs::Intent::kChange);
  }

  // How much more the client can take in the reply's stream.
  size_t room_bytes() const {
    return call.room.stream_bytes - std::min(call.room.stream_bytes, out.size());
  }
};

using Handled = io::Task<rpc::Status>;

inline Handled answer(rpc::Status status) { co_return status; }

// Whether `results` start with a status that is given before anything is changed.
bool is_refusal(rpc::Bytes results);
// NFSv3 has no status for a flavor that the export does not take (RFC 2623, 2.4).
bool is_too_weak(rpc::Bytes results);
// A client asks these of an export's root as it mounts, perhaps before any user has a ticket.
access::Exemption exemption_of(const rpc::Procedure& procedure);

// Gives `handler` the context, the arguments and `extra`, unless the arguments are malformed.
template <auto decode, auto handler, class... Extra>
Handled serve(fs::FileSystem& files, rpc::Call& call, Extra&... extra) {
  rpc::XdrReader in = call.arguments();
  const auto arguments = decode(in);
  if (!in.ok()) co_return rpc::Status::kGarbageArguments;
  const CallContext context{files, call, call.reply,
                            access::caller_of(call, exemption_of(call.header.procedure))};
  const size_t results_position = call.reply.size();
  const rpc::Status status = co_await handler(context, arguments, extra...);
  const rpc::Bytes results = call.reply.xdr().subspan(results_position);
  if (is_refusal(results)) call.note_refusal();
  co_return is_too_weak(results) ? rpc::Status::kAuthTooWeak : status;
}

}  // namespace nfs::v3
