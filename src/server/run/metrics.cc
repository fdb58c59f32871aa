#include "server/run/metrics.h"

#include <fmt/core.h>

namespace server::run {
namespace {

std::string response_head(std::string_view status, size_t body_bytes) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
      status, body_bytes);
}

}  // namespace

std::string answer_scrape(std::string_view request, const std::function<std::string()>& metrics) {
  const bool wants_body = request.starts_with("GET ");
  if (!wants_body && !request.starts_with("HEAD ")) {
    return response_head("405 Method Not Allowed", 0);
  }
  request.remove_prefix(request.find(' ') + 1);
  const bool found = request.substr(0, request.find_first_of(" ?\r\n")) == "/metrics";
  const std::string body = found ? metrics() : "See /metrics.\n";
  return response_head(found ? "200 OK" : "404 Not Found", body.size()) + (wants_body ? body : "");
}

}  // namespace server::run
