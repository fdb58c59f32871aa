#include "rdma/registration_cache/userfault.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <thread>

namespace rdmapool::cache {
namespace {

constexpr const char* kKernelUnsuited =
    "this kernel's userfaultfd cannot report unmapping; use Linux 5.13 or later, built with "
    "userfaultfd write protection";

uffdio_range kernel_range(AddressRange pages) { return {pages.begin, pages.bytes()}; }

bool remap(AddressRange pages, int sharing) {
  const int flags = sharing | MAP_ANONYMOUS | MAP_FIXED;
  return mmap(pages.address(), pages.bytes(), PROT_NONE, flags, -1, 0) != MAP_FAILED;
}

Error open_error(int code) {
  if (code == EINVAL) return Error::fixed(ENOSYS, kKernelUnsuited);
  if (code == EMFILE || code == ENFILE || code == ENOMEM) {
    return Error::fixed(code, "no descriptor or memory for a userfaultfd; raise RLIMIT_NOFILE");
  }
  return Error::fixed(code,
                      "this system forbids or lacks userfaultfd; in a container, allow that "
                      "system call in the seccomp profile");
}

Error enrol_error(int code) {
  if (code == EBUSY) {
    return Error::fixed(EBUSY, "another userfaultfd in this process already watches these pages");
  }
  if (code == ENOMEM) {
    return Error::fixed(ENOMEM, "the process has too many mappings; raise vm.max_map_count");
  }
  return Error::fixed(ENOTSUP, kNotWatchable);
}

std::optional<KernelEvent> decode(const uffd_msg& message) {
  using Kind = KernelEvent::Kind;
  const auto& remove = message.arg.remove;
  const auto& remap = message.arg.remap;
  switch (message.event) {
    case UFFD_EVENT_UNMAP:
      return KernelEvent{Kind::kUnmapped, {remove.start, remove.end}};
    case UFFD_EVENT_REMOVE:
      return KernelEvent{Kind::kDiscarding, {remove.start, remove.end}};
    case UFFD_EVENT_REMAP:
      return KernelEvent{
          Kind::kMoved, {remap.from, remap.from + remap.len}, {remap.to, remap.to + remap.len}};
    default:
      return {};
  }
}

}  // namespace

Result<void> Userfault::open() {
  const long fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
  if (fd < 0) return open_error(errno);
  fd_ = Descriptor(static_cast<int>(fd));

  uffdio_api api{
      .api = UFFD_API,
      .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (ioctl(fd_.get(), UFFDIO_API, &api) != 0) return open_error(errno);
  return check_assumptions();
}

// quiet() and backing_of() read meaning into error codes that no manual promises. On a kernel
// where they mean something else, caching nothing is better than caching wrongly.
Result<void> Userfault::check_assumptions() const {
  void* scratch = mmap(nullptr, page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (scratch == MAP_FAILED) return enrol_error(ENOMEM);
  const AddressRange page = *AddressRange::of(scratch, page_bytes());
  Result<void> outcome = Error::fixed(ENOSYS, kKernelUnsuited);
  if (tells_backings_apart(page)) outcome = check_event_is_announced(page);
  withdraw(page);
  munmap(scratch, page_bytes());
  return outcome;
}

bool Userfault::tells_backings_apart(AddressRange page) const noexcept {
  if (backing_of(page) != Backing::kNoSingleMapping || !remap(page, MAP_SHARED)) return false;
  const bool shared_refused = !enrol(page) || backing_of(page) == Backing::kOther;
  withdraw(page);
  return shared_refused && remap(page, MAP_PRIVATE) && enrol(page) &&
         backing_of(page) == Backing::kPrivateAnonymous;
}

Result<void> Userfault::check_event_is_announced(AddressRange page) const try {
  constexpr int kPollMilliseconds = 10;
  std::atomic<bool> remapped = false;
  std::thread unmapper([&] {
    remap(page, MAP_PRIVATE);
    remapped = true;
  });
  pollfd source{fd_.get(), POLLIN};
  while (poll(&source, 1, kPollMilliseconds) <= 0 && !remapped) {
  }
  const bool announced = !quiet();
  std::array<KernelEvent, kEventsPerRead> events;
  const bool reported = read(events) == 1;
  unmapper.join();
  if (announced && reported && quiet()) return {};
  return Error::fixed(ENOSYS, kKernelUnsuited);
} catch (const std::exception&) {
  return Error::fixed(EAGAIN, kNoThread);
}

Result<Userfault::PageSize> Userfault::enrol(AddressRange pages) const noexcept {
  uffdio_register request{.range = kernel_range(pages), .mode = UFFDIO_REGISTER_MODE_WP};
  if (ioctl(fd_.get(), UFFDIO_REGISTER, &request) != 0) return enrol_error(errno);
  const bool offers_zero_page = (request.ioctls & (uint64_t{1} << _UFFDIO_ZEROPAGE)) != 0;
  return offers_zero_page ? PageSize::kOrdinary : PageSize::kSomeHugetlb;
}

// Pages that stay enrolled by a failure here cost an event that matches no watch, and no more.
void Userfault::withdraw(AddressRange pages) const noexcept {
  uffdio_range range = kernel_range(pages);
  ioctl(fd_.get(), UFFDIO_UNREGISTER, &range);
}

size_t Userfault::read(std::span<KernelEvent, kEventsPerRead> events) const noexcept {
  std::array<uffd_msg, kEventsPerRead> messages;
  const ssize_t bytes = ::read(fd_.get(), messages.data(), sizeof messages);
  if (bytes <= 0) return 0;
  size_t count = 0;
  for (const uffd_msg& message : std::span(messages).first(bytes / sizeof(uffd_msg))) {
    if (const auto event = decode(message)) events[count++] = *event;
  }
  return count;
}

// An empty request is invalid, but while an event is due the kernel says so first, with no lock.
bool Userfault::quiet() const noexcept {
  uffdio_writeprotect nothing{};
  return ioctl(fd_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EINVAL;
}

// UFFDIO_CONTINUE maps pages from the page cache, as a read would. Private anonymous memory has
// none, and is the only enrolled kind that the call finds invalid. Reading /proc/self/maps would
// tell the same, in time that grows with the number of watches.
Userfault::Backing Userfault::backing_of(AddressRange pages) const noexcept {
  uffdio_continue request{.range = kernel_range(pages), .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};
  if (ioctl(fd_.get(), UFFDIO_CONTINUE, &request) == 0) return Backing::kOther;
  switch (errno) {
    case EINVAL:
      return Backing::kPrivateAnonymous;
    case ENOENT:
      return Backing::kNoSingleMapping;
    case EAGAIN:
      return request.mapped > 0 ? Backing::kOther : Backing::kUnknownYet;
    default:
      return Backing::kOther;
  }
}

Userfault::Backing Userfault::backing_of_all(AddressRange pages) const noexcept {
  const Backing whole = backing_of(pages);
  const size_t page_count = pages.bytes() / page_bytes();
  if (whole != Backing::kNoSingleMapping || page_count == 1) return whole;

  const uintptr_t middle = pages.begin + page_count / 2 * page_bytes();
  const Backing lower = backing_of_all({pages.begin, middle});
  return lower == Backing::kPrivateAnonymous ? backing_of_all({middle, pages.end}) : lower;
}

std::optional<AddressRange> Userfault::mapping_around(uintptr_t page) const noexcept {
  const AddressRange seed{page, page + page_bytes()};
  const Backing backing = backing_of(seed);
  if (backing == Backing::kUnknownYet) return {};
  if (backing != Backing::kPrivateAnonymous) return AddressRange{};
  const auto upward = extend(seed, Direction::kUp);
  return upward ? extend(*upward, Direction::kDown) : upward;
}

// Doubles its step until it overshoots the mapping, and then halves it.
std::optional<AddressRange> Userfault::extend(AddressRange pages,
                                              Direction direction) const noexcept {
  bool overshot = false;
  for (size_t step = page_bytes(); step >= page_bytes(); step = overshot ? step / 2 : step * 2) {
    const AddressRange wider = direction == Direction::kUp
                                   ? AddressRange{pages.begin, pages.end + step}
                                   : AddressRange{pages.begin - step, pages.end};
    const Backing backing = backing_of(wider);
    if (backing == Backing::kUnknownYet) return {};
    // A range that leaves the address space is invalid too; msync tells the two apart.
    if (backing == Backing::kPrivateAnonymous &&
        msync(wider.address(), wider.bytes(), MS_ASYNC) == 0) {
      pages = wider;
    } else {
      overshot = true;
    }
  }
  return pages;
}

}  // namespace rdmapool::cache
