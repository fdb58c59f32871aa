#include "nfs/proxy/forwarder.h"

#include "io/log.h"
#include "nfs/access/caller.h"
#include "nfs/proxy/outgoing_call.h"
#include "nfs/proxy/protocol.h"

namespace nfs::proxy {
namespace {

constexpr rpc::Procedure kFileSystemInfo3{kNfsProgram, 3,
                                          static_cast<uint32_t>(v3::Procedure::kFsinfo)};

}  // namespace

io::Task<rpc::Status> Forwarder::forward(rpc::Call& call, Service service) {
  rpc::Connection& client = call.connection();
  if (client.is_closed()) co_return rpc::Status::kDisconnect;
  if (const char* objection = objection_to(call)) {
    io::log(io::LogLevel::kWarning, "refused a call from {}: {} in [upstream]",
            client.peer().text(), objection);
    counters_.refused_calls.add();
    co_return rpc::Status::kAuthTooWeak;
  }

  Link* link = find(client, service);
  std::shared_ptr<Link> opened;
  if (link == nullptr || link->is_ending()) {
    if (shared_.is_own(client.peer(), client.local())) {
      io::log(
          io::LogLevel::kError,
          "the upstream at {} is this proxy itself; correct address or mount_port in [upstream]",
          client.local().text());
      co_return rpc::Status::kSystemError;
    }
    opened = open_link(client, service);
    link = opened.get();
  }

  const CallPlan plan = plan_call(call.header, call.message.xdr);
  const OutgoingCall outgoing(call.message, call.header, policy_->identities, scratch_);
  if (outgoing.is_squashed()) counters_.squashed_calls.add();
  const rpc::Status status = co_await link->forward(call, outgoing.message(), plan);
  if (status == rpc::Status::kSuccess && call.header.procedure == kFileSystemInfo3 &&
      !plan.sealed) {
    limit_transfer_sizes(call.reply);
  }
  co_return status;
}

Link* Forwarder::find(const rpc::Connection& client, Service service) {
  const Links& links = links_of(service);
  const auto found = links.find(client.id());
  return found == links.end() ? nullptr : found->second.get();
}

const Policy& Forwarder::policy() {
  if (const uint64_t edition = shared_.policy_edition(); edition != policy_edition_) {
    policy_ = shared_.policy();
    policy_edition_ = edition;
  }
  return *policy_;
}

// Null if there is none. Leaves in policy_ the policy that it judged by.
const char* Forwarder::objection_to(const rpc::Call& call) {
  const Policy& rules = policy();
  const access::Caller caller = access::caller_of(call);
  if (!rules.clients.allows(caller.peer, caller.local)) return "it is not in clients";
  if (rules.secure && !caller.privileged_port && call.header.procedure.number != kNullProcedure) {
    return "its port is not below 1024, and secure is set";
  }
  if (call.header.flavor == rpc::AuthFlavor::kGss &&
      rules.identities.squash != access::Squash::kNone) {
    return "Kerberos needs squash = none";
  }
  return nullptr;
}

std::shared_ptr<Link> Forwarder::open_link(rpc::Connection& client, Service service) {
  auto link = std::make_shared<Link>(shared_, counters_, service, client);
  links_of(service)[client.id()] = link;
  link->run([this, &client, service](Link& ended) {
    if (find(client, service) == &ended) links_of(service).erase(client.id());
  });
  return link;
}

}  // namespace nfs::proxy
