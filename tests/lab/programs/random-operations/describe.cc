#include "tests/lab/programs/random-operations/describe.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <optional>
#include <set>

#include "io/fd.h"
#include "tests/lab/programs/support.h"

namespace lab {
namespace {

std::optional<std::multiset<std::string>> entries_of(const std::string& path) {
  DIR* const directory = opendir(path.c_str());
  if (directory == nullptr) return std::nullopt;
  std::multiset<std::string> entries;
  while (const dirent* entry = readdir(directory)) entries.emplace(entry->d_name);
  closedir(directory);
  return entries;
}

}  // namespace

std::string outcome(long result) { return result < 0 ? strerrorname_np(errno) : "ok"; }

std::string octal(unsigned value) {
  char text[16];
  std::snprintf(text, sizeof text, "%#o", value);
  return text;
}

std::string digest(const std::string& data) {
  return std::to_string(data.size()) + "#" + std::to_string(std::hash<std::string>()(data));
}

std::string describe_status(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return outcome(-1);
  std::string text = octal(status.st_mode) + " " + std::to_string(status.st_uid) + ":" +
                     std::to_string(status.st_gid) + " links=" + std::to_string(status.st_nlink);
  if (!S_ISDIR(status.st_mode)) text += " size=" + std::to_string(status.st_size);
  if (status.st_rdev != 0) text += " device=" + std::to_string(status.st_rdev);
  if (status.st_mtim.tv_sec < kLatestGivenTime) {
    text += " mtime=" + std::to_string(status.st_mtim.tv_sec) + "," +
            std::to_string(status.st_mtim.tv_nsec);
  }
  return text;
}

std::string describe_acl(const std::string& path, const char* attribute) {
  struct {
    posix_acl_xattr_header header;
    posix_acl_xattr_entry entries[16];
  } acl{};
  const ssize_t bytes = lgetxattr(path.c_str(), attribute, &acl, sizeof acl);
  if (bytes < 0) return outcome(-1);
  std::string text;
  for (const auto& entry : std::span(acl.entries, bytes / sizeof acl.entries[0])) {
    text += std::to_string(entry.e_tag) + ":" + std::to_string(static_cast<int>(entry.e_id)) + ":" +
            std::to_string(entry.e_perm) + ",";
  }
  return text;
}

std::string describe_contents(const std::string& path) {
  const io::Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  if (!file) return outcome(-1);
  errno = 0;
  const std::string contents = read_to_end(file.get());
  return errno != 0 ? outcome(-1) : digest(contents);
}

std::string describe_target(const std::string& path) {
  char target[256];
  const ssize_t bytes = readlink(path.c_str(), target, sizeof target);
  return bytes < 0 ? outcome(-1) : std::string(target, bytes);
}

std::string describe_listing(const std::string& path) {
  const auto entries = entries_of(path);
  if (!entries) return outcome(-1);
  std::string text;
  for (const auto& entry : *entries) text += entry + " ";
  return text;
}

void print_tree(const char* label, const std::string& root, const std::string& below) {
  const auto entries = entries_of(root + below);
  require(entries.has_value(), root + below, "cannot list");
  for (const auto& entry : *entries) {
    if (entry == "." || entry == "..") continue;
    const std::string name = (below + "/").append(entry);
    const std::string path = root + name;
    std::printf("%s %s: %s acl=%s default=%s data=%s target=%s\n", label, name.c_str(),
                describe_status(path).c_str(), describe_acl(path, kAccessAcl).c_str(),
                describe_acl(path, kDefaultAcl).c_str(), describe_contents(path).c_str(),
                describe_target(path).c_str());
    struct stat status{};
    if (lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) print_tree(label, root, name);
  }
}

}  // namespace lab
