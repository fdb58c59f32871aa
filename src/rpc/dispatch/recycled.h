// Reuses calls on each thread, so that a warm one allocates nothing.
#pragma once

#include <memory>
#include <vector>

#include "io/sanitizer.h"

namespace rpc {

inline constexpr size_t kMaxSpareCalls = 512;  // Of each type, on each thread.

// Owns a T, which has a reset() that keeps its storage.
template <class T>
class Recycled {
 public:
  Recycled() {
    if (spares().empty()) {
      object_ = std::make_unique<T>();
    } else {
      object_ = std::move(spares().back());
      spares().pop_back();
    }
  }
  Recycled(Recycled&& other) noexcept = default;
  ~Recycled() {
    if (!object_) return;
    object_->reset();
    if (io::kRecyclesMemory && spares().size() < kMaxSpareCalls)
      spares().push_back(std::move(object_));
  }

  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  static std::vector<std::unique_ptr<T>>& spares() {
    thread_local std::vector<std::unique_ptr<T>> kept;
    return kept;
  }

  std::unique_ptr<T> object_;
};

}  // namespace rpc
