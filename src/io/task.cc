#include "io/task.h"

#include <array>
#include <new>

#include "io/sanitizer.h"

namespace io::detail {
namespace {

constexpr size_t kFrameGrainBytes = 128;
constexpr size_t kFramesKeptPerClass = 1024;

thread_local size_t kept_frame_bytes = 0;

class FrameShelf {
 public:
  ~FrameShelf() {
    while (void* frame = take()) ::operator delete(frame);
  }

  void* take() {
    if (first_ == nullptr) return nullptr;
    --count_;
    return std::exchange(first_, first_->next);
  }

  bool keep(void* frame) {
    if (count_ == kFramesKeptPerClass) return false;
    ++count_;
    first_ = new (frame) FreeFrame{first_};
    return true;
  }

 private:
  struct FreeFrame {
    FreeFrame* next;
  };

  FreeFrame* first_ = nullptr;
  size_t count_ = 0;
};

size_t grains_in(size_t bytes) { return (bytes + kFrameGrainBytes - 1) / kFrameGrainBytes; }

FrameShelf* shelf_for(size_t bytes) {
  thread_local std::array<FrameShelf, 64> shelves;
  const size_t grains = grains_in(bytes);
  return kRecyclesMemory && grains < shelves.size() ? &shelves[grains] : nullptr;
}

}  // namespace

void* RecycledFrame::operator new(size_t bytes) {
  FrameShelf* shelf = shelf_for(bytes);
  if (shelf == nullptr) return ::operator new(bytes);
  void* frame = shelf->take();
  const size_t whole_bytes = grains_in(bytes) * kFrameGrainBytes;
  if (frame == nullptr) return ::operator new(whole_bytes);
  kept_frame_bytes -= whole_bytes;
  return frame;
}

void RecycledFrame::operator delete(void* frame, size_t bytes) {
  FrameShelf* shelf = shelf_for(bytes);
  const size_t kept_bytes = kept_frame_bytes + grains_in(bytes) * kFrameGrainBytes;
  if (shelf != nullptr && kept_bytes <= kMaxKeptFrameBytes && shelf->keep(frame)) {
    kept_frame_bytes = kept_bytes;
  } else {
    ::operator delete(frame);
  }
}

}  // namespace io::detail
