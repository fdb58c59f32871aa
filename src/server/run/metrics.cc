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

std::string answer_scrape(std::string_view request, const MetricsText& metrics) {
  const bool wants_body = request.starts_with("GET ");
  if (!wants_body && !request.starts_with("HEAD ")) {
    return response_head("405 Method Not Allowed", 0);
  }
  request.remove_prefix(request.find(' ') + 1);
  const bool found = request.substr(0, request.find_first_of(" ?\r\n")) == "/metrics";
  const std::string body = found ? metrics() : "See /metrics.\n";
  return response_head(found ? "200 OK" : "404 Not Found", body.size()) + (wants_body ? body : "");
}

io::Result<std::unique_ptr<MetricsServer>> MetricsServer::open(const io::Address& address,
                                                               MetricsText metrics) {
  auto fd = io::listen_tcp(address);
  if (!fd) {
    return io::Error(fd.error().code(), fmt::format("{}; change metrics", fd.error().message()));
  }
  return std::unique_ptr<MetricsServer>(new MetricsServer(std::move(*fd), std::move(metrics)));
}

MetricsServer::MetricsServer(io::Fd listening, MetricsText metrics)
    : address_(io::local_address(listening.get())),
      answerer_(std::move(listening),
                [text = std::move(metrics)](std::string_view request, int /*connection_fd*/) {
                  return answer_scrape(request, text);
                }) {}

}  // namespace server::run
