#include "nfs/v4/pseudo_root.h"

#include <ratio>

#include "io/text.h"
#include "nfs/access/admission.h"
#include "nfs/v4/digest.h"

namespace nfs::v4 {
namespace {

// Its first byte is one that no handle of a real file has.
constexpr uint32_t kPseudoHandleMark = 0x80000001;
constexpr size_t kPseudoHandleBytes = 12;

std::string path_below(const PseudoRoot::Node* parent, std::string_view name) {
  const bool is_at_top = parent == nullptr || parent->parent == nullptr;
  return (is_at_top ? "" : parent->path) + "/" + std::string(name);
}

// Clients take a cookie for a signed offset, and those under 3 are reserved.
uint64_t node_id_of(std::string_view path) {
  return std::max<uint64_t>(digest_of(path).front() >> 1, 3);
}

}  // namespace

bool PseudoRoot::Node::admits(const access::Caller& caller) const {
  if (!exported) return false;
  // While its name is looked up, the caller is led to the export, and there told to try again.
  const auto rule = access::rule_for(caller, exported->settings);
  return rule || rule.error() == access::Refusal::kNameUnknown;
}

bool PseudoRoot::Node::leads_somewhere(const access::Caller& caller) const {
  return admits(caller) || std::any_of(children.begin(), children.end(), [&](const auto& child) {
           return child.second->leads_somewhere(caller);
         });
}

bool PseudoRoot::Node::leads_somewhere_now(const access::Caller& caller) const {
  return (admits(caller) && exported->is_available) ||
         std::any_of(children.begin(), children.end(),
                     [&](const auto& child) { return child.second->leads_somewhere_now(caller); });
}

fs::Handle PseudoRoot::Node::entrance(const access::Caller& caller) const {
  return exported->is_available || !leads_somewhere_now(caller) ? exported->handle : handle();
}

fs::Handle PseudoRoot::Node::handle() const {
  rpc::XdrWriter out;
  out.u32(kPseudoHandleMark);
  out.u64(id);
  return fs::Handle(out.xdr());
}

PseudoRoot::PseudoRoot(std::vector<fs::ExportRoot> exports, uint64_t edition,
                       const fs::Time& started)
    : edition_(edition), started_(started) {
  root_ = &add(nullptr, "");
  // Each then comes before those below it.
  std::sort(exports.begin(), exports.end(), [](const auto& left, const auto& right) {
    return left.settings.name.size() < right.settings.name.size();
  });
  for (fs::ExportRoot& exported : exports) {
    Node* node = root_;
    for (const auto name : io::path_components(exported.settings.name)) node = &add(node, name);
    by_handle_[exported.handle] = node;
    node->exported = std::move(exported);
  }
}

PseudoRoot::Node& PseudoRoot::add(Node* parent, std::string_view name) {
  std::string path = path_below(parent, name);
  const uint64_t id = node_id_of(path);
  const auto [at, is_new] =
      nodes_.try_emplace(id, Node{id, std::move(path), std::string(name), parent});
  Node& node = at->second;
  if (!is_new) return node;
  by_handle_[node.handle()] = &node;
  if (parent == nullptr) return node;
  parent->children[id] = &node;
  node.is_below_export =
      parent->exported ? parent->exported->is_available : parent->is_below_export;
  if (node.is_below_export) nested_[node.name].push_back(&node);
  return node;
}

bool PseudoRoot::is_pseudo(const fs::Handle& handle) {
  const rpc::Bytes bytes = handle.bytes();
  return bytes.size() == kPseudoHandleBytes && rpc::load_u32(bytes.data()) == kPseudoHandleMark;
}

const PseudoRoot::Node* PseudoRoot::child_of(const Node& parent, std::string_view name) const {
  const auto found = parent.children.find(node_id_of(path_below(&parent, name)));
  return found != parent.children.end() && found->second->name == name ? found->second : nullptr;
}

const PseudoRoot::Node* PseudoRoot::find(const fs::Handle& handle) const {
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second;
}

std::span<const PseudoRoot::Node* const> PseudoRoot::nested_under_name(
    std::string_view name) const {
  const auto found = nested_.find(name);
  if (found == nested_.end()) return {};
  return found->second;
}

bool PseudoRoot::awaits_name_server(const io::Address& peer) const {
  return std::any_of(nodes_.begin(), nodes_.end(), [&](const auto& entry) {
    const std::optional<fs::ExportRoot>& exported = entry.second.exported;
    return exported && exported->settings.clients.awaits_name_server(peer);
  });
}

fs::FileInfo PseudoRoot::describe(const Node& node) const {
  const auto change =
      static_cast<uint64_t>(started_.seconds) * std::nano::den + started_.nanoseconds + edition_;
  return {.attributes = {.type = fs::FileType::kDirectory,
                         .mode = 0555,
                         .links = 1,  // Says nothing of how many directories it has.
                         .file_id = node.id,
                         .accessed = started_,
                         .modified = started_,
                         .changed = started_,
                         .change = fs::ChangeId{change}},
          .usage = fs::Usage(),
          // Linux asks the root what it may try on every export.
          .limits = fs::Limits{.max_file_bytes = INT64_MAX,
                               .max_links = 1,
                               .max_name_bytes = fs::kMaxNameBytes,
                               .has_xattrs = true,
                               .has_acls = true}};
}

}  // namespace nfs::v4
