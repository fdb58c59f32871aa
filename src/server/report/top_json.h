// A sample as JSON: from the server to `top`, and from `top --json` to its reader.
#pragma once

#include "io/result.h"
#include "server/stats/sample.h"

namespace server::report {

// The server's two answers.
std::string top_answer(const stats::Sample& sample);
std::string top_refusal(std::string_view reason);

// A refusal is EBUSY, with its reason.
io::Result<stats::Sample> sample_from(std::string_view answer);

// One line of ASCII, which is safe on any terminal.
std::string top_json_line(const stats::Sample& sample);

}  // namespace server::report
