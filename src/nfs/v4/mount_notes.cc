#include "nfs/v4/mount_notes.h"

#include "io/log.h"
#include "nfs/access/admission.h"
#include "nfs/fs/audit_events.h"

namespace nfs::v4 {
namespace {

void audit_mount(const Compound& compound, std::string_view path, Status status) {
  if (!rpc::audit::is_on()) return;
  rpc::audit::Event event = fs::audit_event(compound.caller, "mount");
  event.place.name = path;
  if (status == Status::kOk) event.export_name = path;
  event.result = fs::audit_result_of_status(static_cast<uint32_t>(status));
  rpc::audit::record_repeating(std::move(event));
}

}  // namespace

void note_refused_mount(const Compound& compound, std::string_view path, Status status,
                        std::string_view reason) {
  io::log(io::LogLevel::kWarning, "{} cannot mount {} by NFSv4: {}",
          compound.caller.peer.host_text(), path, reason);
  audit_mount(compound, path, status);
}

void note_hidden_node(const Compound& compound, const PseudoRoot::Node& node) {
  const char* reason = "no export there admits it; see `clients` and `secure`";
  if (node.exported) {
    const auto rule = access::rule_for(compound.caller, node.exported->settings);
    if (!rule) reason = access::describe(rule.error());
  }
  note_refused_mount(compound, node.path, Status::kAccessDenied, reason);
}

void note_step(const Compound& compound, const fs::Handle& handle, Status status) {
  if (status != Status::kWrongSecurity && (status != Status::kOk || !rpc::audit::is_on())) return;
  const PseudoRoot::Node* const node = compound.worker.pseudo_root()->find(handle);
  if (node == nullptr || PseudoRoot::is_pseudo(handle)) return;
  audit_mount(compound, node->path, status);
  if (status == Status::kOk) return;
  // No warning, since a client that names no flavor goes on to ask for the right one.
  io::log(io::LogLevel::kInfo, "{} cannot mount {} with sec={}: the export's sec has other flavors",
          compound.caller.peer.host_text(), node->path, rpc::name_of(compound.caller.security));
}

}  // namespace nfs::v4
