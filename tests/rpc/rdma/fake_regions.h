// The memory that is registered with the fake fabric.
#pragma once

#include "tests/rpc/rdma/fake_fabric.h"

namespace testing_rpc {

using rdmapool::Access;

inline std::span<std::byte> span_at(uint64_t address, size_t bytes) {
  return {reinterpret_cast<std::byte*>(address), bytes};
}

class FakeFabric::Regions final : public rdmapool::Registrar {
 public:
  explicit Regions(FakeFabric& fabric) : fabric_(fabric) {}

  io::Result<rdmapool::Registration> register_region(std::span<std::byte> memory,
                                                     Access access) override {
    if (fabric_.registration_fails && fabric_.registration_fails()) {
      return io::Error::fixed(ENOMEM, "an injected registration failure");
    }
    if (includes(access, Access::kRelaxedOrdering)) {
      ++fabric_.relaxed_registrations;
      if (fabric_.card.has(kRefusesRelaxedOrdering)) {
        return io::Error::fixed(EOPNOTSUPP, "an unknown access flag");
      }
    }
    regions_[++last_key_] = {memory, without(access, Access::kRelaxedOrdering)};
    return rdmapool::Registration{{rdmapool::LocalKey{last_key_}, rdmapool::RemoteKey{last_key_}}};
  }

  bool deregister_region(const rdmapool::Registration& registration) noexcept override {
    EXPECT_EQ(regions_.erase(raw(registration.keys.lkey)), 1);
    return true;
  }

  // What the device may use through `element`. Empty, and a failure, if it is not registered so.
  std::span<std::byte> resolve(const ibv_sge& element, bool remote_write) const {
    const auto found = regions_.find(element.lkey);
    const auto bytes = span_at(element.addr, element.length);
    if (found == regions_.end() || bytes.data() < found->second.first.data() ||
        bytes.data() + bytes.size() > found->second.first.data() + found->second.first.size()) {
      ADD_FAILURE() << "a work request names memory outside its region";
      return {};
    }
    EXPECT_EQ(found->second.second,
              remote_write ? Access::kLocalWrite | Access::kRemoteWrite : Access::kLocalWrite);
    return bytes;
  }

 private:
  FakeFabric& fabric_;
  uint32_t last_key_ = 0;
  std::map<uint32_t, std::pair<std::span<std::byte>, Access>> regions_;
};

}  // namespace testing_rpc
