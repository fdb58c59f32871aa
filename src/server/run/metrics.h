// As much HTTP as a Prometheus scrape needs.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace server::run {

// The whole response to `request`. Calls `metrics` only for /metrics.
std::string answer_scrape(std::string_view request, const std::function<std::string()>& metrics);

}  // namespace server::run
