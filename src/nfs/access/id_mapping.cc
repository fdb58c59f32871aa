#include "nfs/access/id_mapping.h"

#include <grp.h>
#include <krb5.h>
#include <linux/limits.h>
#include <pwd.h>
#include <sys/types.h>

extern "C" {
#include <nfsidmap.h>
}

#include <algorithm>
#include <array>
#include <mutex>

#include "io/log.h"

namespace nfs::access {
namespace {

using rpc::gss::LocalUser;

void log_nothing(const char* /*format*/, ...) {}  // NOLINT(cert-dcl50-cpp)

// libnfsidmap keeps its settings in globals, and promises nothing about threads.
class IdMapLibrary {
 public:
  IdMapLibrary() : lock_(mutex()) {
    static bool has_started = false;
    if (!has_started) {
      nfs4_set_debug(0, log_nothing);
      has_started = nfs4_init_name_mapping(nullptr) == 0;
    }
    is_usable_ = has_started;
  }

  bool is_usable() const { return is_usable_; }

 private:
  static std::mutex& mutex() {
    static std::mutex shared;
    return shared;
  }

  const std::lock_guard<std::mutex> lock_;
  bool is_usable_ = false;
};

// It gives EINVAL for a name of another domain or realm.
io::Errno errno_of_id_map(int result) { return {result == -EINVAL ? ENOENT : std::abs(result)}; }

// ENOENT if no rule maps it.
io::SysResult<uid_t> uid_by_id_map(std::string principal) {
  const IdMapLibrary library;
  if (!library.is_usable()) return io::Errno{ENOENT};
  std::string mechanism = "krb5";
  uid_t uid = 0;
  gid_t gid = 0;
  const int result = nfs4_gss_princ_to_ids(mechanism.data(), principal.data(), &uid, &gid);
  if (result != 0) return errno_of_id_map(result);
  return uid;
}

std::optional<std::string> name_by_auth_to_local(const std::string& principal) {
  krb5_context context = nullptr;
  if (krb5_init_context(&context) != 0) return std::nullopt;
  krb5_principal parsed = nullptr;
  std::array<char, LOGIN_NAME_MAX> name{};
  const bool is_mapped = krb5_parse_name(context, principal.c_str(), &parsed) == 0 &&
                         krb5_aname_to_localname(context, parsed, name.size(), name.data()) == 0;
  krb5_free_principal(context, parsed);
  krb5_free_context(context);
  return is_mapped ? std::optional<std::string>(name.data()) : std::nullopt;
}

io::SysResult<LocalUser> find_local_user(const std::string& principal) {
  if (is_machine_principal(principal)) return io::Errno{ENOENT};
  constexpr size_t kRecordBytes = 64 << 10;
  std::vector<char> record(kRecordBytes);
  passwd entry{};
  passwd* found = nullptr;
  int code = 0;
  if (const auto uid = uid_by_id_map(principal)) {
    code = ::getpwuid_r(*uid, &entry, record.data(), record.size(), &found);
  } else if (uid.error().code != ENOENT) {
    return uid.error();
  } else if (const auto name = name_by_auth_to_local(principal)) {
    code = ::getpwnam_r(name->c_str(), &entry, record.data(), record.size(), &found);
  }
  if (found == nullptr) return io::Errno{code == 0 || code == ESRCH ? ENOENT : code};

  std::vector<uint32_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  ::getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count);
  return LocalUser{false,
                   entry.pw_uid,
                   entry.pw_gid,
                   {groups.begin(), groups.begin() + std::min(count, NGROUPS_MAX)}};
}

}  // namespace

bool is_machine_principal(std::string_view principal) {
  const std::string_view name = principal.substr(0, principal.rfind('@'));
  // rpc.gssd takes any of these from a client's keytab.
  return name.ends_with('$') || name.starts_with("host/") || name.starts_with("nfs/") ||
         name.starts_with("root/");
}

std::shared_ptr<const LocalUser> user_of_principal(const std::string& principal) {
  auto user = find_local_user(principal);
  if (user) return std::make_shared<const LocalUser>(std::move(*user));
  if (user.error().code != ENOENT) {
    io::log(io::LogLevel::kWarning, "cannot look up the user of {}: {}", principal,
            io::describe_errno(user.error().code));
    return nullptr;
  }
  if (!is_machine_principal(principal)) {
    io::log(io::LogLevel::kInfo,
            "{} is anonymous here: neither idmapd.conf nor auth_to_local leads to a local user",
            principal);
  }
  return std::make_shared<const LocalUser>();
}

io::SysResult<std::string> name_of_owner(OwnerKind kind, uint32_t id) {
  const IdMapLibrary library;
  if (!library.is_usable()) return io::Errno{ENOENT};
  std::array<char, NFS4_MAX_DOMAIN_LEN> domain{};
  nfs4_get_default_domain(nullptr, domain.data(), domain.size());
  std::array<char, NFS4_MAX_DOMAIN_LEN> name{};
  const auto look_up = kind == OwnerKind::kUser ? nfs4_uid_to_name : nfs4_gid_to_name;
  const int result = look_up(id, domain.data(), name.data(), name.size());
  if (result != 0) return errno_of_id_map(result);
  return std::string(name.data());
}

io::SysResult<uint32_t> id_of_owner(OwnerKind kind, std::string name) {
  const IdMapLibrary library;
  if (!library.is_usable() || name.find('\0') != std::string::npos) return io::Errno{ENOENT};
  uint32_t id = 0;
  const auto look_up = kind == OwnerKind::kUser ? nfs4_name_to_uid : nfs4_name_to_gid;
  const int result = look_up(name.data(), &id);
  if (result != 0) return errno_of_id_map(result);
  return id;
}

std::optional<std::string> owners_domain() {
  const IdMapLibrary library;
  std::array<char, NFS4_MAX_DOMAIN_LEN> domain{};
  if (!library.is_usable() || nfs4_get_default_domain(nullptr, domain.data(), domain.size()) != 0) {
    return std::nullopt;
  }
  return domain.data();
}

}  // namespace nfs::access
