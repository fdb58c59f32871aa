// The descriptors that lock calls hold while they are being decided.
#pragma once

#include <map>

#include "io/address.h"
#include "rpc/memory/allowance.h"

namespace nfs::v3::nlm {

// One host may have a quarter of them. Thread-safe.
class DescriptorAllowance {
  struct Host {
    explicit Host(const std::atomic<size_t>& limit) : held(limit) {}
    rpc::Allowance held;
    size_t calls = 0;
  };

 public:
  // For one descriptor. The allowance must outlive it.
  class Charge {
   public:
    Charge(DescriptorAllowance& allowance, const io::Host& host);
    Charge(const Charge&) = delete;
    ~Charge();

    // Once. It waits its turn, and gives false if it is cancelled, or `patience` passes.
    io::Task<bool> take(rpc::Cancellation& cancellation, io::Duration patience);

   private:
    DescriptorAllowance& allowance_;
    std::map<io::Host, Host>::iterator host_;
    bool is_within_share_ = false;
    bool is_taken_ = false;
  };

  explicit DescriptorAllowance(size_t descriptors)
      : limit_(descriptors), host_limit_(descriptors / 4) {}

 private:
  const std::atomic<size_t> limit_;
  const std::atomic<size_t> host_limit_;
  rpc::Allowance all_{limit_};
  std::mutex mutex_;
  std::map<io::Host, Host> hosts_;  // Those that have a Charge.
};

}  // namespace nfs::v3::nlm
