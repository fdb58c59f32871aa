// Pool memory that a call holds.
#pragma once

#include <rdmapool/slice.h>

#include <memory>

namespace rpc {

class ClientAccount;

// What pool memory is for. Each kind has regions of its own.
enum class MemoryKind {
  kData,
  kRemoteWritable,  // The target of an RDMA Read on iWARP, which the peer gets a key to.
  kQueues,          // Held for as long as a connection lasts.
};

// A pool buffer that counts against a client's share until this is destroyed, on any thread.
// Whoever keeps a slice of it for longer, as a cache may, must account for that itself.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept = default;
  Reservation& operator=(Reservation&& other) noexcept {
    if (this == &other) return *this;
    reset();
    memory_ = std::move(other.memory_);
    charged_bytes_ = other.charged_bytes_;
    account_ = std::move(other.account_);
    return *this;
  }
  ~Reservation() { reset(); }

  void reset() {
    if (account_) release();
  }

  explicit operator bool() const { return account_ != nullptr; }
  const rdmapool::Slice& memory() const { return memory_; }

 private:
  friend class ClientAccount;
  Reservation(rdmapool::Slice memory, size_t charged_bytes, std::shared_ptr<ClientAccount> account)
      : memory_(std::move(memory)), charged_bytes_(charged_bytes), account_(std::move(account)) {}
  void release();

  rdmapool::Slice memory_;
  size_t charged_bytes_ = 0;
  std::shared_ptr<ClientAccount> account_;
};

}  // namespace rpc
