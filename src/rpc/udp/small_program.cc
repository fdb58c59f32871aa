#include "rpc/udp/small_program.h"

#include "rpc/wire/program_search.h"

namespace rpc::udp {

void SmallProgram::answer(Bytes message, const io::Address& peer, const io::Address& local,
                          bool datagram, XdrWriter& reply) const {
  reply.clear();
  if (direction_of(message) != Direction::kCall) return;
  CallHeader header;
  Status status = decode_call(message, header);
  ProgramSearch search(header.procedure);
  if (status == Status::kSuccess && !search.matches(number, versions)) status = search.refusal();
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
