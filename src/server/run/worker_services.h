// Keeps one worker's table of services in step with the server's.
#pragma once

#include <map>

#include "rpc/dispatch/endpoint.h"
#include "server/run/services.h"

namespace server::run {

// Threads: only the worker's loop.
class WorkerServices {
 public:
  explicit WorkerServices(rpc::Endpoint& endpoint) : endpoint_(endpoint) {}

  // Closes the connections that no longer belong. Every worker must be given the same lists.
  void follow(const std::vector<Services::Entry>& entries);

  io::Loop& loop() const { return endpoint_.loop(); }

 private:
  rpc::Endpoint& endpoint_;
  std::map<const Backend*, rpc::ServiceId> served_;
};

}  // namespace server::run
