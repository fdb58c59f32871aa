// The exports being served, and which of them a handle or a MOUNT path leads to.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nfs/access/caller.h"
#include "nfs/local/export_place.h"
#include "nfs/local/identity/group_cache.h"

namespace nfs::local {

// A nested export is a copy of its parent, with another name, path and place.
struct ServedExport : ExportPlace {
  const ExportPlace& place() const { return *this; }
  void move_to(ExportPlace place) { static_cast<ExportPlace&>(*this) = std::move(place); }

  const std::string& top_name() const { return nesting ? nesting->top_name : settings.name; }
  // The name of the export that is served there, if one is.
  std::string name_of(const MountPoint& point) const {
    return (settings.name == "/" ? "" : settings.name) + point.below_root;
  }

  access::Export settings;
  std::shared_ptr<GroupCache> groups;  // Null unless the server looks groups up.
  std::vector<ServedExport> by_rule;   // A copy for each of `settings.rules`, if there are any.
  // For callers that it has no rule for: the same place, as a nested export of each export around
  // it that has `crossmnt`. The nearest comes first.
  std::vector<ServedExport> by_outer_export;
};

// A file system that `crossmnt` asks for, and that cannot be served.
struct LeftOutMount {
  bool operator==(const LeftOutMount&) const = default;

  Mount mount;
  std::string problem;
};

// No question takes longer than a search of a sorted list.
class ExportTable {
 public:
  using LeftOut = std::map<std::string, LeftOutMount>;  // By the name that it would have had.

  void add(ServedExport served);
  // To `by_outer_export` of the export that has been added under this one's name.
  void add_outer_rules(ServedExport nested);
  void leave_out(const std::string& name, LeftOutMount mount) {
    left_out_[name] = std::move(mount);
  }
  // Call it last.
  void note_withdrawn(const ExportTable& previous);

  auto begin() const { return exports_.begin(); }
  auto end() const { return exports_.end(); }
  size_t size() const { return exports_.size(); }

  const LeftOut& left_out() const { return left_out_; }
  bool has_same_places_as(const ExportTable& other) const;
  bool needs_retry() const;

  // For a handle that claims none of these exports: whether it may be of one that is not available.
  // Only its directory can tell an export's id.
  bool may_return(const fs::Handle& handle, const HandleKey& key) const;

  // These three give null if there is none.
  const LeftOutMount* left_out_as(const std::string& name) const;
  const ServedExport* with_id(ExportId id) const;
  const ServedExport* with_name(std::string_view name) const;
  // Whether some export has `peer` among its clients.
  bool admits(const io::Address& peer, const io::Address& local) const {
    return all_clients_.allows(peer, local);
  }
  const access::ClientList& all_clients() const { return all_clients_; }

 private:
  std::vector<ServedExport> exports_;
  std::unordered_map<ExportId, size_t> by_id_;
  std::map<std::string, size_t, std::less<>> by_name_;
  access::ClientList all_clients_{.this_machine = false};
  LeftOut left_out_;
  bool has_unavailable_ = false;
  std::set<ExportId> withdrawn_;  // Since the start. Nobody waits for these.
};

// The one that the handle claims, with the rules that decide on `caller`. The handle's signature is
// checked when the file is found.
fs::Result<const ServedExport*> export_of_handle(const ExportTable& table, const fs::Handle& handle,
                                                 const access::Caller& caller);

// Of those with a rule for `caller`, the one whose name is the longest start of `path`. `below`
// gets the rest of `path`.
fs::Result<const ServedExport*> export_of_path(const ExportTable& table, std::string_view path,
                                               std::vector<std::string_view>& below,
                                               const access::Caller& caller);

}  // namespace nfs::local
