#include "nfs/proxy/proxy.h"

#include "nfs/proxy/forwarder.h"
#include "nfs/proxy/protocol.h"
#include "nfs/proxy/reserved_ports.h"

namespace nfs::proxy {
namespace {

constexpr std::string_view kNfs4Names[] = {"NULL", "COMPOUND"};
constexpr std::string_view kAclNames[] = {"NULL", "GETACL", "SETACL"};
constexpr std::string_view kMountNames[] = {"NULL", "MNT", "DUMP", "UMNT", "UMNTALL", "EXPORT"};

class ForwardedProgram final : public rpc::Program {
 public:
  ForwardedProgram(Forwarder& forwarder, Service service, const rpc::ProgramInfo& info)
      : forwarder_(forwarder), service_(service), info_(info) {}

  rpc::ProgramInfo info() const override { return info_; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    return forwarder_.forward(call, service_);
  }

  // A refused call must not get an earlier answer either.
  bool needs_reply_cache(const rpc::Call& call) const override {
    return plan_call(call.header, call.message.xdr).needs_reply_cache && forwarder_.allows(call);
  }

  // The forwarder judges RPCSEC_GSS, by the policy of the moment.
  bool accepts(rpc::AuthFlavor flavor) const override {
    return flavor == rpc::AuthFlavor::kGss || Program::accepts(flavor);
  }

  void on_reply(rpc::Connection& connection, rpc::Bytes message) override {
    if (info_.versions.lowest != 4) return;  // Every program hears it, and one must pass it on.
    if (Link* link = forwarder_.find(connection, service_)) link->on_client_reply(message);
  }

  void on_closed(rpc::Connection& connection) override {
    if (Link* link = forwarder_.find(connection, service_)) link->on_client_closed();
  }

 private:
  Forwarder& forwarder_;
  const Service service_;
  const rpc::ProgramInfo info_;
};

class WorkerPrograms final : public Programs {
 public:
  explicit WorkerPrograms(Shared& shared) : forwarder_(shared) {}

  std::vector<rpc::Program*> all() override { return {&nfs3_, &nfs4_, &acl_, &mount_}; }

 private:
  Forwarder forwarder_;
  ForwardedProgram nfs3_{
      forwarder_, Service::kNfs, {kNfsProgram, {3, 3}, "nfs3", kNfs3ProcedureNames}};
  ForwardedProgram nfs4_{forwarder_, Service::kNfs, {kNfsProgram, {4, 4}, "nfs4", kNfs4Names}};
  ForwardedProgram acl_{forwarder_, Service::kNfs, {kAclProgram, {3, 3}, "nfsacl3", kAclNames}};
  ForwardedProgram mount_{forwarder_,
                          Service::kMount,
                          {kMountProgram, {kMountVersion, kMountVersion}, "mount3", kMountNames}};
};

}  // namespace

io::Result<std::unique_ptr<Proxy>> Proxy::create(Settings settings) {
  if (settings.addresses.empty()) {
    return io::Error::fixed(EINVAL, "[upstream] names no server; set address = HOST[:PORT]");
  }
  if (settings.reserved_port) {
    if (const auto allowed = check_reserved_ports(); !allowed) return allowed.error();
  }
  return std::unique_ptr<Proxy>(new Proxy(std::move(settings)));
}

Proxy::Proxy(Settings settings) : shared_(std::make_unique<Shared>(std::move(settings))) {}

Proxy::~Proxy() = default;

std::unique_ptr<Programs> Proxy::make_programs() {
  return std::make_unique<WorkerPrograms>(*shared_);
}

void Proxy::set_policy(Policy policy) { shared_->set_policy(std::move(policy)); }

bool Proxy::admits(const io::Address& peer, const io::Address& local) const {
  return shared_->policy()->clients.allows(peer, local);
}

Stats Proxy::stats() const { return shared_->stats(); }

}  // namespace nfs::proxy
