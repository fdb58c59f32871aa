#include "nfs/proxy/loop_detector.h"

namespace nfs::proxy {
namespace {

std::string connection_name(const io::Address& from, const io::Address& to) {
  return from.text() + ' ' + to.text();
}

}  // namespace

void LoopDetector::add_own(const io::Address& from, const io::Address& to) {
  const std::lock_guard lock(mutex_);
  own_connections_.insert(connection_name(from, to));
}

void LoopDetector::remove_own(const io::Address& from, const io::Address& to) {
  const std::lock_guard lock(mutex_);
  own_connections_.erase(connection_name(from, to));
}

bool LoopDetector::is_own(const io::Address& from, const io::Address& to) const {
  const std::lock_guard lock(mutex_);
  return own_connections_.contains(connection_name(from, to));
}

}  // namespace nfs::proxy
