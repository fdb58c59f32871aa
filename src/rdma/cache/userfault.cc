#include "rdma/cache/userfault.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>

namespace rdmapool::cache {
namespace {

constexpr const char* kKernelTooOld =
    "this kernel's userfaultfd cannot report unmapping; use Linux 5.13 or later, built with "
    "userfaultfd write protection";

uffdio_range kernel_range(AddressRange pages) { return {pages.begin, pages.bytes()}; }

Error open_error(int code) {
  if (code == EINVAL) return Error::fixed(ENOSYS, kKernelTooOld);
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

Userfault::~Userfault() {
  close();
  if (scratch_.bytes() != 0) munmap(scratch_.address(), scratch_.bytes());
}

void Userfault::close() noexcept {
  if (fd_ && scratch_.bytes() != 0) withdraw(scratch_);
  fd_.close();
}

Result<void> Userfault::open() {
  const long fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
  if (fd < 0) return open_error(errno);
  fd_ = Descriptor(static_cast<int>(fd));

  uffdio_api api{
      .api = UFFD_API,
      .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (ioctl(fd_.get(), UFFDIO_API, &api) != 0) return open_error(errno);
  if (auto enrolled = enrol_sentinel(); !enrolled) return enrolled;
  return check_backing_is_told_apart();
}

// The pages on either side keep the sentinel from merging with one of the program's mappings.
Result<void> Userfault::enrol_sentinel() {
  const size_t page = page_bytes();
  void* scratch = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (scratch == MAP_FAILED) return enrol_error(ENOMEM);
  scratch_ = *AddressRange::of(scratch, 3 * page);
  sentinel_ = {scratch_.begin + page, scratch_.end - page};
  if (!enrol(sentinel_) || !quiet()) return Error::fixed(ENOSYS, kKernelTooOld);
  return {};
}

// backing_of() reads an error code as "private". Trust that only where it is seen to hold.
Result<void> Userfault::check_backing_is_told_apart() {
  const AddressRange shared{scratch_.begin, sentinel_.begin};
  if (mmap(shared.address(), shared.bytes(), PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1,
           0) == MAP_FAILED) {
    return enrol_error(ENOMEM);
  }
  const bool shared_refused = !enrol(shared) || backing_of(shared) == Backing::kOther;
  withdraw(shared);
  if (shared_refused && backing_of(sentinel_) == Backing::kPrivateAnonymous &&
      backing_of({sentinel_.end, scratch_.end}) == Backing::kNoSingleMapping) {
    return {};
  }
  return Error::fixed(ENOSYS, kKernelTooOld);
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

// Lifting a protection that was never set does nothing, but is refused while an event is due.
bool Userfault::quiet() const noexcept {
  uffdio_writeprotect request{.range = kernel_range(sentinel_),
                              .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  return ioctl(fd_.get(), UFFDIO_WRITEPROTECT, &request) == 0;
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
