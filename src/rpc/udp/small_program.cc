#include "rpc/udp/small_program.h"

namespace rpc::udp {
namespace {

Status check_served(const SmallProgram& program, const Procedure& procedure) {
  if (procedure.program != program.number) return Status::kProgramUnavailable;
  if (procedure.version < program.versions.lowest || procedure.version > program.versions.highest) {
    return Status::kVersionMismatch;
  }
  return Status::kSuccess;
}

}  // namespace

void SmallProgram::answer(Bytes message, const io::Address& peer, const io::Address& local,
                          bool datagram, XdrWriter& reply) const {
  reply.clear();
  if (direction_of(message) != Direction::kCall) return;
  CallHeader header;
  Status status = decode_call(message, header);
  if (status == Status::kSuccess) status = check_served(*this, header.procedure);
  if (status == Status::kSuccess) {
    encode_reply(reply, header.xid, status);
    SmallCall call{header.procedure, XdrReader(message.subspan(header.size)), peer, local,
                   datagram};
    status = handle(call, reply);
  }
  const auto amplifies = [&] { return datagram && reply.size() > message.size(); };
  if (status == Status::kSuccess && !amplifies()) return;

  reply.clear();
  if (status == Status::kNoReply) return;
  encode_reply(reply, header.xid, status == Status::kSuccess ? Status::kSystemError : status,
               versions);
  if (amplifies()) reply.clear();
}

}  // namespace rpc::udp
