#include <algorithm>

#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

constexpr std::string_view kUpstreamTopic = "upstream";

Finding finding_of_refusal(const conf::Upstream& upstream, const UpstreamReport& report) {
  const auto& source = upstream.proxy.source_address;
  const std::string caller = source ? source->host_text() : "this machine";
  const std::string export_fix = fmt::format("on that host, export a directory to {}", caller);
  const std::string port_fix = fmt::format(
      "set reserved_port = yes in [{}], or let that host accept any port (`insecure` on Linux)",
      upstream.title());
  const std::string no_export = fmt::format("{} exports nothing to {}", report.target, caller);
  if (report.access == UpstreamAccess::kNoExport) {
    return {Verdict::kFailure, kUpstreamTopic, no_export, export_fix};
  }
  if (report.access == UpstreamAccess::kWrongPort) {
    return {Verdict::kFailure, kUpstreamTopic,
            report.target + " refuses calls from a port above 1023", port_fix};
  }
  return {Verdict::kFailure, kUpstreamTopic,
          no_export + ", or refuses calls from a port above 1023",
          fmt::format("{}; or {}", export_fix, port_fix)};
}

void diagnose_address(const conf::Upstream& upstream, const UpstreamReport& report,
                      bool any_answers, std::vector<Finding>& findings) {
  const auto add = [&](Verdict verdict, std::string text, std::string fix) {
    findings.push_back({verdict, kUpstreamTopic, std::move(text), std::move(fix)});
  };
  if (report.lacks_source_address) {
    return add(Verdict::kFailure,
               "this machine does not have " + upstream.proxy.source_address->host_text(),
               fmt::format("add it, or correct source_address in [{}]", upstream.title()));
  }
  if (!report.problem.empty()) {
    return add(any_answers ? Verdict::kWarning : Verdict::kFailure, report.problem,
               fmt::format("correct address in [{}], or on that host: sudo systemctl start "
                           "nfs-server",
                           upstream.title()));
  }
  const bool has_both = report.has_version_3 && report.has_version_4;
  const char* const only = report.has_version_3 ? "3" : "4";
  add(Verdict::kOk,
      fmt::format("{} answers NFS version {}", report.target, has_both ? "3 and 4" : only), "");
  if (!report.mount_problem.empty()) {
    add(has_both ? Verdict::kWarning : Verdict::kFailure,
        "version 3 cannot be mounted: " + report.mount_problem,
        fmt::format("set mount_port in [{}], or on that host: sudo systemctl start rpcbind "
                    "nfs-mountd",
                    upstream.title()));
  }
  if (report.access != UpstreamAccess::kNotRefused) {
    findings.push_back(finding_of_refusal(upstream, report));
  }
}

}  // namespace

void diagnose_upstreams(const conf::Config& config, const Facts& facts,
                        std::vector<Finding>& findings) {
  if (!facts.proxy_problem.empty()) {
    findings.push_back({Verdict::kFailure, kUpstreamTopic, facts.proxy_problem, ""});
  }
  for (const conf::Upstream* upstream : config.distinct_upstreams()) {
    const bool any_answers = std::ranges::any_of(facts.upstreams, [&](const auto& report) {
      return report.upstream == upstream->name && report.problem.empty();
    });
    const size_t first = findings.size();
    for (const UpstreamReport& report : facts.upstreams) {
      if (report.upstream == upstream->name)
        diagnose_address(*upstream, report, any_answers, findings);
    }
    for (size_t i = first; i < findings.size() && !upstream->name.empty(); ++i) {
      findings[i].text.insert(0, upstream->name + ": ");
    }
  }
}

}  // namespace server::doctor
