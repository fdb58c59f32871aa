// SECINFO and SECINFO_NO_NAME, which tell a client the flavors that it may use (RFC 8881, 2.6).

#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/navigation.h"

namespace nfs::v4 {
namespace {

// 1.2.840.113554.1.2.2, without its tag and length.
constexpr std::string_view kKerberosMechanism = "\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";

void add_securities_below(const Compound& compound, const PseudoRoot::Node& node,
                          access::Securities& all) {
  if (node.admits(compound.caller)) {
    for (const rpc::Security one :
         compound.files.securities(compound.caller, node.exported->handle)) {
      // It needs no ticket, so a client that may not need one goes on without.
      const auto place = one == rpc::Security::kSys ? all.begin() : all.end();
      if (std::ranges::count(all, one) == 0) all.insert(place, one);
    }
  }
  for (const auto& [id, child] : node.children) add_securities_below(compound, *child, all);
}

// The pseudo root takes any flavor, and names those that lead somewhere.
access::Securities securities_at(const Compound& compound, const fs::Handle& handle) {
  if (!PseudoRoot::is_pseudo(handle)) return compound.files.securities(compound.caller, handle);
  access::Securities all;
  const std::shared_ptr<const PseudoRoot> tree = compound.worker.pseudo_root();
  if (const PseudoRoot::Node* node = tree->find(handle)) add_securities_below(compound, *node, all);
  if (all.empty()) all.push_back(compound.call.security);
  return all;
}

// It uses up the current handle (RFC 8881, 2.6.3.1.1.8).
Status answer_security(Compound& compound, const Result<fs::Handle>& handle) {
  // Whatever lies in a directory that the caller may not search has that directory's flavors.
  if (!handle && handle.error() != Status::kWrongSecurity) return handle.error();
  const access::Securities securities =
      securities_at(compound, handle ? *handle : compound.current.handle);
  rpc::XdrWriter& out = compound.out;
  out.u32(static_cast<uint32_t>(securities.size()));
  for (const rpc::Security security : securities) {
    const bool is_sys = security == rpc::Security::kSys;
    out.u32(static_cast<uint32_t>(is_sys ? rpc::AuthFlavor::kSys : rpc::AuthFlavor::kGss));
    if (is_sys) continue;
    out.string(kKerberosMechanism);
    out.u32(0);  // The default quality of protection.
    out.u32(static_cast<uint32_t>(security));
  }
  compound.current = {};
  return Status::kOk;
}

}  // namespace

Handled handle_security_of_name(Compound& compound) {
  std::optional<fs::Attributes> directory;
  const auto handle = co_await find_child(compound, decode_name(compound.in), directory);
  co_return answer_security(compound, handle);
}

Handled handle_security(Compound& compound) {
  const bool of_parent = compound.in.boolean();
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (!of_parent) co_return answer_security(compound, compound.current.handle);
  const auto parent = co_await find_parent(compound);
  co_return answer_security(compound, parent);
}

}  // namespace nfs::v4
