#include "rdma/verbs/system.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <system_error>

namespace rdmapool::detail {
namespace {

// A capability held in a container's own user namespace does not lift the limit.
bool in_first_user_namespace() {
  const std::string map = read_small_file("/proc/self/uid_map");
  return map.empty() || map.find("4294967295") != std::string::npos;
}

bool may_lock_without_limit() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
  if (syscall(SYS_capget, &header, sets) != 0) return false;
  return (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0 && in_first_user_namespace();
}

}  // namespace

Error system_error(int code, const std::string& what, const std::string& remedy) {
  return {code, what + ": " + std::generic_category().message(code) + "; " + remedy};
}

std::string read_small_file(const std::string& path) {
  constexpr size_t kLargestBytes = 16384;
  std::string text(kLargestBytes, '\0');
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  size_t filled = 0;
  ssize_t got = 0;
  while ((got = read(fd, text.data() + filled, text.size() - filled)) > 0) filled += got;
  close(fd);
  text.resize(filled);
  return text;
}

std::optional<size_t> number_after(std::string_view text, std::string_view label) {
  const size_t found = text.find(label);
  if (found == std::string_view::npos) return std::nullopt;
  const size_t start = text.find_first_not_of(" \t", found + label.size());
  if (start == std::string_view::npos) return std::nullopt;
  size_t number = 0;
  const auto parsed = std::from_chars(text.data() + start, text.data() + text.size(), number);
  if (parsed.ec != std::errc{}) return std::nullopt;
  return number;
}

std::optional<size_t> lock_limit_bytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  if (may_lock_without_limit()) return {};
  return limit.rlim_cur;
}

size_t pinned_bytes() {
  return number_after(read_small_file("/proc/self/status"), "VmPin:").value_or(0) * 1024;
}

Error lock_limit_error(const char* who, size_t bytes, size_t limit_bytes) {
  return {ENOMEM, std::string(who) + " could not lock " + std::to_string(bytes) +
                      " more bytes: RLIMIT_MEMLOCK is " + std::to_string(limit_bytes) +
                      " bytes and " + std::to_string(pinned_bytes()) +
                      " are pinned; raise it (ulimit -l, or LimitMEMLOCK= in a systemd unit) or "
                      "lower max_size"};
}

}  // namespace rdmapool::detail
