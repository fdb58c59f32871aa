// How much NFSv4 state the server holds for one address, and for all together.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "io/address.h"

namespace nfs::v4 {

struct Amount {
  size_t bytes = 0;
  // These two stand for descriptors.
  size_t opens = 0;
  size_t delegations = 0;
};

// One address may have an eighth of the bytes, and half of the rest. Thread-safe.
class Allowance {
 public:
  // Gives its amount back when it is destroyed. The allowance must outlive it.
  class Charge {
   public:
    Charge(Charge&& other) noexcept
        : allowance_(std::exchange(other.allowance_, nullptr)),
          host_(other.host_),
          amount_(other.amount_) {}
    ~Charge() {
      if (allowance_ != nullptr) allowance_->refund(host_, amount_);
    }

   private:
    friend class Allowance;
    Charge(Allowance& allowance, const io::Host& host, const Amount& amount)
        : allowance_(&allowance), host_(host), amount_(amount) {}

    Allowance* allowance_;
    io::Host host_;
    Amount amount_;
  };

  explicit Allowance(const Amount& total) : total_(total) {}

  std::optional<Charge> take(const io::Host& host, const Amount& amount);
  // Whether the address has too much to take `amount`, whatever the others hold.
  bool is_past_share(const io::Host& host, const Amount& amount) const;
  // Whether half of the bytes are taken, of the address's or of all.
  bool is_scarce(const io::Host& host) const;
  Amount used() const;

 private:
  Amount held_by(const io::Host& host) const;
  Amount share() const { return {total_.bytes / 8, total_.opens / 2, total_.delegations / 2}; }
  void refund(const io::Host& host, const Amount& amount);

  const Amount total_;
  mutable std::mutex mutex_;
  Amount used_;
  std::map<io::Host, Amount> held_;
};

}  // namespace nfs::v4
