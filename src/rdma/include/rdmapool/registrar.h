// Registrars turn a pool's regions into keys.
#pragma once

#include <rdmapool/access.h>
#include <rdmapool/keys.h>
#include <rdmapool/result.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace rdmapool {

class ProtectionDomain;

struct Registration {
  Keys keys;
  void* handle = nullptr;  // The registrar's own, to find the registration again.
};

// Threads: a pool calls its registrars from any thread, one call at a time.
// They must not use that pool or its buffers, nor wait for a thread that does.
class Registrar {
 public:
  virtual ~Registrar() = default;

  // After ENOMEM, the pool releases its idle regions and tries again. An exception becomes EIO,
  // or ENOMEM if it is std::bad_alloc.
  virtual Result<Registration> register_region(std::span<std::byte> memory, Access access) = 0;
  // False if the keys are still valid, as while a memory window is bound. The pool does not ask
  // again, and never unmaps that region. A device that has gone counts as success.
  virtual bool deregister_region(const Registration& registration) noexcept = 0;

  // Asked before any region with this access is registered.
  virtual Result<void> supports(Access /*access*/) const { return {}; }

  // How many times the kernel charges each registered byte to RLIMIT_MEMLOCK.
  virtual unsigned lock_charges() const noexcept { return 1; }

  // Like register_region, for the part of a dma-buf that starts at `offset`. Work requests name it
  // by the addresses of `range`, which may not be readable.
  virtual Result<Registration> register_dma_buf(std::span<std::byte> /*range*/, int /*fd*/,
                                                uint64_t /*offset*/, Access /*access*/) {
    return Error::fixed(EOPNOTSUPP,
                        "an attached device cannot register a dma-buf; give that memory a pool "
                        "whose devices are all protection domains");
  }
};

// Registers with ibv_reg_mr and ibv_reg_dmabuf_mr.
std::shared_ptr<Registrar> make_verbs_registrar(std::shared_ptr<ProtectionDomain> domain);

inline constexpr unsigned kMaxFixedBuffers = 16384;  // The kernel's limit for one ring.

// Makes each region a fixed buffer, at the same index in every ring of `ring_fds`. A buffer's
// local key for this device is that index: see Buffer::fixed_index.
//
// The registrar takes over the rings' buffer tables until it is destroyed, and keeps descriptors
// of its own. Any thread may grow the pool, so a ring cannot be IORING_SETUP_SINGLE_ISSUER unless
// its thread is the pool's only user.
Result<std::shared_ptr<Registrar>> make_uring_registrar(std::span<const int> ring_fds,
                                                        unsigned slots = kMaxFixedBuffers);

}  // namespace rdmapool
