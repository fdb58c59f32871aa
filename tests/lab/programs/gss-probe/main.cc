// With the user's ticket, checks that an NFSv4 server answers a call, and refuses a copy of it and
// one with a flipped bit.
//
//   gss-probe ADDRESS SERVICE_PRINCIPAL

#include <arpa/inet.h>
#include <sys/socket.h>

#include "tests/lab/programs/support.h"
#include "tests/rpc/gss/initiator.h"

namespace {

using testing_gss::Security;
using testing_gss::Wire;

constexpr rpc::Procedure kCompound{100003, 4, 1};

// On a connection of its own. Empty if the server hangs up.
Wire ask(const char* address, const Wire& call) {
  sockaddr_in server{.sin_family = AF_INET, .sin_port = htons(2049)};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  lab::require(inet_pton(AF_INET, address, &server.sin_addr) == 1 &&
                   connect(fd, reinterpret_cast<sockaddr*>(&server), sizeof server) == 0,
               address, "cannot be reached");
  uint32_t mark = htonl(0x80000000 | static_cast<uint32_t>(call.size()));
  lab::require(
      send(fd, &mark, sizeof mark, MSG_MORE) > 0 && send(fd, call.data(), call.size(), 0) > 0,
      address, "takes no call");
  Wire reply;
  if (recv(fd, &mark, sizeof mark, MSG_WAITALL) > 0) {
    reply.resize(ntohl(mark) & 0xffff);
    lab::require(recv(fd, reply.data(), reply.size(), MSG_WAITALL) > 0, address, "cut a reply");
  }
  close(fd);
  return reply;
}

void probe(const char* address, testing_gss::Initiator& client, Security security) {
  const std::string name(rpc::name_of(security));
  rpc::XdrWriter empty_compound;
  for (const uint32_t word : {0, 2, 0}) empty_compound.u32(word);
  const auto next_call = [&] {
    return client.call({1, kCompound, security}, empty_compound.xdr());
  };
  const auto status_of = [&](const Wire& call) {
    return client.open(ask(address, call), security).status;
  };

  Wire call = next_call();
  lab::require(status_of(call) == rpc::Status::kSuccess, name, "a good call is refused");
  lab::require(ask(address, call).empty(), name, "a replay is answered");
  call = next_call();
  call.front() ^= std::byte{1};
  lab::require(status_of(call) == rpc::Status::kGssCredentialProblem, name,
               "a damaged header is not refused");
  if (security == Security::kKrb5) return;
  call = next_call();
  call[call.size() - 36] ^= std::byte{1};
  lab::require(status_of(call) == rpc::Status::kGarbageArguments, name,
               "damaged arguments are not refused");
}

}  // namespace

int main(int argc, char** argv) try {
  lab::require(argc == 3, "usage", "gss-probe ADDRESS SERVICE_PRINCIPAL");
  testing_gss::Initiator client(argv[2]);
  const Wire creation = testing_gss::Initiator::creation_call({1, kCompound}, client.step());
  lab::require(client.finish(ask(argv[1], creation)) == 0, argv[2], "refuses the ticket");
  for (const Security security : {Security::kKrb5, Security::kKrb5i, Security::kKrb5p}) {
    probe(argv[1], client, security);
  }
} catch (const std::exception& error) {
  lab::require(false, "gss-probe", error.what());
}
