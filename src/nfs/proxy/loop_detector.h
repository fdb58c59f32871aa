// Notices an upstream address that leads back to this proxy.
#pragma once

#include <mutex>
#include <set>
#include <string>

#include "io/address.h"

namespace nfs::proxy {

// It knows the connections that the proxy has opened. Thread-safe.
class LoopDetector {
 public:
  void add_own(const io::Address& from, const io::Address& to);
  void remove_own(const io::Address& from, const io::Address& to);
  bool is_own(const io::Address& from, const io::Address& to) const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> own_connections_;
};

}  // namespace nfs::proxy
