#include <filesystem>

#include "io/log.h"
#include "server/conf/load.h"
#include "server/report/json.h"
#include "server/report/report.h"

namespace server::report {

std::string reload_json(const ReloadOutcome& outcome) {
  return to_text(
      {{"finished", outcome.finished}, {"errors", outcome.errors}, {"warnings", outcome.warnings}});
}

io::Result<ReloadOutcome> reload_outcome(std::string_view json) {
  try {
    const Json answer = Json::parse(json);
    ReloadOutcome outcome;
    answer.at("finished").get_to(outcome.finished);
    answer.at("errors").get_to(outcome.errors);
    answer.at("warnings").get_to(outcome.warnings);
    return outcome;
  } catch (const Json::exception&) {
    return io::Error::fixed(EBADMSG, "the server's answer cannot be read; send it SIGHUP instead");
  }
}

std::string source_json(const conf::Source& source) {
  const auto full = [](const std::string& path) {
    std::error_code is_empty;
    return std::filesystem::absolute(path, is_empty).string();
  };
  Json overrides = Json::array();
  for (const std::string& one : source.overrides) overrides.push_back(io::printable(one));
  return to_text({{"file", full(source.file)},
                  {"directory", full(source.directory)},
                  {"overrides", overrides}});
}

std::optional<StartedWith> source_of(std::string_view json) {
  try {
    const Json answer = Json::parse(json);
    StartedWith started;
    answer.at("file").get_to(started.file);
    answer.at("directory").get_to(started.directory);
    answer.at("overrides").get_to(started.overrides);
    return started;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace server::report
