#include "nfs/access/name_service.h"

#include <fnmatch.h>
#include <netdb.h>

#include <algorithm>

namespace nfs::access {
namespace {

constexpr size_t kMaxNamesOfClient = 8;

class SystemNameService final : public NameService {
 public:
  // Not getnameinfo, which leaves out the aliases in /etc/hosts.
  io::Result<std::vector<std::string>> names_of(const io::Address& address) const override {
    constexpr size_t kRecordBytes = 64 << 10;
    const io::Host host = address.host();
    const size_t bytes = address.family() == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
    std::vector<char> record(kRecordBytes);
    hostent entry{};
    hostent* found = nullptr;
    int problem = 0;
    ::gethostbyaddr_r(host.data() + host.size() - bytes, static_cast<socklen_t>(bytes),
                      address.family(), &entry, record.data(), record.size(), &found, &problem);
    if (found == nullptr) {
      const bool may_pass = problem == TRY_AGAIN || problem == NETDB_INTERNAL;
      return io::Error::fixed(may_pass ? EAGAIN : EHOSTUNREACH, "the address has no name");
    }
    std::vector<std::string> names{found->h_name};
    for (char** alias = found->h_aliases; *alias != nullptr; ++alias) names.emplace_back(*alias);
    return names;
  }

  io::Result<std::vector<io::Address>> addresses_of(const std::string& name) const override {
    return io::Address::resolve(name);
  }

  bool is_in_netgroup(const std::string& netgroup, const std::string& host) const override {
    return ::innetgr(netgroup.c_str(), host.c_str(), nullptr, nullptr) == 1;
  }
};

// Netgroups often list a host without its domain.
std::vector<std::string> candidate_names(std::vector<std::string> claimed) {
  // An address that is given as a name would lead back to itself.
  std::erase_if(claimed,
                [](const std::string& name) { return io::Address::parse(name).has_value(); });
  claimed.resize(std::min(claimed.size(), kMaxNamesOfClient));
  if (claimed.empty()) return claimed;
  std::string short_name = claimed.front().substr(0, claimed.front().find('.'));
  if (std::count(claimed.begin(), claimed.end(), short_name) == 0) {
    claimed.push_back(std::move(short_name));
  }
  return claimed;
}

// None if no name server answered.
std::optional<std::vector<std::string>> confirmed_names(const NameService& service,
                                                        const io::Address& address) {
  std::vector<std::string> confirmed;
  auto claimed = service.names_of(address);
  if (!claimed) return claimed.error().code() == EAGAIN ? std::nullopt : std::optional(confirmed);
  const auto is_the_client = [&](const io::Address& one) { return one.host() == address.host(); };
  for (std::string& name : candidate_names(std::move(*claimed))) {
    const auto found = service.addresses_of(name);
    if (found && std::any_of(found->begin(), found->end(), is_the_client)) {
      confirmed.push_back(std::move(name));
    } else if (!found && found.error().code() == EAGAIN && confirmed.empty()) {
      return std::nullopt;
    }
  }
  return confirmed;
}

bool is_in_group(const NameService& service, const std::string& group,
                 const std::vector<std::string>& names, const io::Address& address) {
  if (!group.starts_with('@')) {
    return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
      return ::fnmatch(group.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    });
  }
  const auto is_member = [&](const std::string& host) {
    return service.is_in_netgroup(group.substr(1), host);
  };
  if (std::any_of(names.begin(), names.end(), is_member)) return true;
  // A netgroup of users leaves its hosts blank, and that must not match a host without a name.
  return is_member(address.host_text()) && !is_member("any.invalid");
}

}  // namespace

std::shared_ptr<const NameService> NameService::of_system() {
  return std::make_shared<const SystemNameService>();
}

NamedClient look_up_client(const NameService& service, const io::Address& address,
                           const HostGroups& groups, const NamedClient* earlier) {
  auto names = confirmed_names(service, address);
  NamedClient client{.is_certain = names.has_value()};
  if (names) {
    client.names = std::move(*names);
  } else if (earlier != nullptr) {
    client.names = earlier->names;
  }
  // innetgr cannot say that it failed, and its server is likely to be out of reach as well.
  const auto stays_in = [&](const std::string& group) {
    return !client.is_certain && earlier != nullptr &&
           std::binary_search(earlier->groups.begin(), earlier->groups.end(), group);
  };
  for (const std::string& group : groups) {
    if (stays_in(group) || is_in_group(service, group, client.names, address)) {
      client.groups.push_back(group);
    }
  }
  return client;
}

}  // namespace nfs::access
