// Kerberos for the directory exports.
#pragma once

#include <atomic>

#include "rpc/gss/service.h"
#include "server/conf/config.h"

namespace server::run {

// It is off until a rule asks for it, and then stays on: an NFSv4 client that has once kept its
// lease under Kerberos goes on doing so, whatever its mounts use.
//
// Threads: any.
class Kerberos {
 public:
  Kerberos();

  // At the start, and after each reload. It may block, to look at the keytab.
  void apply(const conf::Config& config);

  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }
  rpc::gss::Service& service() { return service_; }

 private:
  rpc::gss::Service service_;
  std::atomic<bool> is_on_ = false;
};

}  // namespace server::run
