// Extended attributes in the "user." namespace (RFC 8276). The kernel checks the caller's rights.
#include <linux/limits.h>
#include <sys/xattr.h>

#include "nfs/local/local_file_system.h"
#include "nfs/local/operations/admitted_file.h"
#include "nfs/local/operations/edit.h"
#include "nfs/local/posix/descriptors.h"
#include "nfs/local/posix/errors.h"

namespace nfs::local {
namespace {

constexpr std::string_view kUserNamespace = "user.";

fs::Result<std::string> full_xattr_name(std::string_view name) {
  if (name.size() > XATTR_NAME_MAX - kUserNamespace.size()) return fs::Failure::kNameTooLong;
  if (name.empty() || name.find('\0') != std::string_view::npos) return fs::Failure::kBadName;
  return std::string(kUserNamespace).append(name);
}

// From other calls these numbers mean other things: ENODATA is a disk's bad sector.
fs::Failure last_xattr_failure() {
  if (errno == ENODATA) return fs::Failure::kNoAttribute;
  return errno == E2BIG || errno == ERANGE ? fs::Failure::kAttributeTooLarge : last_failure();
}

// `read` is getxattr or listxattr, given a path and a buffer.
template <class Read>
fs::Result<std::vector<std::byte>> read_xattr_bytes(AdmittedFile& file, const Read& read) {
  if (auto found = file.find(); !found) return found.error();
  const ProcPath path(file.found().cached->fd());
  return file.admission.user.act([&]() -> fs::Result<std::vector<std::byte>> {
    constexpr size_t kUsualBytes = 512;
    std::vector<std::byte> bytes(kUsualBytes);
    ssize_t size = read(path, bytes);
    if (size < 0 && errno == ERANGE) {
      bytes.resize(XATTR_SIZE_MAX);
      size = read(path, bytes);
    }
    if (size < 0) return last_xattr_failure();
    bytes.resize(size);
    return bytes;
  });
}

fs::Result<std::vector<std::byte>> read_xattr(AdmittedFile& file, std::string_view name) {
  const auto full_name = full_xattr_name(name);
  if (!full_name) return full_name.error();
  return read_xattr_bytes(file, [&](const ProcPath& path, std::span<std::byte> into) {
    return ::getxattr(path.c_str(), full_name->c_str(), into.data(), into.size());
  });
}

fs::Result<std::vector<std::string>> read_xattr_names(AdmittedFile& file) {
  const auto bytes = read_xattr_bytes(file, [](const ProcPath& path, std::span<std::byte> into) {
    return ::listxattr(path.c_str(), reinterpret_cast<char*>(into.data()), into.size());
  });
  if (!bytes) return bytes.error();
  std::vector<std::string> names;
  std::string_view rest(reinterpret_cast<const char*>(bytes->data()), bytes->size());
  while (!rest.empty()) {
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name.starts_with(kUserNamespace)) names.emplace_back(name.substr(kUserNamespace.size()));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  std::sort(names.begin(), names.end());
  return names;
}

// `write` is setxattr or removexattr, given a path and a name.
template <class Write>
fs::Result<void> edit_xattr(AdmittedFile& file, std::string_view name, fs::Change& change,
                            const Write& write) {
  const auto full_name = full_xattr_name(name);
  if (!full_name) return full_name.error();
  Edit edit(file, change);
  if (auto begun = edit.begin(); !begun) return begun;
  auto written = file.admission.user.act([&]() -> fs::Result<void> {
    if (write(ProcPath(edit.cached().fd()), *full_name) != 0) return last_xattr_failure();
    return {};
  });
  return written ? edit.commit() : written;
}

int xattr_flags_of(fs::XattrMode mode) {
  if (mode == fs::XattrMode::kCreate) return XATTR_CREATE;
  return mode == fs::XattrMode::kReplace ? XATTR_REPLACE : 0;
}

}  // namespace

LocalFileSystem::Async<std::vector<std::byte>> LocalFileSystem::get_xattr(const fs::FileRef& file,
                                                                          std::string_view name) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kBrief,
             [&admitted, name] { return read_xattr(admitted, name); });
}

LocalFileSystem::Async<std::vector<std::string>> LocalFileSystem::list_xattrs(
    const fs::FileRef& file) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  return run(admitted.admission, Work::kBrief, [&admitted] { return read_xattr_names(admitted); });
}

LocalFileSystem::Async<void> LocalFileSystem::set_xattr(const fs::FileRef& file,
                                                        std::string_view name,
                                                        std::span<const std::byte> value,
                                                        fs::XattrMode mode, fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  const auto set = [value, mode](const ProcPath& path, const std::string& full_name) {
    return ::setxattr(path.c_str(), full_name.c_str(), value.data(), value.size(),
                      xattr_flags_of(mode));
  };
  return run(admitted.admission, Work::kBrief,
             [&admitted, name, &change, set] { return edit_xattr(admitted, name, change, set); });
}

LocalFileSystem::Async<void> LocalFileSystem::remove_xattr(const fs::FileRef& file,
                                                           std::string_view name,
                                                           fs::Change& change) {
  AdmittedFile& admitted = AdmittedFile::of(file);
  const auto erase = [](const ProcPath& path, const std::string& full_name) {
    return ::removexattr(path.c_str(), full_name.c_str());
  };
  return run(admitted.admission, Work::kBrief, [&admitted, name, &change, erase] {
    return edit_xattr(admitted, name, change, erase);
  });
}

}  // namespace nfs::local
