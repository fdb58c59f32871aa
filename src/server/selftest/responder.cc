#include "server/selftest/responder.h"

#include <fmt/core.h>

#include "server/selftest/pattern.h"
#include "server/selftest/protocol.h"

namespace server::selftest {

size_t responder_pool_bytes(const rpc::rdma::Settings& settings) {
  rdmapool::PoolSettings pool{.max_size = 4 * kMaxDataBytes};
  // Full sets of receives come from the first half of the budget, and frugal ones must fit the
  // rest.
  const size_t frugal_bytes = settings.send_ring_bytes() + settings.frugal_receive_bytes();
  while (rpc::MemoryBudget::of(pool).queue_bytes < 2 * kConnections * frugal_bytes) {
    pool.max_size += pool.region_size;
  }
  return pool.max_size;
}

io::Result<std::unique_ptr<Responder>> Responder::create(const rpc::rdma::Settings& settings,
                                                         rpc::Admission admits) {
  auto pool = rdmapool::Pool::create({.max_size = responder_pool_bytes(settings)});
  if (!pool) return pool.error();
  auto memory = rpc::Memory::create(**pool);
  if (!memory) return memory.error();
  return std::unique_ptr<Responder>(
      new Responder(std::move(*pool), std::move(*memory), settings, std::move(admits)));
}

Responder::Responder(std::unique_ptr<rdmapool::Pool> pool, std::unique_ptr<rpc::Memory> memory,
                     const rpc::rdma::Settings& settings, rpc::Admission admits)
    : settings_(settings),
      pool_(std::move(pool)),
      memory_(std::move(memory)),
      endpoint_(*memory_, reply_cache_, {.admits = std::move(admits)}),
      transport_(*memory_, settings, {&endpoint_}) {
  endpoint_.add(*this);
}

io::Result<io::Address> Responder::listen(const io::Address& address) {
  if (const auto listening = transport_.listen(address); !listening) return listening.error();
  return transport_.listeners().back().address;
}

// The connection manager chooses a port with no regard to TCP, which on iWARP may have it.
io::Result<io::Address> Responder::listen_on_spare_port(const io::Address& host) {
  constexpr int kTries = 16;
  for (int tries = 1;; ++tries) {
    auto listening = listen(host.with_port(0));
    if (listening || listening.error().code() != EADDRINUSE || tries == kTries) return listening;
    transport_.stop_listening();
  }
}

io::Task<> Responder::wait_for_end(io::Duration patience) {
  const bool ended = co_await ended_.wait(patience);
  if (has_verdict_) co_return;
  outcome_.problem = ended ? "a connection ended before the test did" : "no client finished a test";
}

void Responder::describe(Outcome& outcome) const {
  for (const rpc::rdma::DeviceFeatures& features : transport_.devices()) {
    outcome.device = features.device;
    outcome.provider = features.provider;
    outcome.features = {
        features.fabric,
        features.shares_receives ? "shared receive queue" : "a receive queue for each connection",
        rdmapool::format_size(settings_.inline_bytes) + " inline",
        fmt::format("{} credits", settings_.credits),
        "a pool of " + rdmapool::format_size(pool_->settings().max_size)};
  }
}

io::Task<> Responder::stop() {
  transport_.stop_listening();
  co_await endpoint_.shut_down(io::Duration::zero());
}

rpc::ProgramInfo Responder::info() const { return {kProgram, {kVersion, kVersion}, "selftest"}; }

io::Task<rpc::Status> Responder::handle(rpc::Call& call) {
  const Step step{call.header.procedure.number};
  if (step > Step::kFinish) co_return rpc::Status::kProcedureUnavailable;
  ++outcome_.calls;
  rpc::XdrReader in = call.arguments();
  if (step == Step::kPut) {
    const uint64_t seed = in.u64();
    const rpc::Bytes data = in.opaque(kMaxDataBytes);
    const size_t wrong = count_wrong_bytes(data, seed) + (in.u32() == kTrailer ? 0 : 4);
    outcome_.bytes += data.size();
    outcome_.wrong_bytes += wrong;
    call.reply.u32(static_cast<uint32_t>(wrong));
    call.reply.u32(static_cast<uint32_t>(data.size()));
  } else if (step == Step::kGet || step == Step::kList) {
    const uint64_t seed = in.u64();
    const size_t bytes = in.u32_up_to(kMaxDataBytes);
    outcome_.bytes += bytes;
    if (step == Step::kGet) {
      const bool reserved = co_await call.reserve(bytes);
      if (!reserved) co_return rpc::Status::kDisconnect;
      rdmapool::Slice data = rpc::part_of(call.reply_memory(), 0, bytes);
      fill_pattern(data.bytes(), seed);
      call.reply.bulk_opaque(std::move(data));
    } else {
      std::vector<std::byte> data(bytes);
      fill_pattern(data, seed);
      call.reply.opaque(data);
    }
    call.reply.u32(kTrailer);
  } else if (step == Step::kFinish) {
    const bool client_passed = in.boolean();
    outcome_.wrong_bytes = std::max(outcome_.wrong_bytes, in.u64());
    if (!client_passed && outcome_.wrong_bytes == 0) outcome_.problem = "it failed on the client";
    has_verdict_ = in.ok();
  }
  co_return in.ok() ? rpc::Status::kSuccess : rpc::Status::kGarbageArguments;
}

void Responder::on_closed(rpc::Connection& /*connection*/) {
  if (outcome_.calls > 0) ended_.notify();
}

}  // namespace server::selftest
