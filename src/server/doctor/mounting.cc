#include <algorithm>

#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

std::string host_for_clients(const io::Address& address, const Facts& facts) {
  if (address.is_wildcard()) return facts.host_name;
  return address.family() == AF_INET6 ? fmt::format("[{}]", address.host_text())
                                      : address.host_text();
}

std::string fstab_field(std::string_view text) {
  std::string field;
  for (const char letter : text) {
    const bool needs_escape = static_cast<unsigned char>(letter) <= ' ' || letter == '\\';
    field +=
        needs_escape ? fmt::format("\\{:03o}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return field;
}

// `upstream` is null for the exports.
bool leads_to(const conf::Config& config, const conf::Upstream* upstream,
              const io::Address& address) {
  const auto has_it = [&](const conf::Upstream& one) {
    return std::ranges::count(one.listen, address) > 0;
  };
  if (upstream != nullptr && !upstream->listen.empty()) return has_it(*upstream);
  return std::ranges::none_of(config.upstreams, has_it);
}

std::string instructions_for(const conf::Config& config, const Facts& facts,
                             const conf::Upstream* upstream) {
  const conf::ServerSettings& server = config.server;
  const auto leads_here = [&](const io::Address& one) { return leads_to(config, upstream, one); };
  std::vector<LocalAddress> rdma = rdma_addresses(config, facts);
  std::erase_if(rdma, [&](const LocalAddress& local) { return !leads_here(local.address); });
  const bool has_own = upstream != nullptr && !upstream->listen.empty();
  const std::vector<io::Address>& stated = has_own ? upstream->listen : server.listen.addresses;
  const auto first = std::ranges::find_if(stated, leads_here);
  io::Address address = first != stated.end() ? *first : *io::Address::parse("0.0.0.0");
  if (!rdma.empty()) address = rdma.front().address;
  const std::string_view family = address.family() == AF_INET6 ? "6" : "";

  std::string_view version = server.versions.newest();
  if (upstream != nullptr) {
    const bool has_4 = std::ranges::any_of(facts.upstreams, [&](const UpstreamReport& report) {
      return report.upstream == upstream->name && report.has_version_4;
    });
    version = has_4 ? "4" : "3";
  }
  const bool is_version_4 = version != "3";
  std::string options =
      fmt::format("vers={},proto={}{},port={}", version, rdma.empty() ? "tcp" : "rdma", family,
                  rdma.empty() ? server.tcp_port : server.rdma_port);
  // Beside another NFS server, the portmapper may well name that one's MOUNT service.
  if (!is_version_4 && (!facts.can_publish || facts.kernel_server_is_running)) {
    options += fmt::format(",mountport={},mountproto=tcp{}", server.mount_port, family);
  }
  std::string text;
  // An fstab line lasts, so it gets nolock only where the conf itself rules locks out.
  const bool never_locks = upstream != nullptr || server.portmap == conf::AutoOrOff::kOff;
  std::string only_for_now;
  if (!is_version_4 && (never_locks || !facts.can_publish)) {
    (never_locks ? options : only_for_now) += ",nolock";
    text = "With nolock, a file lock does not keep other machines out.\n";
  }
  if (!is_version_4 && !never_locks && (!facts.can_publish || !facts.lock_problems.empty())) {
    text += "File locks will not work until the warning about them is dealt with.\n";
  }
  std::string host = host_for_clients(address, facts);
  if (upstream == nullptr && facts.kerberos &&
      config.exports.front().sec.front().security != rpc::Security::kSys) {
    options += fmt::format(",sec={}", rpc::name_of(config.exports.front().sec.front().security));
    text += fmt::format("The name must lead to {}, and be in the keytab.\n", host);
    host = facts.kerberos->full_host_name;
  }
  const std::string source = fmt::format(
      "{}:{}", host,
      upstream != nullptr || config.exports.empty() ? "/EXPORT" : config.exports.front().name);
  return text + fmt::format(
                    "On a client:\n  sudo mount -t nfs -o {0}{3} {1} /mnt\n"
                    "Or in its /etc/fstab:\n  {2} /mnt nfs {0},_netdev 0 0\n",
                    options, shell_word(source), fstab_field(source), only_for_now);
}

}  // namespace

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/.:_-,=@+").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? R"('"'"')" : std::string(1, letter);
  return word + "'";
}

std::string mount_instructions(const conf::Config& config, const Facts& facts) {
  std::string text = config.is_only_proxy() ? "" : instructions_for(config, facts, nullptr);
  for (const conf::Upstream* upstream : config.distinct_upstreams()) {
    if (!text.empty()) text += '\n';
    if (!upstream->name.empty()) text += fmt::format("For [{}]:\n", upstream->title());
    text += instructions_for(config, facts, upstream);
  }
  return text;
}

}  // namespace server::doctor
