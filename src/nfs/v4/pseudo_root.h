// The read-only tree of directories that leads from "/" to each export (RFC 8881, 7.3).
#pragma once

#include <map>
#include <unordered_map>

#include "nfs/fs/file_system.h"

namespace nfs::v4 {

// Of one edition of the exports. Thread-safe, since it never changes.
class PseudoRoot {
 public:
  struct Node {
    // Whether the caller may mount this very directory.
    bool admits(const access::Caller& caller) const;
    // Whether it may mount this or something below. Only then is it shown the node.
    bool leads_somewhere(const access::Caller& caller) const;
    // The same, without waiting for an export that is not available. Only then is it listed.
    bool leads_somewhere_now(const access::Caller& caller) const;
    // For a caller that it admits: the export's root, unless waiting for that would keep the
    // caller from an export below.
    fs::Handle entrance(const access::Caller& caller) const;
    fs::Handle handle() const;

    // From the path, so that it outlasts a restart. It is the file id, and a listing's cookie.
    uint64_t id = 0;
    std::string path;
    std::string name;
    const Node* parent = nullptr;
    std::map<uint64_t, const Node*> children;  // By id.
    std::optional<fs::ExportRoot> exported;
    bool is_below_export = false;  // So a real directory may stand in its place.
  };

  PseudoRoot(std::vector<fs::ExportRoot> exports, uint64_t edition, const fs::Time& started);
  PseudoRoot(const PseudoRoot&) = delete;

  static bool is_pseudo(const fs::Handle& handle);

  uint64_t edition() const { return edition_; }
  const Node& root() const { return *root_; }

  // Each of these gives null if there is none.
  const Node* child_of(const Node& parent, std::string_view name) const;
  // By a pseudo handle, or that of an export's root.
  const Node* find(const fs::Handle& handle) const;

  // The nodes of this name that a look-up in a real directory might come to.
  std::span<const Node* const> nested_under_name(std::string_view name) const;

  // Whether some export may admit the peer once a name server answers.
  bool awaits_name_server(const io::Address& peer) const;

  fs::FileInfo describe(const Node& node) const;

 private:
  Node& add(Node* parent, std::string_view name);

  const uint64_t edition_;
  const fs::Time started_;
  std::unordered_map<uint64_t, Node> nodes_;
  Node* root_;
  std::map<fs::Handle, const Node*> by_handle_;
  std::map<std::string, std::vector<const Node*>, std::less<>> nested_;
};

}  // namespace nfs::v4
