#include "server/conf/text.h"
#include "server/report/json.h"
#include "server/report/report.h"

namespace server::report {
namespace {

std::string_view verdict_of(const selftest::Outcome& outcome) {
  return outcome.passed() ? "passed" : outcome.tested ? "FAILED" : "not tested";
}

std::string outcome_text(const selftest::Outcome& outcome) {
  std::string text;
  const auto line = [&text](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:<12}{}\n", label, io::printable(value));
  };
  line("device", outcome.device);
  line("provider", outcome.provider);
  line("address", outcome.address);
  line("features", conf::join(outcome.features));
  if (outcome.calls > 0) {
    line("checked", fmt::format("{} in {} calls: {} wrong byte{}",
                                readable_size(static_cast<double>(outcome.bytes)), outcome.calls,
                                outcome.wrong_bytes, outcome.wrong_bytes == 1 ? "" : "s"));
  }
  if (const auto& speed = outcome.speed) {
    line("throughput", fmt::format("read {}/s, write {}/s, in 1 MiB calls",
                                   readable_size(speed->read_bytes_per_second),
                                   readable_size(speed->write_bytes_per_second)));
    line("latency", fmt::format("{:.1f} us, the median for an empty call",
                                speed->median_round_trip_seconds * 1e6));
  }
  std::string verdict(verdict_of(outcome));
  if (outcome.wrong_bytes > 0) verdict += ": data was damaged, so do not serve through this device";
  if (!outcome.problem.empty()) verdict += ": " + outcome.problem;
  line("verdict", verdict);
  return text;
}

}  // namespace

std::string selftest_text(const std::vector<selftest::Outcome>& outcomes) {
  std::string text;
  for (const selftest::Outcome& outcome : outcomes) {
    text += (text.empty() ? "" : "\n") + outcome_text(outcome);
  }
  return text;
}

std::string selftest_json(const std::vector<selftest::Outcome>& outcomes) {
  Json devices = Json::array();
  for (const selftest::Outcome& outcome : outcomes) {
    Json json = {{"device", outcome.device},   {"provider", outcome.provider},
                 {"address", outcome.address}, {"features", outcome.features},
                 {"tested", outcome.tested},   {"passed", outcome.passed()},
                 {"problem", outcome.problem}, {"calls", outcome.calls},
                 {"bytes", outcome.bytes},     {"wrong_bytes", outcome.wrong_bytes}};
    for (const auto& [form, calls] : outcome.calls_by_form) json["calls_by_form"][form] = calls;
    if (const auto& speed = outcome.speed) {
      json["read_bytes_per_second"] = speed->read_bytes_per_second;
      json["write_bytes_per_second"] = speed->write_bytes_per_second;
      json["latency_seconds"] = speed->median_round_trip_seconds;
    }
    devices.push_back(std::move(json));
  }
  return to_text({{"passed", selftest::all_passed(outcomes)}, {"devices", std::move(devices)}});
}

}  // namespace server::report
