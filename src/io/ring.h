// File I/O through a loop's io_uring.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "io/fd.h"
#include "io/loop.h"
#include "io/watchers.h"

struct io_uring;

namespace io {

// Credentials that a ring has stored. kOwn means the loop thread's, when the batch is submitted.
enum class Personality : uint16_t { kOwn = 0 };

// Operations are submitted in one batch before the loop sleeps.
//
// Threads: only the loop's.
// Ownership: the descriptor, the memory and the personality must last until the await returns.
class Ring {
 public:
  class [[nodiscard]] Operation : public ListNode {
   public:
    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> task);
    // The bytes moved, which may be fewer than were asked for.
    SysResult<size_t> await_resume() const;

   private:
    friend class Ring;

    struct Submission {
      uint8_t opcode;
      int fd;
      const void* memory;
      size_t bytes;
      uint64_t offset;
      uint32_t flags;
      Personality personality;
    };

    Operation(Ring& ring, const Submission& submission) : ring_(ring), submission_(submission) {}

    Ring& ring_;
    Submission submission_;
    std::coroutine_handle<> task_;
    int result_ = 0;
  };

  // The kernel runs a thread's buffered writes one at a time for each of a few hash values of the
  // inode, so a write to a frozen file system would hold up writes to unrelated files. Hence the
  // ring writes to one device at a time.
  class [[nodiscard]] WriteClaim {
   public:
    WriteClaim(Ring& ring, dev_t device)
        : ring_(ring.writers_ == 0 || ring.written_device_ == device ? &ring : nullptr) {
      if (ring_ == nullptr) return;
      ring_->written_device_ = device;
      ++ring_->writers_;
    }
    WriteClaim(const WriteClaim&) = delete;
    ~WriteClaim() {
      if (ring_ != nullptr) --ring_->writers_;
    }

    // False while writes to another device are in flight: use a blocking thread.
    explicit operator bool() const { return ring_ != nullptr; }

   private:
    Ring* const ring_;
  };

  enum class Sync : bool { kData, kDataAndMetadata };

  static Result<std::unique_ptr<Ring>> create(Loop& loop);
  ~Ring();

  Operation read(int fd, std::span<std::byte> into, uint64_t offset);
  Operation write(int fd, std::span<const std::byte> from, uint64_t offset,
                  Personality personality = Personality::kOwn);
  Operation sync(int fd, Sync what);

  // Stores the calling thread's present credentials. This one is for any thread.
  SysResult<Personality> add_personality();
  void remove_personality(Personality personality);

 private:
  Ring(Loop& loop, std::unique_ptr<io_uring> ring);
  void submit();
  void reap();

  Loop& loop_;
  std::unique_ptr<io_uring> ring_;
  List<Operation> queued_;
  unsigned in_flight_ = 0;
  unsigned writers_ = 0;
  dev_t written_device_ = 0;
  Callback submit_job_;
  FdWatcher completions_;
};

}  // namespace io
