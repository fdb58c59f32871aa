#include "nfs/proxy/proxy.h"

#include "nfs/proxy/call_summary.h"
#include "nfs/proxy/forwarder.h"
#include "nfs/proxy/protocol.h"
#include "nfs/proxy/reserved_ports.h"
#include "rpc/auth/pass_through.h"

namespace nfs::proxy {
namespace {

class ForwardedProgram final : public rpc::Program {
 public:
  ForwardedProgram(Forwarder& forwarder, Protocol protocol, const rpc::ProgramInfo& info)
      : forwarder_(forwarder), protocol_(protocol), info_(info) {}

  rpc::ProgramInfo info() const override { return info_; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    note_activity(call);
    return forwarder_.forward(call, protocol_);
  }

  bool reports_error(const rpc::Call& call, rpc::Bytes /*results*/) const override {
    return has_failed(call);
  }
  void count_operations(const rpc::Call& call, io::Duration elapsed,
                        std::span<rpc::ProcedureCounters> by_number) const override {
    proxy::count_operations(call, elapsed, by_number);
  }

  // A refused call must not get an earlier answer either. A repeat on the first one's connection
  // must not wait there, since the upstream may have dropped the first.
  bool needs_reply_cache(const rpc::Call& call) const override {
    if (!plan_call(call.header, call.message.xdr).needs_reply_cache) return false;
    UpstreamConnection* const own = forwarder_.find(call.connection(), protocol_);
    return forwarder_.allows(call) && (own == nullptr || !own->awaits(call.header.xid));
  }

  uint32_t reply_cache_group(const rpc::Call& call) const override {
    return plan_call(call.header, call.message.xdr).reply_cache_group;
  }

  void on_closed(rpc::Connection& connection) override {
    if (UpstreamConnection* own = forwarder_.find(connection, protocol_)) own->on_client_closed();
  }

 private:
  Forwarder& forwarder_;
  const Protocol protocol_;
  const rpc::ProgramInfo info_;
};

class ForwardedPrograms final : public rpc::ProgramSet {
 public:
  explicit ForwardedPrograms(Upstream& upstream) : forwarder_(upstream) {}

  std::vector<rpc::Program*> all() override { return {&nfs3_, &nfs4_, &acl_, &mount_}; }

  // The forwarder judges RPCSEC_GSS, by the policy of the moment.
  rpc::Authenticator* authenticator_for(const rpc::CallHeader& header) const override {
    const uint32_t program = header.procedure.program;
    const bool is_forwarded =
        program == kNfsProgram || program == kAclProgram || program == kMountProgram;
    return is_forwarded ? rpc::PassThroughAuthenticator::for_flavor(header.flavor)
                        : ProgramSet::authenticator_for(header);
  }

 private:
  Forwarder forwarder_;
  ForwardedProgram nfs3_{
      forwarder_, Protocol::kNfs, {kNfsProgram, {3, 3}, kNfs3Name, kNfs3ProcedureNames}};
  ForwardedProgram nfs4_{forwarder_,
                         Protocol::kNfs,
                         {kNfsProgram,
                          {4, 4},
                          kNfs4Name,
                          kNfs4ProcedureNames,
                          kNfs4OperationsName,
                          operation_names()}};
  ForwardedProgram acl_{forwarder_,
                        Protocol::kNfs,
                        {kAclProgram, {kAclVersion, kAclVersion}, kAclName, kAclProcedureNames}};
  ForwardedProgram mount_{
      forwarder_,
      Protocol::kMount,
      {kMountProgram, {kMountVersion, kMountVersion}, kMountName, kMountProcedureNames}};
};

}  // namespace

io::Result<void> Proxy::check(const Settings& settings) {
  if (settings.addresses.empty()) {
    return io::Error::fixed(EINVAL, "[upstream] names no server; set address = HOST[:PORT]");
  }
  return settings.reserved_port ? check_reserved_ports() : io::Result<void>();
}

io::Result<std::unique_ptr<Proxy>> Proxy::create(Settings settings, rpc::Memory& memory,
                                                 std::shared_ptr<LoopDetector> loops) {
  if (const auto possible = check(settings); !possible) return possible.error();
  auto upstream = std::make_unique<Upstream>(std::move(settings), std::move(loops));
  return std::unique_ptr<Proxy>(new Proxy(std::move(upstream), memory));
}

size_t Proxy::most_record_bytes(const CacheSettings& cache, size_t pool_bytes) {
  return BlockCache::most_record_bytes(cache.size_bytes, pool_bytes) +
         TrustedAnswers::most_bytes(cache);
}

Proxy::Proxy(std::unique_ptr<Upstream> upstream, rpc::Memory& memory)
    : memory_(memory), upstream_(std::move(upstream)) {
  memory_.add_cache(upstream_->blocks);
}

Proxy::~Proxy() { memory_.remove_cache(upstream_->blocks); }

std::unique_ptr<rpc::ProgramSet> Proxy::make_programs() {
  return std::make_unique<ForwardedPrograms>(*upstream_);
}

void Proxy::set_policy(Policy policy) { upstream_->policy.replace(std::move(policy)); }

void Proxy::set_cache(const CacheSettings& cache) { upstream_->set_cache(cache); }

bool Proxy::admits(const io::Address& peer, const io::Address& local) const {
  return upstream_->policy.ask(
      [&](const Policy& policy) { return policy.clients.allows(peer, local); });
}

bool Proxy::awaits_name(const io::Address& peer, const io::Address& local) const {
  return upstream_->policy.ask(
      [&](const Policy& policy) { return policy.clients.awaits_name(peer, local); });
}

const Settings& Proxy::first_settings() const { return upstream_->settings; }

Stats Proxy::stats() const { return upstream_->counters.sum(upstream_->blocks.stats()); }

}  // namespace nfs::proxy
