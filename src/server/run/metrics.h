// As much HTTP as a Prometheus scrape needs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/run/answerer.h"

namespace server::run {

using MetricsText = std::function<std::string()>;

// The whole response to `request`. Calls `metrics` only for /metrics.
std::string answer_scrape(std::string_view request, const MetricsText& metrics);

// Threads: only the loop that made it.
// Ownership: await stop() before destroying it.
class MetricsServer {
 public:
  static io::Result<std::unique_ptr<MetricsServer>> open(const io::Address& address,
                                                         MetricsText metrics);

  // With the port that the system chose, if 0 was asked for.
  const io::Address& address() const { return address_; }
  io::Task<> stop() { return answerer_.stop(); }

 private:
  MetricsServer(io::Fd listening, MetricsText metrics);

  const io::Address address_;
  Answerer answerer_;
};

}  // namespace server::run
