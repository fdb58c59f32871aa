// The kernel's userfaultfd, used only to hear of unmapping.
#pragma once

#include <rdmapool/result.h>

#include <optional>
#include <span>

#include "rdma/registration_cache/address_range.h"
#include "rdma/registration_cache/descriptor.h"

namespace rdmapool::cache {

inline constexpr const char* kNotWatchable = "only mapped, private anonymous memory can be watched";

inline constexpr const char* kNoThread = "cannot start a thread; raise RLIMIT_NPROC";

struct KernelEvent {
  enum class Kind { kUnmapped, kMoved, kDiscarding };

  Kind kind = Kind::kUnmapped;
  AddressRange pages;
  AddressRange moved_to;  // Only for kMoved. The kernel keeps these pages enrolled.
};

// Pages are enrolled in write-protect mode and never protected, so no page fault comes here.
// A thread that unmaps enrolled pages sleeps until its event is read.
//
// Threads: any, once open. Only open() allocates. Ranges are whole pages.
class Userfault {
 public:
  enum class Backing {
    kPrivateAnonymous,
    kOther,
    kNoSingleMapping,  // Not enrolled, or in more than one mapping.
    kUnknownYet,       // The kernel does not answer while an event is under way.
  };

  enum class PageSize { kOrdinary, kSomeHugetlb };

  static constexpr size_t kEventsPerRead = 16;

  // Also tries out, on pages of its own, what this class assumes of the kernel.
  Result<void> open();
  // Lets go of every enrolled page, unless another process still has the descriptor.
  void close() noexcept { fd_.close(); }
  int fd() const noexcept { return fd_.get(); }

  Result<PageSize> enrol(AddressRange pages) const noexcept;
  void withdraw(AddressRange pages) const noexcept;

  size_t read(std::span<KernelEvent, kEventsPerRead> events) const noexcept;

  // False from before an unmapping takes effect until after its event is read. One system call.
  bool quiet() const noexcept;

  // Of enrolled, ordinary pages in any number of mappings. kNoSingleMapping means a hole.
  Backing backing_of_all(AddressRange pages) const noexcept;

  // The enrolled, private anonymous mapping around `page`. Empty if there is no such mapping,
  // and nothing if the kernel does not answer yet.
  std::optional<AddressRange> mapping_around(uintptr_t page) const noexcept;

 private:
  enum class Direction { kDown, kUp };

  Backing backing_of(AddressRange pages) const noexcept;
  std::optional<AddressRange> extend(AddressRange pages, Direction direction) const noexcept;
  Result<void> check_assumptions() const;
  bool tells_backings_apart(AddressRange page) const noexcept;
  Result<void> check_event_is_announced(AddressRange page) const;

  Descriptor fd_;
};

}  // namespace rdmapool::cache
