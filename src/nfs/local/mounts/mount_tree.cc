#include "nfs/local/mounts/mount_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <charconv>

#include "io/file.h"
#include "io/text.h"

namespace nfs::local {
namespace {

// Room for fs.mount-max, which is 100,000, with long lines.
constexpr size_t kMaxMountInfoBytes = 64 << 20;

template <class Number>
Number leading_number(std::string_view text, int base = 10) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

// A space, tab, newline or backslash is written as a backslash and three octal digits.
std::string without_escapes(std::string_view field) {
  constexpr size_t kDigits = 3;
  std::string text(io::take_until(field, '\\'));
  while (field.size() >= kDigits) {
    text += static_cast<char>(leading_number<unsigned>(field.substr(0, kDigits), 8));
    field.remove_prefix(kDigits);
    text += io::take_until(field, '\\');
  }
  return text;
}

}  // namespace

io::Result<MountTree> MountTree::read() {
  const auto text = io::read_file(kMountInfoPath, kMaxMountInfoBytes);
  if (!text && text.error().code() == ENOENT) {
    return io::Error(ENOENT, std::string(text.error().message()) + "; mount /proc first");
  }
  if (!text) return text.error();
  struct statx root{};
  if (::statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_MNT_ID, &root) != 0) {
    return io::system_error("cannot look at /");
  }
  return MountTree(*text, root.stx_mnt_id);
}

MountTree::MountTree(std::string_view text, uint64_t root_id) : root_id_(root_id) {
  while (!text.empty()) {
    std::string_view line = io::take_until(text, '\n');
    const auto field = [&] { return io::take_until(line, ' '); };
    Mount mount{.id = leading_number<uint64_t>(field())};
    const auto parent_id = leading_number<uint64_t>(field());
    const auto major_number = leading_number<unsigned>(io::take_until(line, ':'));
    const auto minor_number = leading_number<unsigned>(field());
    mount.device = makedev(major_number, minor_number);
    mount.root = without_escapes(field());
    mount.path = without_escapes(field());
    while (!line.empty() && field() != "-") continue;
    mount.type = without_escapes(field());
    // A look-up starts at the process's root, whatever has been mounted on that since.
    if (mount.path != "/") mounts_.insert_or_assign({parent_id, mount.path}, mount);
  }
}

const Mount* MountTree::topmost_on(uint64_t parent_id, std::string_view path) const {
  const Mount* top = nullptr;
  std::pair key(parent_id, std::string(path));
  // The file is read in parts, between which an id may be used again. So there can be a cycle.
  for (size_t height = 0; height < mounts_.size(); ++height) {
    const auto found = mounts_.find(key);
    if (found == mounts_.end()) break;
    top = &found->second;
    key.first = top->id;
  }
  return top;
}

uint64_t MountTree::id_at(std::string_view path) const {
  uint64_t id = root_id_;
  std::string reached;
  for (const std::string_view name : io::path_components(path)) {
    reached.append("/").append(name);
    if (const Mount* const top = topmost_on(id, reached)) id = top->id;
  }
  return id;
}

bool MountTree::is_mount_point(std::string_view path) const {
  return path == "/" || id_at(path) != id_at(path.substr(0, path.rfind('/')));
}

std::vector<Mount> MountTree::directly_below(uint64_t id, std::string_view folder) const {
  const std::string start = std::string(folder) + (folder.ends_with('/') ? "" : "/");
  std::vector<Mount> found;
  for (auto at = mounts_.lower_bound({id, start}); at != mounts_.end(); ++at) {
    const auto& [parent_id, path] = at->first;
    if (parent_id != id || !path.starts_with(start)) break;
    const bool is_hidden = id_at(std::string_view(path).substr(0, path.rfind('/'))) != id;
    if (!is_hidden) found.push_back(*topmost_on(id, path));
  }
  return found;
}

}  // namespace nfs::local
