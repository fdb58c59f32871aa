// The test client's end of a connection, on a real device.
#include <rdmapool/verbs.h>

#include "rpc/rdma/client_link.h"
#include "rpc/rdma/server.h"
#include "tests/rpc/rdma/client.h"

namespace testing_rpc {
namespace {

using rdmapool::Access;
using rdmapool::MemoryRegion;
using rpc::rdma::ClientLink;

constexpr const char* kGuestAddress = "192.0.2.1";

class VerbsPeer final : public Peer {
 public:
  VerbsPeer(const io::Address& server, rpc::Bytes private_data)
      : link_(must(ClientLink::resolve(server))) {
    domain_ = must(rdmapool::ProtectionDomain::allocate(link_->context()));
    must(link_->connect(domain_, {private_data, 128, 8192}));
  }

  Segment expose(std::span<std::byte> memory) override {
    const auto& region = regions_.emplace_back(must(MemoryRegion::create(
        domain_, memory, Access::kLocalWrite | Access::kRemoteRead | Access::kRemoteWrite)));
    return {raw(region->rkey()), static_cast<uint32_t>(memory.size()),
            reinterpret_cast<uintptr_t>(memory.data())};
  }

  void send(rpc::Bytes message) override { link_->send(message); }
  std::optional<Data> try_receive() override { return advanced().take_message(); }
  bool is_connected() override { return advanced().is_connected(); }
  // By the last look, so that a message that came before the end is taken first.
  bool is_over() override {
    const bool was_over = !link_->end().empty();
    advanced();
    return was_over;
  }
  Data server_private_data() override { return link_->server_private_data(); }

 private:
  ClientLink& advanced() {
    ClientLink* const link = link_.get();
    ClientLink::wait({&link, 1}, {});
    return *link;
  }

  std::shared_ptr<rdmapool::ProtectionDomain> domain_;
  std::vector<std::shared_ptr<MemoryRegion>> regions_;
  std::unique_ptr<ClientLink> link_;
};

class VerbsFabric final : public Fabric {
 public:
  VerbsFabric(ProbeServer& server, const rpc::rdma::Settings& settings)
      : server_(server), listener_(*server.memory, settings, {&server.endpoint}) {
    must(listener_.listen(address_));
  }

  ~VerbsFabric() override {
    listener_.stop_listening();
    server_.program.set_gate(true);
    server_.stop();
  }

  std::unique_ptr<Peer> connect(rpc::Bytes private_data) override {
    return std::make_unique<VerbsPeer>(address_, private_data);
  }

 private:
  ProbeServer& server_;
  const io::Address address_ = *io::Address::parse(kGuestAddress, 20049);
  rpc::rdma::Server listener_;
};

}  // namespace

std::vector<Rig> rigs() {
  const bool is_iwarp =
      must(rdmapool::Device::open())->get()->device->transport_type == IBV_TRANSPORT_IWARP;
  if (is_iwarp) return {{"device", false}};
  return {{"device", false}, {"device", true}};
}

std::unique_ptr<Fabric> make_fabric(ProbeServer& server, const rpc::rdma::Settings& settings,
                                    std::string_view /*card*/) {
  return std::make_unique<VerbsFabric>(server, settings);
}

}  // namespace testing_rpc
