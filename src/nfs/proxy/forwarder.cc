#include "nfs/proxy/forwarder.h"

#include "io/log.h"
#include "nfs/access/admission.h"
#include "nfs/proxy/outgoing_call.h"
#include "nfs/proxy/protocol.h"

namespace nfs::proxy {
namespace {

constexpr rpc::Procedure kFileSystemInfo3{kNfsProgram, 3,
                                          static_cast<uint32_t>(Procedure3::kFsinfo)};

// Null if there is none.
const char* objection_to(const rpc::CallHeader& header, const access::Caller& caller,
                         const Policy& policy) {
  const bool secure = policy.secure && header.procedure.number != kNullProcedure;
  if (const auto refusal = access::refusal_of(caller, policy.clients, secure)) {
    return access::describe(*refusal);
  }
  if (header.flavor == rpc::AuthFlavor::kGss && policy.identities.squash != access::Squash::kNone) {
    return "Kerberos needs squash = none";
  }
  return nullptr;
}

}  // namespace

io::Task<rpc::Status> Forwarder::forward(rpc::Call& call, Protocol protocol) {
  rpc::Connection& client = call.connection();
  if (client.is_closed()) co_return rpc::Status::kDisconnect;
  const Policy& policy = *policy_.current();  // Valid until the co_await.
  const access::Caller caller = access::caller_of(call);
  if (const char* objection = objection_to(call.header, caller, policy)) {
    io::log(io::LogLevel::kWarning, "refused a call from {}: {} in [upstream]",
            client.peer().text(), objection);
    counters_.refused_calls.add();
    co_return rpc::Status::kAuthTooWeak;
  }

  UpstreamConnection* connection = find(client, protocol);
  std::shared_ptr<UpstreamConnection> opened;
  if (connection == nullptr || connection->is_ending()) {
    if (upstream_.loops.is_own(client.peer(), client.local())) {
      io::log(
          io::LogLevel::kError,
          "the upstream at {} is this proxy itself; correct address or mount_port in [upstream]",
          client.local().text());
      co_return rpc::Status::kSystemError;
    }
    opened = open(client, protocol);
    connection = opened.get();
  }

  const CallPlan plan = plan_call(call.header, call.message.xdr);
  const OutgoingCall outgoing(call, caller, policy.identities, scratch_);
  if (outgoing.is_squashed()) counters_.squashed_calls.add();
  const rpc::Status status = co_await connection->forward(call, outgoing.message(), plan);
  if (status == rpc::Status::kSuccess && call.header.procedure == kFileSystemInfo3 &&
      !plan.sealed) {
    limit_transfer_sizes(call.reply);
  }
  co_return status;
}

bool Forwarder::allows(const rpc::Call& call) {
  return objection_to(call.header, access::caller_of(call), *policy_.current()) == nullptr;
}

UpstreamConnection* Forwarder::find(const rpc::Connection& client, Protocol protocol) {
  const ByClient& connections = connections_for(protocol);
  const auto found = connections.find(client.id());
  return found == connections.end() ? nullptr : found->second.get();
}

std::shared_ptr<UpstreamConnection> Forwarder::open(rpc::Connection& client, Protocol protocol) {
  auto connection = std::make_shared<UpstreamConnection>(upstream_, counters_, protocol, client);
  connections_for(protocol)[client.id()] = connection;
  connection->run([this, &client, protocol](UpstreamConnection& ended) {
    if (find(client, protocol) == &ended) connections_for(protocol).erase(client.id());
  });
  return connection;
}

}  // namespace nfs::proxy
