#include "nfs/local/identity/privileges.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>

namespace nfs::local {
namespace {

struct NamedCapability {
  int number;
  const char* name;
};

constexpr std::array<NamedCapability, 8> kCapabilityNames{{
    {CAP_SETUID, "CAP_SETUID"},
    {CAP_SETGID, "CAP_SETGID"},
    {CAP_DAC_OVERRIDE, "CAP_DAC_OVERRIDE"},
    {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"},
    {CAP_CHOWN, "CAP_CHOWN"},
    {CAP_FOWNER, "CAP_FOWNER"},
    {CAP_FSETID, "CAP_FSETID"},
    {CAP_MKNOD, "CAP_MKNOD"},
}};

// To become the caller, and to open the file that the caller has been allowed.
constexpr uint32_t kCapabilitiesToServe =
    CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_DAC_OVERRIDE);
// Without these some calls are refused, and nobody gains a right.
constexpr uint32_t kCapabilitiesOfOwners = CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_FOWNER);
// Those that give rights over files.
constexpr uint32_t kCapabilitiesNotToLend =
    CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH) | kCapabilitiesOfOwners |
    CAP_TO_MASK(CAP_FSETID) | CAP_TO_MASK(CAP_MKNOD);

constexpr const char* kHowToRunUnprivileged =
    "run as an ordinary user with no capabilities (User= in the unit, --user for a container), as "
    "whom every client then acts";

std::string names_of_capabilities(uint32_t capabilities) {
  std::string names;
  for (const auto& [number, name] : kCapabilityNames) {
    if ((capabilities & CAP_TO_MASK(number)) == 0) continue;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  return names;
}

bool namespace_has_one_user() {
  std::ifstream map("/proc/self/uid_map");
  uint64_t users = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    users += count;
  }
  return users == 1;
}

// The kernel's own files belong to the machine's root. One that the namespace lacks shows as
// nobody.
bool owns_kernel_files(uint32_t uid) {
  struct stat status{};
  return uid != access::kNobody && ::stat("/proc/version", &status) == 0 && status.st_uid == uid;
}

}  // namespace

Privileges Privileges::of(const ServerIdentity& server) {
  return {.uid = server.uid,
          .capabilities = server.capabilities[0].effective,
          .can_switch = server.can_switch,
          .is_machines_root = owns_kernel_files(server.uid),
          .is_only_user = namespace_has_one_user()};
}

io::Result<void> Privileges::check() const {
  // Its capabilities reach only that user's own files.
  if (is_only_user && !is_machines_root) return {};
  const uint32_t missing = kCapabilitiesToServe & ~capabilities;
  if (can_switch && missing == 0) return {};
  const bool is_root = uid == 0 || is_machines_root;
  const uint32_t lent = capabilities & kCapabilitiesNotToLend;
  if (!can_switch && !is_root && lent == 0) return {};

  const std::string harm =
      can_switch ? "the server could not open its callers' files"
                 : fmt::format("every client would get {}, whatever squash says",
                               is_root ? "root's files" : names_of_capabilities(lent));
  if (missing == 0) {
    return io::Error(EPERM, fmt::format("this user namespace forbids setgroups, so {}; allow it, "
                                        "or {}",
                                        harm, kHowToRunUnprivileged));
  }
  return io::Error(
      EPERM,
      fmt::format("this process lacks capabilities, so {}; grant {} (CapabilityBoundingSet= "
                  "in the unit, --cap-add for a container), or {}",
                  harm, names_of_capabilities(missing | (kCapabilitiesOfOwners & ~capabilities)),
                  kHowToRunUnprivileged));
}

std::optional<std::string> Privileges::notice() const {
  const uint32_t missing = kCapabilitiesOfOwners & ~capabilities;
  if (!can_switch || missing == 0) return std::nullopt;
  return fmt::format("some changes to other users' files will be refused, even to root; grant {}",
                     names_of_capabilities(missing));
}

}  // namespace nfs::local
