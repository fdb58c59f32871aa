#include "server/selftest/client.h"

#include <fmt/core.h>
#include <rdmapool/pool.h>

#include <algorithm>
#include <map>
#include <random>

#include "rpc/rdma/client_link.h"
#include "server/selftest/exchange.h"
#include "server/selftest/responder.h"

namespace server::selftest {
namespace {

using rpc::rdma::ClientLink;

constexpr uint32_t kCallsPerConnection = 16;
constexpr uint32_t kClientInlineBytes = 4096;
constexpr size_t kLinuxSegmentBytes = 128 << 10;
constexpr size_t kMostSegments = 8;  // Their list then fits the smallest inline size.
// However slow the machine is, each form gets this many turns.
constexpr uint64_t kFewestRounds = 8;
constexpr auto kPatience = std::chrono::seconds(15);

// One region, with room for two of the largest calls even under an ordinary user's lock limit.
size_t client_pool_bytes(size_t locked_by_others_bytes) {
  constexpr size_t kStep = 256 << 10;
  constexpr size_t kLeast = 2 * kMaxDataBytes + kStep;
  constexpr size_t kMost = 16 * kMaxDataBytes;
  const size_t limit = rdmapool::memory_limits().lockable_bytes.value_or(SIZE_MAX);
  const size_t left = limit - std::min(limit, locked_by_others_bytes);
  return std::clamp(left / 2 / kStep * kStep, kLeast, kMost);
}

class TestRun {
 public:
  TestRun(const ClientSettings& settings, Outcome& outcome)
      : settings_(settings), outcome_(outcome) {}

  io::Result<void> run() {
    if (auto connected = connect(); !connected) return connected;
    if (auto mixed = mix_forms(settings_.duration * 6 / 10); !mixed) return mixed;
    if (outcome_.wrong_bytes == 0) {
      if (auto measured = measure(settings_.duration * 4 / 30); !measured) return measured;
    }
    const ExchangePlan verdict{.form = {"verdict", Step::kFinish},
                               .bytes = outcome_.passed() ? 1U : 0U,
                               .seed = outcome_.wrong_bytes};
    return one_call(verdict);
  }

 private:
  struct Lane {
    std::map<uint32_t, Exchange> in_flight;  // Before the link, to be destroyed after it.
    std::unique_ptr<ClientLink> link;
    uint32_t credits = 1;
  };
  using Plans = std::function<std::optional<ExchangePlan>()>;

  io::Result<void> connect() {
    const auto private_data =
        rpc::rdma::PrivateData{false, kClientInlineBytes, kClientInlineBytes}.encode();
    for (Lane& lane : lanes_) {
      auto link = ClientLink::resolve(settings_.server, settings_.tos);
      if (!link) return link.error();
      lane.link = std::move(*link);
      if (!domain_) {
        if (auto made = make_pool(*lane.link->context()); !made) return made;
      }
      auto asked =
          lane.link->connect(domain_, {private_data, kCallsPerConnection, kClientInlineBytes});
      if (!asked) return asked;
      links_.push_back(lane.link.get());
      const auto deadline = io::Clock::now() + kPatience;
      while (!lane.link->is_connected()) {
        if (!lane.link->end().empty() || io::Clock::now() > deadline) return not_connected(lane);
        ClientLink::wait({&links_.back(), 1}, std::chrono::seconds(1));
      }
    }
    const auto theirs = rpc::rdma::PrivateData::decode(links_.front()->server_private_data());
    inline_bytes_ = std::min({theirs.send_bytes, theirs.receive_bytes, kClientInlineBytes});
    return {};
  }

  io::Error not_connected(const Lane& lane) const {
    return {ECONNREFUSED,
            fmt::format("cannot connect to {} ({}); check that the test listens there, and that "
                        "no firewall is in the way",
                        settings_.server.text(),
                        lane.link->end().empty() ? "no answer" : lane.link->end())};
  }

  io::Result<void> make_pool(ibv_context& context) {
    using rdmapool::Access;
    outcome_.device = ibv_get_device_name(context.device);
    outcome_.provider = rpc::rdma::provider_of(context);
    outcome_.features = {rpc::rdma::fabric_of(context)};
    auto domain = rdmapool::ProtectionDomain::allocate(&context);
    if (!domain) return domain.error();
    domain_ = std::move(*domain);
    const size_t bytes = client_pool_bytes(settings_.locked_by_others_bytes);
    auto pool =
        rdmapool::Pool::create({.region_size = bytes, .max_size = bytes, .thread_cache = 0},
                               Access::kLocalWrite | Access::kRemoteRead | Access::kRemoteWrite);
    if (!pool) return pool.error();
    pool_ = std::move(*pool);
    if (const auto attached = pool_->attach(domain_); !attached) return attached.error();
    return {};
  }

  // Mostly small, and often next to a power of two, where the form of a message changes.
  ExchangePlan random_plan(const Form& form) {
    const size_t power = size_t{1}
                         << (form.step == Step::kList ? 12 + random_() % 6 : random_() % 21);
    size_t bytes = random_() % 2 == 0 ? power + random_() % 8 : power + random_() % power;
    bytes = std::min(bytes, kMaxDataBytes - random_() % 4);
    if (form.is_inline()) bytes = random_() % (inline_bytes_ - kOverheadBytes / 4);
    const size_t segments = 1 + random_() % kMostSegments;
    const size_t segment_bytes = (bytes + kOverheadBytes) / segments + 1;
    return {form, bytes, segment_bytes, random_()};
  }

  io::Result<void> mix_forms(io::Duration duration) {
    const auto end = io::Clock::now() + duration;
    uint64_t planned = 0;
    return drive([&]() -> std::optional<ExchangePlan> {
      if (planned >= kFewestRounds * kForms.size() && io::Clock::now() > end) return std::nullopt;
      return random_plan(kForms.at(planned++ % kForms.size()));
    });
  }

  io::Result<void> measure(io::Duration each) {
    const auto writes = stream(kInReadChunk, each);
    if (!writes) return writes.error();
    const auto reads = stream(kInWriteChunk, each);
    if (!reads) return reads.error();
    std::vector<io::Duration> trips;
    const auto end = io::Clock::now() + each;
    do {
      const auto start = io::Clock::now();
      if (auto answered = one_call({{"empty", Step::kNull}}); !answered) return answered;
      trips.push_back(io::Clock::now() - start);
    } while (io::Clock::now() < end);
    std::sort(trips.begin(), trips.end());
    outcome_.speed = {*reads, *writes,
                      std::chrono::duration<double>(trips[trips.size() / 2]).count()};
    return {};
  }

  // Gives bytes a second.
  io::Result<double> stream(const Form& form, io::Duration duration) {
    const auto start = io::Clock::now();
    size_t bytes = 0;
    const auto driven = drive([&]() -> std::optional<ExchangePlan> {
      if (bytes > 0 && io::Clock::now() > start + duration) return std::nullopt;
      bytes += kMaxDataBytes;
      return ExchangePlan{form, kMaxDataBytes, kLinuxSegmentBytes, random_()};
    });
    if (!driven) return driven.error();
    return static_cast<double>(bytes) /
           std::chrono::duration<double>(io::Clock::now() - start).count();
  }

  io::Result<void> one_call(const ExchangePlan& plan) {
    return drive(
        [left = std::optional(plan)]() mutable { return std::exchange(left, std::nullopt); });
  }

  // Keeps as many calls in flight as credits and memory allow, until the plans run out.
  io::Result<void> drive(const Plans& next_plan) {
    std::optional<ExchangePlan> plan = next_plan();
    auto deadline = io::Clock::now() + kPatience;
    while (plan || calls_in_flight_ > 0) {
      while (plan) {
        const auto started = start(*plan);
        if (!started) return started.error();
        if (!*started) break;
        plan = next_plan();
      }
      ClientLink::wait(links_, std::chrono::seconds(1));
      const uint64_t calls_before = outcome_.calls;
      for (Lane& lane : lanes_) {
        if (auto taken = take_replies(lane); !taken) return taken;
      }
      if (outcome_.calls != calls_before) deadline = io::Clock::now() + kPatience;
      if (io::Clock::now() > deadline) {
        return io::Error(ETIMEDOUT, fmt::format("{} calls got no reply for {} s", calls_in_flight_,
                                                kPatience.count()));
      }
    }
    return {};
  }

  // False if it has to wait for a reply first.
  io::Result<bool> start(const ExchangePlan& plan) {
    const size_t first = random_() % lanes_.size();
    for (size_t i = 0; i < lanes_.size(); ++i) {
      Lane& lane = lanes_.at((first + i) % lanes_.size());
      if (lane.in_flight.size() >= std::min(lane.credits, kCallsPerConnection)) continue;
      auto memory = pool_->allocate(plan.bytes + kOverheadBytes);
      if (!memory && calls_in_flight_ == 0) return memory.error();
      if (!memory) return false;
      ++calls_in_flight_;
      ++last_xid_;
      const auto added = lane.in_flight.try_emplace(last_xid_, last_xid_, plan, std::move(*memory));
      lane.link->send(added.first->second.encode().xdr());
      return true;
    }
    return false;
  }

  io::Result<void> take_replies(Lane& lane) {
    while (const auto reply = lane.link->take_message()) {
      const auto call = lane.in_flight.find(rpc::XdrReader(*reply).u32());
      if (call == lane.in_flight.end()) return io::Error::fixed(EPROTO, "a reply matches no call");
      const auto answer = call->second.check(*reply);
      if (!answer) return answer.error();
      lane.credits = answer->credits;
      count(call->second.plan(), answer->wrong_bytes);
      lane.in_flight.erase(call);
      --calls_in_flight_;
    }
    if (lane.link->end().empty()) return {};
    return io::Error(ECONNRESET, "a connection ended: " + lane.link->end());
  }

  void count(const ExchangePlan& plan, size_t wrong_bytes) {
    ++outcome_.calls;
    outcome_.wrong_bytes += wrong_bytes;
    for (auto& [name, calls] : outcome_.calls_by_form) {
      if (name != plan.form.name) continue;
      ++calls;
      outcome_.bytes += plan.bytes;
    }
  }

  const ClientSettings& settings_;
  Outcome& outcome_;
  std::mt19937_64 random_{0x5e1f7e57};
  std::shared_ptr<rdmapool::ProtectionDomain> domain_;
  std::unique_ptr<rdmapool::Pool> pool_;
  std::array<Lane, kConnections> lanes_;
  std::vector<ClientLink*> links_;
  size_t inline_bytes_ = 0;
  size_t calls_in_flight_ = 0;
  uint32_t last_xid_ = 0;
};

}  // namespace

Outcome run_client(const ClientSettings& settings) {
  Outcome outcome{.address = settings.server.host_text()};
  for (const Form& form : kForms) outcome.calls_by_form.emplace_back(form.name, 0);
  // librdmacm closes a device with its last id, and the domain outlives the links.
  const rpc::rdma::DeviceList devices_kept_open(rdma_get_devices(nullptr));
  TestRun test(settings, outcome);
  if (const auto ran = test.run(); !ran) outcome.problem = ran.error().message();
  return outcome;
}

}  // namespace server::selftest
