#include <algorithm>

#include "server/conf/text.h"
#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

using KdcAnswer = KdcReport::Answer;

constexpr const char* kSynchroniseClock = "sudo timedatectl set-ntp true, here and on the KDC";

std::string command_to_add_key(const std::string& keytab, const std::string& principal) {
  return fmt::format("sudo kadmin -q {}",
                     shell_word(fmt::format("ktadd -k {} {}", keytab, principal)));
}

std::string commands_to_add_service(const std::string& keytab, const KerberosFacts& facts) {
  const std::string principal = "nfs/" + facts.full_host_name;
  return fmt::format("sudo kadmin -q {}; {}", shell_word("addprinc -randkey " + principal),
                     command_to_add_key(keytab, principal));
}

Finding judge_keytab(const std::string& keytab, const KerberosFacts& facts, bool is_root) {
  constexpr std::string_view kTopic = "keytab";
  if (!facts.keytab_problem.empty()) {
    return {Verdict::kFailure, kTopic,
            fmt::format("cannot read {}: {}", keytab, facts.keytab_problem),
            (is_root ? "" : "run this as root; if it is missing, ") +
                commands_to_add_service(keytab, facts)};
  }
  if (facts.services.empty() && facts.has_service_without_aes) {
    return {Verdict::kFailure, kTopic, fmt::format("{} has no AES key for nfs/HOST", keytab),
            "allow AES for that principal on the KDC, and then " +
                command_to_add_key(keytab, "nfs/" + facts.full_host_name)};
  }
  if (facts.services.empty()) {
    return {Verdict::kFailure, kTopic, fmt::format("{} has no key for nfs/HOST", keytab),
            commands_to_add_service(keytab, facts)};
  }
  const std::string& service = facts.services.front();
  if (facts.kdc.answer == KdcAnswer::kWrongKey) {
    return {Verdict::kFailure, kTopic,
            fmt::format("the KDC has another key for {} than {} has", service, keytab),
            command_to_add_key(keytab, service)};
  }
  if (facts.keytab_is_public) {
    return {Verdict::kWarning, kTopic,
            fmt::format("every user can open {}, and with it can pass for any other", keytab),
            "sudo chmod 600 " + shell_word(keytab)};
  }
  return {Verdict::kOk, kTopic,
          fmt::format("{} has keys for {}", keytab, conf::join(facts.services))};
}

Finding judge_service_name(const std::string& keytab, const KerberosFacts& facts) {
  constexpr std::string_view kTopic = "service name";
  const std::string start = fmt::format("nfs/{}@", facts.full_host_name);
  const auto is_ours = [&](const std::string& name) { return name.starts_with(start); };
  if (std::ranges::any_of(facts.services, is_ours)) {
    return {Verdict::kOk, kTopic, fmt::format("clients can mount {}", facts.full_host_name)};
  }
  return {Verdict::kWarning, kTopic,
          fmt::format("this machine is {0}, and the keytab has no nfs/{0}", facts.full_host_name),
          fmt::format("mount it by a name that the keytab has, or {}",
                      commands_to_add_service(keytab, facts))};
}

Finding judge_clock(const KerberosFacts& facts) {
  constexpr std::string_view kTopic = "clock";
  const int64_t apart = std::abs(facts.kdc.seconds_ahead);
  if (facts.kdc.answer == KdcAnswer::kClockSkew) {
    return {Verdict::kFailure, kTopic, "it is too far from the KDC's", kSynchroniseClock};
  }
  if (facts.kdc.answer == KdcAnswer::kTicket) {
    std::string text = fmt::format("it is {} s from the KDC's, and {} s are allowed", apart,
                                   facts.allowed_skew_seconds);
    if (2 * apart <= facts.allowed_skew_seconds) return {Verdict::kOk, kTopic, std::move(text)};
    return {apart > facts.allowed_skew_seconds ? Verdict::kFailure : Verdict::kWarning, kTopic,
            std::move(text), kSynchroniseClock};
  }
  // The server itself never needs the KDC, and Active Directory gives a service name no ticket.
  const std::string unasked =
      facts.kdc.problem.empty() ? "" : fmt::format("; the KDC gave no time: {}", facts.kdc.problem);
  if (facts.clock_is_synchronised) return {Verdict::kOk, kTopic, "it is synchronised" + unasked};
  return {Verdict::kWarning, kTopic, "nothing keeps it right" + unasked, kSynchroniseClock};
}

Finding judge_id_mapping(const KerberosFacts& facts, bool has_version_4) {
  constexpr std::string_view kTopic = "id mapping";
  if (!facts.services.empty() && !facts.maps_users_of_realm) {
    const std::string& service = facts.services.front();
    const std::string realm = service.substr(service.rfind('@') + 1);
    if (realm != facts.default_realm) {
      return {Verdict::kWarning, kTopic, fmt::format("users of {} would be anonymous", realm),
              fmt::format("set default_realm = {} in /etc/krb5.conf, or add it to Local-Realms in "
                          "/etc/idmapd.conf",
                          realm)};
    }
  }
  if (!has_version_4) return {Verdict::kOk, kTopic, "principals map to local users"};
  if (!facts.owners_domain || !facts.root_maps_both_ways) {
    return {Verdict::kWarning, kTopic, "NFSv4 owners get no names, so chown by name fails",
            "set Method = nsswitch under [Translation] in /etc/idmapd.conf"};
  }
  if (*facts.owners_domain == "localdomain") {
    return {Verdict::kWarning, kTopic,
            "owners are user@localdomain, which clients with a domain show as nobody",
            "set the clients' Domain under [General] in /etc/idmapd.conf, and restart"};
  }
  return {Verdict::kOk, kTopic,
          fmt::format("owners are user@{}; clients need the same Domain", *facts.owners_domain)};
}

}  // namespace

void diagnose_kerberos(const conf::Config& config, const Facts& facts,
                       std::vector<Finding>& findings) {
  if (!facts.kerberos) return;
  const KerberosFacts& kerberos = *facts.kerberos;
  const std::string& keytab = config.server.keytab;
  findings.push_back(judge_keytab(keytab, kerberos, facts.is_root));
  if (!kerberos.services.empty()) findings.push_back(judge_service_name(keytab, kerberos));
  findings.push_back(judge_clock(kerberos));
  findings.push_back(judge_id_mapping(kerberos, config.server.versions.has_4()));
  if (config.server.tcp_port == nfs::proxy::kNfsPort || !config.wants_rdma()) return;
  findings.push_back({Verdict::kWarning, "tcp_port",
                      "Linux sets Kerberos up on TCP port 2049 for a mount over RDMA",
                      "set tcp_port = 2049 in [server]"});
}

}  // namespace server::doctor
