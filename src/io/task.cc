#include "io/task.h"

#include <array>
#include <new>

#include "io/sanitizer.h"

namespace io::detail {
namespace {

constexpr size_t kFrameGrainBytes = 128;
constexpr size_t kFramesKeptPerClass = 1024;
constexpr size_t kFrameClasses = 64;

struct FreeFrame {
  FreeFrame* next;
};

struct FrameShelf {
  FreeFrame* first = nullptr;
  size_t count = 0;
};

// It has no destructor, so that using it needs no check for the thread's first use.
struct KeptFrames {
  std::array<FrameShelf, kFrameClasses> shelves;
  size_t room_bytes = kMaxKeptFrameBytes;
};
constinit thread_local KeptFrames kept_frames;

struct FrameSweeper {
  ~FrameSweeper() {
    kept_frames.room_bytes = 0;
    for (FrameShelf& shelf : kept_frames.shelves) {
      while (shelf.first != nullptr)
        ::operator delete(std::exchange(shelf.first, shelf.first->next));
    }
  }
};

size_t grains_in(size_t bytes) { return (bytes + kFrameGrainBytes - 1) / kFrameGrainBytes; }

}  // namespace

void* RecycledFrame::operator new(size_t bytes) {
  const size_t grains = grains_in(bytes);
  if (!kRecyclesMemory || grains >= kFrameClasses) return ::operator new(bytes);
  FrameShelf& shelf = kept_frames.shelves[grains];
  if (shelf.first == nullptr) return ::operator new(grains * kFrameGrainBytes);
  --shelf.count;
  kept_frames.room_bytes += grains * kFrameGrainBytes;
  return std::exchange(shelf.first, shelf.first->next);
}

void RecycledFrame::operator delete(void* frame, size_t bytes) {
  const size_t grains = grains_in(bytes);
  if (!kRecyclesMemory || grains >= kFrameClasses ||
      grains * kFrameGrainBytes > kept_frames.room_bytes ||
      kept_frames.shelves[grains].count == kFramesKeptPerClass) {
    return ::operator delete(frame);
  }
  if (kept_frames.room_bytes == kMaxKeptFrameBytes) {
    thread_local const FrameSweeper at_end_of_thread;
  }
  FrameShelf& shelf = kept_frames.shelves[grains];
  ++shelf.count;
  kept_frames.room_bytes -= grains * kFrameGrainBytes;
  shelf.first = new (frame) FreeFrame{shelf.first};
}

}  // namespace io::detail
