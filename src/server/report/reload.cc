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

}  // namespace server::report
