// Uses the system call directly, so that the library does not depend on liburing.
#include <fcntl.h>
#include <linux/io_uring.h>
#include <rdmapool/registrar.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

#include "rdma/verbs/system.h"

namespace rdmapool {
namespace {

constexpr size_t kLargestFixedBufferBytes = size_t{1} << 30;

// One ring's table of fixed buffers. Methods return 0 or an errno.
class BufferTable {
 public:
  BufferTable() = default;
  BufferTable(const BufferTable&) = delete;
  BufferTable& operator=(const BufferTable&) = delete;
  ~BufferTable() {
    if (created_) call(IORING_UNREGISTER_BUFFERS, nullptr, 0);
    if (fd_ >= 0) close(fd_);
  }

  int create(int ring_fd, unsigned slots) {
    fd_ = fcntl(ring_fd, F_DUPFD_CLOEXEC, 0);
    if (fd_ < 0) return errno;
    const std::vector<iovec> empty(slots);
    io_uring_rsrc_register table{};
    table.nr = slots;
    table.data = reinterpret_cast<uintptr_t>(empty.data());
    const int code = call(IORING_REGISTER_BUFFERS2, &table, sizeof table);
    created_ = code == 0;
    return code;
  }

  // Empty `memory` clears the slot.
  int set(unsigned slot, std::span<std::byte> memory) const noexcept {
    const iovec buffer{memory.data(), memory.size()};
    io_uring_rsrc_update2 update{};
    update.offset = slot;
    update.data = reinterpret_cast<uintptr_t>(&buffer);
    update.nr = 1;
    return call(IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof update);
  }

 private:
  int call(unsigned operation, void* argument, unsigned size) const noexcept {
    while (syscall(SYS_io_uring_register, fd_, operation, argument, size) < 0) {
      if (errno != EINTR) return errno;
    }
    return 0;
  }

  int fd_ = -1;
  bool created_ = false;
};

Error fixed_buffer_error(int code, size_t bytes) {
  // io_uring charges the limit for all of a user's processes, so VmPin cannot rule it out.
  if (const auto limit = detail::lock_limit_bytes(); code == ENOMEM && limit) {
    return detail::lock_limit_error("io_uring", bytes, *limit);
  }
  return detail::system_error(code, "cannot make an io_uring fixed buffer",
                              code == EEXIST ? "create the ring without IORING_SETUP_SINGLE_ISSUER"
                                             : "lower max_size, or do without fixed buffers");
}

class UringRegistrar final : public Registrar {
 public:
  UringRegistrar(size_t rings, unsigned slots) : tables_(rings), slots_(slots) {
    free_slots_.reserve(slots);
    for (unsigned slot = slots; slot > 0; --slot) free_slots_.push_back(slot - 1);
  }

  Result<void> take_over(std::span<const int> ring_fds) {
    for (size_t ring = 0; ring < tables_.size(); ++ring) {
      if (const int code = tables_[ring].create(ring_fds[ring], slots_); code != 0) {
        return detail::system_error(
            code, "cannot give ring " + std::to_string(ring) + " a table of fixed buffers",
            "pass io_uring descriptors that have none yet, on Linux 5.13 or later");
      }
    }
    return {};
  }

  Result<Registration> register_region(std::span<std::byte> memory, Access /*access*/) override {
    if (memory.size() > kLargestFixedBufferBytes) {
      return Error::fixed(EINVAL, "an io_uring fixed buffer is at most 1G; allocate less at once");
    }
    const std::lock_guard lock(mutex_);
    if (free_slots_.empty()) {
      return Error(ENOMEM, "all " + std::to_string(slots_) +
                               " io_uring fixed-buffer slots are taken; raise region_size");
    }
    const unsigned slot = free_slots_.back();
    for (const BufferTable& table : tables_) {
      if (const int code = table.set(slot, memory); code != 0) {
        clear(slot);
        return fixed_buffer_error(code, memory.size());
      }
    }
    free_slots_.pop_back();
    return Registration{{LocalKey{slot}, RemoteKey{}}};
  }

  bool deregister_region(const Registration& registration) noexcept override {
    const std::lock_guard lock(mutex_);
    clear(raw(registration.keys.lkey));
    free_slots_.push_back(raw(registration.keys.lkey));
    return true;
  }

  unsigned lock_charges() const noexcept override { return static_cast<unsigned>(tables_.size()); }

 private:
  void clear(unsigned slot) const noexcept {
    for (const BufferTable& table : tables_) table.set(slot, {});
  }

  std::vector<BufferTable> tables_;
  const unsigned slots_;
  std::mutex mutex_;  // Several pools may share the rings.
  std::vector<unsigned> free_slots_;
};

}  // namespace

Result<std::shared_ptr<Registrar>> make_uring_registrar(std::span<const int> ring_fds,
                                                        unsigned slots) {
  if (ring_fds.empty() || slots == 0 || slots > kMaxFixedBuffers) {
    return Error::fixed(EINVAL, "fixed buffers need at least one ring, and 1 to 16384 slots");
  }
  auto registrar = std::make_shared<UringRegistrar>(ring_fds.size(), slots);
  if (auto taken = registrar->take_over(ring_fds); !taken) return taken.error();
  return registrar;
}

}  // namespace rdmapool
