// Tells an object that it is a forked child's copy.
#pragma once

#include <cstdint>

namespace rdmapool::detail {

// Such a copy must be left alone: its locks may be held by threads that the child does not have,
// and its kernel objects are still the parent's.
class ForkWitness {
 public:
  bool forked() const noexcept { return born_at_depth_ != depth_; }

 private:
  // Forks between the first process and this one. Written only while a child has one thread.
  __attribute__((visibility("hidden"))) static uint32_t depth_;
  static const int handler_installed_;

  uint32_t born_at_depth_ = depth_;
};

}  // namespace rdmapool::detail
