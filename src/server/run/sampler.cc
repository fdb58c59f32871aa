#include "server/run/sampler.h"

#include "io/log.h"
#include "nfs/local/local_exports.h"
#include "nfs/state/run_on.h"
#include "server/report/top_json.h"

namespace server::run {
namespace {

io::Task<> begin_watching(rpc::LoadMeter& meter, stats::WorkerSample& sample) {
  meter.watch(sample.window);
  co_return;
}

io::Task<> end_watching(rpc::LoadMeter& meter, stats::WorkerSample& sample, size_t most_calls) {
  sample.window.unlink();
  sample.oldest_calls = meter.oldest_calls(most_calls);
  sample.running_calls = meter.running_calls();
  co_return;
}

stats::Sample sample_between(const stats::Snapshot& before, const stats::Snapshot& after) {
  stats::Sample sample{
      .seconds = after.uptime_seconds - before.uptime_seconds,
      .uptime_seconds = after.uptime_seconds,
      .pool = {after.pool.in_use_bytes, after.pool.registered_bytes, after.pool_settings.max_size,
               after.memory.waits - before.memory.waits}};
  for (rpc::Endpoint* endpoint : after.endpoints) {
    const rpc::Counters& counters = endpoint->counters();
    sample.connections += counters.tcp.connections.get() + counters.rdma.connections.get();
  }
  if (after.exports) {
    for (const auto& stuck : after.exports->stuck) {
      sample.stuck_exports.push_back(io::printable(stuck.name));
    }
  }
  const nfs::proxy::CacheStats was = before.upstream.value_or(nfs::proxy::Stats()).cache;
  const nfs::proxy::CacheStats now = after.upstream.value_or(nfs::proxy::Stats()).cache;
  sample.cache = {now.used_bytes, now.size_bytes, now.hits - was.hits, now.misses - was.misses,
                  now.saved_bytes - was.saved_bytes};
  return sample;
}

}  // namespace

io::Task<std::string> Sampler::answer(std::string_view request) {
  const auto parsed = stats::SampleRequest::parse(request);
  if (!parsed) {
    co_return report::top_refusal("the server does not understand this `top`; restart the server");
  }
  if (watchers_ == kMaxWatchers) {
    co_return report::top_refusal(
        fmt::format("{} other `top` commands are running; end one of them", kMaxWatchers));
  }
  ++watchers_;
  std::string json = co_await take(*parsed);
  --watchers_;
  co_return json;
}

io::Task<std::string> Sampler::take(stats::SampleRequest request) {
  const std::vector<rpc::Endpoint*>& endpoints = workers_.endpoints();
  std::vector<std::unique_ptr<stats::WorkerSample>> parts;
  for (rpc::Endpoint* endpoint : endpoints) {
    parts.push_back(std::make_unique<stats::WorkerSample>());
    auto begun = begin_watching(endpoint->load(), *parts.back());
    co_await nfs::state::run_on(endpoint->loop(), std::move(begun));
  }
  const stats::Snapshot before = take_snapshot_();
  if (!is_stopped_) co_await stopped_.wait(std::chrono::milliseconds(request.milliseconds));
  for (size_t i = 0; i < endpoints.size(); ++i) {
    auto ended = end_watching(endpoints[i]->load(), *parts[i], request.rows);
    co_await nfs::state::run_on(endpoints[i]->loop(), std::move(ended));
  }
  stats::Sample sample = sample_between(before, take_snapshot_());
  auto describe = [&] {
    // This thread may be the last to hold a file of a stuck export.
    nfs::local::LocalExports::keep_this_thread_from_blocking();
    stats::summarize(sample, parts, request, std::bind_front(&Services::place_of, &services_));
    return report::top_answer(sample);
  };
  std::string json = co_await io::offload(thread_, describe);
  co_return json;
}

void Sampler::stop() {
  is_stopped_ = true;
  stopped_.notify_all();
}

}  // namespace server::run
