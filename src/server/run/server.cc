#include "server/run/server.h"

#include <csignal>
#include <cstdlib>

#include "server/conf/text.h"
#include "server/run/control.h"
#include "server/run/control_server.h"
#include "server/run/listeners.h"
#include "server/run/metrics.h"
#include "server/run/notify.h"
#include "server/run/reloader.h"
#include "server/run/sampler.h"

namespace server::run {
namespace {

using io::LogLevel;

// Past drain_timeout, only a disk or a device that does not answer can hold the server up.
constexpr auto kTeardownAllowance = std::chrono::seconds(20);

// Opens the parts in order, waits for signals, and closes them again.
class LifeCycle {
 public:
  LifeCycle(conf::Source source, conf::Config config)
      : reloader_(std::move(source), std::move(config), signalled_) {}

  io::Task<io::Result<void>> run() {
    io::Result<void> outcome = open(reloader_.resolve_at_start());
    if (outcome) {
      co_await publication_->renew();
      announce();
      co_await serve_until_stopped();
    }
    io::Result<void> stopped = co_await stop();
    if (!outcome) co_return outcome;
    co_return stopped;
  }

 private:
  const conf::ServerSettings& settings() const { return reloader_.stated().server; }

  io::Result<void> open(const conf::Config& config) {
    if (!config.is_only_proxy()) {
      auto claimed = StateDir::claim(config.server.state_dir);
      if (!claimed) return claimed.error();
      state_dir_.emplace(std::move(*claimed));
    }
    auto audit_file = AuditFile::open(config.server.audit_log);
    if (!audit_file) return audit_file.error();
    if (auto used = audit_file_.use(std::move(*audit_file)); !used) return used;
    const Placement placement = Placement::choose(Topology::of(config), config);
    placement.prefer_memory();
    if (auto opened = open_memory(config.pool); !opened) return opened;
    services_.emplace(*memory_);
    if (auto opened = services_->open(config, loop_.blocking()); !opened) return opened;
    workers_.emplace(*services_, *memory_, loop_.blocking());
    if (auto started = workers_->start(config, placement); !started) return started;
    listeners_.emplace(*memory_, workers_->endpoints());
    if (auto opened = listeners_->open(config); !opened) return opened;
    publication_.emplace(config.server, *services_, *listeners_);
    open_control();
    return open_metrics();
  }

  io::Result<void> open_memory(const rdmapool::PoolSettings& pool_settings) {
    auto pool = rdmapool::Pool::create(pool_settings);
    if (!pool) return pool.error();
    pool_ = std::move(*pool);
    auto memory = rpc::Memory::create(*pool_);
    if (!memory) return memory.error();
    memory_ = std::move(*memory);
    return {};
  }

  // Clients are worth more than statistics, so this may fail.
  void open_control() {
    auto fd = listen_for_control(reloader_.stated());
    if (!fd) {
      return io::log(LogLevel::kWarning,
                     "{}; stats and reload will not work until state_dir is changed",
                     fd.error().message());
    }
    sampler_.emplace(*workers_, *services_, [this] { return snapshot_without_load(false); });
    control_.emplace(std::move(*fd), reloader_, *sampler_, services_->held_state(),
                     [this](bool with_regions) { return snapshot(with_regions); });
  }

  io::Result<void> open_metrics() {
    const std::optional<io::Address>& address = settings().metrics;
    if (!address) return {};
    auto metrics = MetricsServer::open(*address, [this] {
      return stats::prometheus_text(snapshot(false), settings().metrics_labels);
    });
    if (!metrics) return metrics.error();
    metrics_ = std::move(*metrics);
    warn_if_absent(metrics_->address());
    return {};
  }

  // Scripts wait for this line, so it comes before log_level takes effect.
  void announce() {
    std::vector<std::string> places;
    for (const stats::Listener& listener : listeners_->states()) {
      if (!listener.listening || listener.service != "nfs") continue;
      places.push_back(fmt::format("{} {}", listener.transport, listener.address.text()));
    }
    const std::string status =
        fmt::format("serving {} on {}", describe_services(reloader_.stated()),
                    places.empty() ? "no address yet" : conf::join(places));
    io::log_without_time(LogLevel::kInfo, "ready: " + status);
    io::set_log_level(settings().log_level);
    notify_service_manager("READY=1\nSTATUS=" + io::printable(status));
  }

  io::Task<> serve_until_stopped() {
    const ReloadTargets targets{*memory_,    *services_,    *workers_,
                                *listeners_, *publication_, audit_file_};
    while (!stopping_) {
      if (reloader_.is_wanted()) {
        co_await reloader_.reload(targets);
      } else if (reloader_.has_late_hosts()) {
        co_await reloader_.admit_late_hosts(targets);
      } else {
        co_await signalled_.wait();
      }
    }
  }

  stats::Snapshot snapshot(bool with_regions) const {
    stats::Snapshot all = snapshot_without_load(with_regions);
    all.load = stats::Loads::of(workers_->load_table());
    return all;
  }

  stats::Snapshot snapshot_without_load(bool with_regions) const {
    stats::Snapshot snapshot;
    if (with_regions) snapshot.regions = pool_->regions();
    snapshot.uptime_seconds = std::chrono::duration<double>(io::Clock::now() - started_).count();
    snapshot.pool_settings = pool_->settings();
    snapshot.pool = pool_->stats();
    snapshot.memory = memory_->stats();
    snapshot.endpoints = workers_->endpoints();
    snapshot.listeners = listeners_->states();
    if (metrics_) snapshot.listeners.push_back(tcp_state("metrics", metrics_->address()));
    reloader_.add_stats(snapshot);
    services_->add_stats(snapshot);
    publication_->add_stats(snapshot);
    return snapshot;
  }

  io::Task<io::Result<void>> stop() {
    notify_service_manager("STOPPING=1");
    want_stop();
    // Clients that find the port closed wait and try again, while they give up if it is not
    // registered. So the registration goes last.
    if (listeners_) listeners_->stop();
    if (workers_) co_await workers_->shut_down(settings().drain_timeout);
    if (publication_) co_await publication_->withdraw();
    if (metrics_) co_await metrics_->stop();
    if (sampler_) sampler_->stop();
    if (control_) co_await control_->stop();
    publication_.reset();
    listeners_.reset();
    workers_.reset();
    // Closing an export's files can block, and give_up_ needs this loop.
    auto close_services = [this] { services_.reset(); };
    co_await io::offload(close_services);
    memory_.reset();
    if (!pool_) co_return io::Result<void>();
    co_return rdmapool::Pool::destroy(pool_);
  }

  // The time runs from the signal, since a reload may be stuck on a disk too.
  void want_stop() {
    if (std::exchange(stopping_, true)) return;
    give_up_.start(settings().drain_timeout + kTeardownAllowance);
    signalled_.notify();
  }

  io::Loop& loop_ = io::Loop::current();
  const io::Clock::time_point started_ = io::Clock::now();
  bool stopping_ = false;
  io::Wakeup signalled_;
  Reloader reloader_;
  io::Timer give_up_{[] {
    io::log_unlimited(LogLevel::kError, "a disk or a device has not answered; exiting without it");
    io::flush_log();
    std::_Exit(EXIT_FAILURE);
  }};
  io::SignalWatcher terminate_{SIGTERM, [this] { want_stop(); }};
  io::SignalWatcher interrupt_{SIGINT, [this] { want_stop(); }};
  io::SignalWatcher hang_up_{SIGHUP, [this] { reloader_.want(); }};

  std::optional<StateDir> state_dir_;
  AuditFile audit_file_;
  std::unique_ptr<rdmapool::Pool> pool_;
  std::unique_ptr<rpc::Memory> memory_;
  std::optional<Services> services_;
  std::optional<Workers> workers_;
  std::optional<Listeners> listeners_;
  std::optional<Publication> publication_;
  std::optional<Sampler> sampler_;
  std::optional<ControlServer> control_;
  std::unique_ptr<MetricsServer> metrics_;
};

}  // namespace

io::Result<void> serve(const conf::Source& source, const conf::Config& config) {
  // A closed socket and a file-size limit are errors of one call, not reasons to end.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  io::set_log_level(std::max(config.server.log_level, LogLevel::kInfo));
  io::BlockingPool blocking;
  auto loop = io::Loop::create(blocking, io::UseIoUring::kNo);
  if (!loop) return loop.error();
  LifeCycle server(source, config);
  auto outcome = (*loop)->block_on(server.run());
  if (outcome) io::log(LogLevel::kInfo, "stopped, with an empty pool");
  return outcome;
}

}  // namespace server::run
