// Reuses calls on each thread, so that a warm one allocates nothing.
#pragma once

#include <memory>
#include <vector>

#include "io/sanitizer.h"

namespace rpc {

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
    if (io::kRecyclesMemory && spares().size() < kMaxSpares) spares().push_back(std::move(object_));
  }

  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  static constexpr size_t kMaxSpares = 512;

  static std::vector<std::unique_ptr<T>>& spares() {
    thread_local std::vector<std::unique_ptr<T>> kept;
    return kept;
  }

  std::unique_ptr<T> object_;
};

}  // namespace rpc
