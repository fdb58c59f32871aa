#include "nfs/v4/operations/navigation.h"

#include "nfs/v4/mount_notes.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

using Node = PseudoRoot::Node;
using FoundHandle = io::Task<Result<fs::Handle>>;

constexpr size_t kMaxHandleBytes = 128;

// What stands at a node for this caller: an export, a directory inside one, or the node itself.
FoundHandle handle_at(Compound& compound, const Node& node) {
  if (node.admits(compound.caller)) co_return node.entrance(compound.caller);
  if (node.is_below_export) {
    const auto real = co_await compound.files.mount(compound.caller, node.path);
    if (real) co_return *real;
    if (real.error() == fs::Failure::kTryLater) co_return Status::kDelay;
  }
  co_return node.handle();
}

FoundHandle find_in_pseudo_root(Compound& compound, std::string_view name) {
  const std::shared_ptr<const PseudoRoot> tree = compound.worker.pseudo_root();
  const Node* const parent = tree->find(compound.current.handle);
  if (parent == nullptr) co_return Status::kStale;
  const Node* const child = tree->child_of(*parent, name);
  if (child == nullptr) {
    const std::string path =
        (parent->parent != nullptr ? parent->path : "") + '/' + std::string(name);
    note_refused_mount(compound, path, Status::kNotFound,
                       "there is no such export; `nfs-rdma-proxy check` lists them");
    co_return Status::kNotFound;
  }
  if (!child->leads_somewhere(compound.caller)) {
    note_hidden_node(compound, *child);
    co_return Status::kNotFound;
  }
  auto handle = co_await handle_at(compound, *child);
  co_return std::move(handle);
}

// An export whose name lies below another's takes the place of what is really there. kNotFound if
// this name leads to none.
FoundHandle find_nested_export(Compound& compound, std::string_view name) {
  co_await compound.files.learn_name(compound.caller);
  const std::shared_ptr<const PseudoRoot> tree = compound.worker.pseudo_root();
  for (const Node* const node : tree->nested_under_name(name)) {
    if (!node->leads_somewhere(compound.caller)) continue;
    const auto parent = co_await handle_at(compound, *node->parent);
    if (!parent) co_return parent.error();
    if (*parent != compound.current.handle) continue;
    auto handle = co_await handle_at(compound, *node);
    co_return std::move(handle);
  }
  co_return Status::kNotFound;
}

Handled copy_location(Compound& compound, const Location& from, Location& to, Move how) {
  if (!from.is_set()) co_return Status::kNoFileHandle;
  const Status status = co_await compound.move_to(to, from.handle, how);
  to.stateid = from.stateid;
  co_return status;
}

}  // namespace

std::string_view decode_name(rpc::XdrReader& in) { return in.string(rpc::kMaxMessageBytes); }

Status check_name(std::string_view name) {
  if (name.empty()) return Status::kInvalid;
  if (name.size() > fs::kMaxNameBytes) return Status::kNameTooLong;
  if (name == "." || name == "..") return Status::kBadName;
  constexpr std::string_view kForbidden("/\0", 2);
  return name.find_first_of(kForbidden) == name.npos ? Status::kOk : Status::kBadCharacter;
}

FoundHandle find_child(Compound& compound, std::string_view name,
                       std::optional<fs::Attributes>& directory) {
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (const Status status = check_name(name); status != Status::kOk) co_return status;
  if (!compound.current.file && !compound.current.is_barred) {
    auto handle = co_await find_in_pseudo_root(compound, name);
    co_return std::move(handle);
  }
  if (!compound.worker.pseudo_root()->nested_under_name(name).empty()) {
    auto nested = co_await find_nested_export(compound, name);
    if (nested || nested.error() != Status::kNotFound) co_return std::move(nested);
  }
  if (compound.current.is_barred) co_return Status::kWrongSecurity;
  const auto entry = co_await compound.files.look_up(compound.current.file, name, directory);
  if (!entry) co_return status_of(entry.error());
  co_return entry->handle;
}

FoundHandle find_parent(Compound& compound) {
  co_await compound.files.learn_name(compound.caller);
  const std::shared_ptr<const PseudoRoot> tree = compound.worker.pseudo_root();
  if (const Node* const node = tree->find(compound.current.handle)) {
    if (node->parent == nullptr) co_return Status::kNotFound;
    auto handle = co_await handle_at(compound, *node->parent);
    co_return std::move(handle);
  }
  if (compound.current.is_barred) co_return Status::kWrongSecurity;
  if (!compound.current.file) co_return Status::kStale;
  std::optional<fs::Attributes> directory;
  const auto parent = co_await compound.files.look_up(compound.current.file, "..", directory);
  if (!parent) co_return status_of(parent.error());
  co_return parent->handle;
}

Handled handle_put_handle(Compound& compound) {
  return compound.move_to(compound.current, fs::Handle(compound.in.opaque(kMaxHandleBytes)),
                          Move::kPut);
}

Handled handle_put_root(Compound& compound) {
  co_await compound.files.learn_name(compound.caller);
  const Node& root = compound.worker.pseudo_root()->root();
  const fs::Handle handle =
      root.admits(compound.caller) ? root.entrance(compound.caller) : root.handle();
  const Status status = co_await compound.move_to(compound.current, handle, Move::kPut);
  note_step(compound, handle, status);
  co_return status;
}

Status handle_get_handle(Compound& compound) {
  compound.out.opaque(compound.current.handle.bytes());
  return Status::kOk;
}

Handled handle_save_handle(Compound& compound) {
  return copy_location(compound, compound.current, compound.saved, Move::kSave);
}

Handled handle_restore_handle(Compound& compound) {
  return copy_location(compound, compound.saved, compound.current, Move::kPut);
}

Handled handle_look_up(Compound& compound) {
  std::optional<fs::Attributes> directory;
  const auto handle = co_await find_child(compound, decode_name(compound.in), directory);
  if (!handle) co_return handle.error();
  const Status status = co_await compound.move_to(compound.current, *handle);
  note_step(compound, *handle, status);
  co_return status;
}

Handled handle_look_up_parent(Compound& compound) {
  const auto handle = co_await find_parent(compound);
  if (!handle) co_return handle.error();
  const Status status = co_await compound.move_to(compound.current, *handle);
  co_return status;
}

}  // namespace nfs::v4
