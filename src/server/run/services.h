// All that the server serves, each back end at addresses of its own.
#pragma once

#include <string>

#include "server/run/backend.h"

namespace server::run {

// Threads: any. open() and reload() may block.
// Ownership: it must outlive the workers, and `memory` and `blocking` must outlive it.
class Services {
 public:
  struct Entry {
    std::vector<io::Address> addresses;  // None: all that the other entries leave.
    std::unique_ptr<Backend> backend;
  };

  // A conf has exports or one upstream, so there is one entry.
  static io::Result<Services> open(const conf::Config& config, rpc::Memory& memory,
                                   io::BlockingPool& blocking);

  const std::vector<Entry>& entries() const { return entries_; }

  // Each of these asks every back end.
  std::vector<rpc::portmap::Offer> offers(const Ports& ports) const;
  io::Task<> begin(bool locks_are_published);
  io::Result<void> reload(const conf::Config& config);
  void add_stats(stats::Snapshot& snapshot) const;

 private:
  std::vector<Entry> entries_;
};

// For the log: "/data", "3 exports" or "the upstream nas:2049".
std::string describe_services(const conf::Config& config);

}  // namespace server::run
