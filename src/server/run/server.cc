#include "server/run/server.h"

#include <csignal>
#include <cstdlib>

#include "server/conf/keys.h"
#include "server/conf/sizing.h"
#include "server/conf/text.h"
#include "server/report/report.h"
#include "server/run/answerer.h"
#include "server/run/control.h"
#include "server/run/listeners.h"
#include "server/run/metrics.h"
#include "server/run/notify.h"
#include "server/run/workers.h"

namespace server::run {
namespace {

using io::LogLevel;
using rpc::portmap::Publisher;

// Past drain_timeout, only a disk or a device that does not answer can hold the server up.
constexpr auto kTeardownAllowance = std::chrono::seconds(20);
constexpr auto kShortestPoolTick = std::chrono::milliseconds(50);

std::string_view name_of(Publisher::Mode mode) {
  if (mode == Publisher::Mode::kRegistered) return "registered";
  return mode == Publisher::Mode::kAnswering ? "answering" : "unavailable";
}

void warn_of_lock_limit(const conf::Config& config, const conf::Machine& machine) {
  const size_t needed = conf::Budget::of(config, machine).lock_limit_bytes;
  const std::optional<size_t> limit = machine.memory.lockable_bytes;
  if (!config.wants_rdma() || machine.rdma_devices == 0 || !limit || *limit >= needed) return;
  io::log(
      LogLevel::kWarning,
      "a full pool needs a lock limit of {}, and it is {}; raise LimitMEMLOCK= or ulimit -l, or "
      "lower max_size",
      rdmapool::format_size(needed), rdmapool::format_size(*limit));
}

class Server {
 public:
  Server(conf::Source source, conf::Config config)
      : source_(std::move(source)), stated_(std::move(config)) {}

  io::Task<io::Result<void>> run() {
    io::Result<void> outcome = open();
    if (outcome) {
      co_await publish();
      announce();
      co_await serve_until_stopped();
    }
    io::Result<void> stopped = co_await stop();
    if (!outcome) co_return outcome;
    co_return stopped;
  }

 private:
  // What the pool has taken since the start no longer counts as available, and must not shrink it.
  const conf::Machine& survey_machine() {
    const size_t earlier_bytes = source_.machine ? source_.machine->memory.available_bytes : 0;
    conf::Machine& machine = source_.machine.emplace(conf::Machine::this_one());
    machine.memory.available_bytes = std::max(machine.memory.available_bytes, earlier_bytes);
    return machine;
  }

  io::Result<void> open() {
    const conf::Machine machine = survey_machine();
    const conf::Config config = conf::resolve_auto(stated_, machine);
    warn_of_lock_limit(config, machine);
    if (!config.upstream) {
      auto claimed = StateDir::claim(config.server.state_dir);
      if (!claimed) return claimed.error();
      state_dir_.emplace(std::move(*claimed));
    }
    if (auto opened = open_services(config); !opened) return opened;
    if (auto started = workers_->start(config.server); !started) return started;
    listeners_ = std::make_unique<Listeners>(*memory_, workers_->endpoints());
    if (auto opened = listeners_->open(config); !opened) return opened;
    open_control();
    return open_metrics();
  }

  io::Result<void> open_services(const conf::Config& config) {
    auto pool = rdmapool::Pool::create(config.pool);
    if (!pool) return pool.error();
    pool_ = std::move(*pool);
    auto memory = rpc::Memory::create(*pool_);
    if (!memory) return memory.error();
    memory_ = std::move(*memory);
    auto backend = Backend::open(config, loop_.blocking());
    if (!backend) return backend.error();
    backend_ = std::move(*backend);
    workers_ = std::make_unique<Workers>(*backend_, *memory_, loop_.blocking());
    return {};
  }

  // Clients are worth more than statistics, so this may fail.
  void open_control() {
    auto fd = listen_for_control(stated_);
    if (!fd) {
      return io::log(LogLevel::kWarning,
                     "{}; stats and reload will not work until state_dir is changed",
                     fd.error().message());
    }
    control_.emplace(std::move(*fd), [this](std::string_view request, int connection_fd) {
      return peer_is_owner(connection_fd) ? answer_owner(request) : std::string();
    });
  }

  std::string answer_owner(std::string_view request) {
    if (request.starts_with("stats")) {
      return report::stats_json(snapshot(request == kStatsWithRegionsRequest));
    }
    if (request == kReloadRequest) want_reload();
    return request.starts_with("reload") ? report::reload_json(last_reload_) : std::string();
  }

  io::Result<void> open_metrics() {
    if (!stated_.server.metrics) return {};
    auto fd = io::listen_tcp(*stated_.server.metrics);
    if (!fd) {
      return io::Error(fd.error().code(), fmt::format("{}; change metrics", fd.error().message()));
    }
    metrics_address_ = io::local_address(fd->get());
    warn_if_absent(metrics_address_);
    metrics_.emplace(std::move(*fd), [this](std::string_view request, int /*connection_fd*/) {
      return answer_scrape(request, [this] { return stats::prometheus_text(snapshot(false)); });
    });
    return {};
  }

  io::Task<> publish() {
    if (publisher_) {
      co_await publisher_->refresh();
    } else if (stated_.server.portmap == conf::AutoOrOff::kAuto) {
      rpc::portmap::PublisherSettings settings;
      settings.listen = addresses_of(stated_.server.listen);
      settings.offers = backend_->offers(listeners_->ports());
      publisher_ = co_await Publisher::start(std::move(settings));
    }
    if (publisher_) {
      for (const std::string& notice : publisher_->notices()) {
        io::log_unlimited(LogLevel::kWarning, notice);
      }
    }
    const bool locks_are_published = publisher_ && publisher_->publishes(nfs::v3::nlm::kProgram);
    co_await backend_->begin(locks_are_published);
  }

  std::string what_is_served() const {
    if (stated_.upstream)
      return "the upstream " + conf::text_of(stated_.upstream->addresses.front());
    if (stated_.exports.size() == 1) return stated_.exports.front().name;
    return fmt::format("{} exports", stated_.exports.size());
  }

  // Scripts wait for this line, so it comes before log_level takes effect.
  void announce() {
    std::vector<std::string> places;
    for (const stats::Listener& listener : listeners_->states()) {
      if (!listener.listening || listener.service != "nfs") continue;
      places.push_back(fmt::format("{} {}", listener.transport, listener.address.text()));
    }
    const std::string status = fmt::format("serving {} on {}", what_is_served(),
                                           places.empty() ? "no address yet" : conf::join(places));
    io::log(LogLevel::kInfo, "ready: {}", status);
    io::set_log_level(stated_.server.log_level);
    notify_service_manager("READY=1\nSTATUS=" + io::printable(status));
  }

  io::Task<> serve_until_stopped() {
    while (!stopping_) {
      if (std::exchange(reload_wanted_, false)) {
        co_await reload();
      } else {
        co_await signalled_.wait();
      }
    }
  }

  io::Task<> reload() {
    const auto now =
        std::chrono::duration_cast<std::chrono::microseconds>(io::Clock::now().time_since_epoch());
    notify_service_manager(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()));
    report::ReloadOutcome outcome;
    auto read_and_apply = [&] { return apply(outcome); };
    auto applied = co_await io::offload(read_and_apply);
    if (applied) {
      stated_ = std::move(*applied);
      workers_->close_unadmitted();
      tick_pool();
      co_await publish();
      ++reloads_;
      io::set_log_level(stated_.server.log_level);
      io::log(LogLevel::kInfo, "reloaded: serving {}", what_is_served());
    } else {
      ++failed_reloads_;
      outcome.errors.push_back(
          fmt::format("the reload changed nothing: {}", applied.error().message()));
    }
    for (const std::string& error : outcome.errors) io::log_unlimited(LogLevel::kError, error);
    for (const std::string& text : outcome.warnings) io::log_unlimited(LogLevel::kWarning, text);
    outcome.finished = !reload_wanted_;
    last_reload_ = std::move(outcome);
    notify_service_manager("READY=1");
  }

  // On a blocking thread. Gives the configuration that is then in force.
  io::Result<conf::Config> apply(report::ReloadOutcome& outcome) {
    const conf::Machine machine = survey_machine();
    const conf::Loaded loaded = conf::load(source_);
    outcome.errors = loaded.errors.empty() ? loaded.obstacles : loaded.errors;
    if (!outcome.errors.empty()) return conf::invalid("correct the conf file, and reload again");
    if (loaded.config.upstream.has_value() != stated_.upstream.has_value()) {
      return conf::invalid("changing between exports and [upstream] needs a restart");
    }
    conf::Config merged = conf::merge_reloadable(stated_, loaded.config);
    const conf::Config config = conf::resolve_auto(merged, machine);
    if (auto applied = apply_to_parts(config); !applied) return applied.error();
    warn_of_lock_limit(config, machine);
    outcome.warnings = loaded.warnings;
    if (const auto keys = conf::keys_needing_restart(stated_, loaded.config); !keys.empty()) {
      outcome.warnings.push_back("a restart is needed to apply " + conf::join(keys));
    }
    return merged;
  }

  io::Result<void> apply_to_parts(const conf::Config& config) const {
    if (config.pool.max_size < conf::smallest_max_size(config)) {
      return conf::invalid(fmt::format("until a restart, max_size must be at least {}",
                                       rdmapool::format_size(conf::smallest_max_size(config))));
    }
    const rdmapool::PoolSettings before = pool_->settings();
    io::Result<void> applied = pool_->reconfigure(config.pool);
    if (applied) applied = backend_->reload(config);
    if (!applied) std::ignore = pool_->reconfigure(before);
    memory_->update_budget();
    return applied;
  }

  // Workers drive the pool's timer only after work, and new limits must take hold without any.
  void tick_pool() {
    if (!pool_->tick()) return;
    pool_timer_.start(std::max(stated_.pool.trim_delay / 4, kShortestPoolTick));
  }

  stats::Snapshot snapshot(bool with_regions) const {
    stats::Snapshot snapshot;
    if (with_regions) snapshot.regions = pool_->regions();
    snapshot.uptime_seconds = std::chrono::duration<double>(io::Clock::now() - started_).count();
    snapshot.pool_settings = pool_->settings();
    snapshot.pool = pool_->stats();
    snapshot.memory = memory_->stats();
    snapshot.endpoints = workers_->endpoints();
    snapshot.listeners = listeners_->states();
    if (metrics_) snapshot.listeners.push_back(tcp_state("metrics", metrics_address_));
    if (publisher_) snapshot.portmap = name_of(publisher_->mode());
    snapshot.reloads = reloads_;
    snapshot.failed_reloads = failed_reloads_;
    backend_->add_stats(snapshot);
    return snapshot;
  }

  io::Task<io::Result<void>> stop() {
    notify_service_manager("STOPPING=1");
    want_stop();
    pool_timer_.stop();
    // Clients that find the port closed wait and try again, while they give up if it is not
    // registered. So the registration goes last.
    if (listeners_) listeners_->stop();
    if (workers_) co_await workers_->shut_down(stated_.server.drain_timeout);
    if (publisher_) co_await publisher_->stop();
    if (metrics_) co_await metrics_->stop();
    if (control_) co_await control_->stop();
    listeners_.reset();
    workers_.reset();
    backend_.reset();
    memory_.reset();
    if (!pool_) co_return io::Result<void>();
    co_return rdmapool::Pool::destroy(pool_);
  }

  // The time runs from the signal, since a reload may be stuck on a disk too.
  void want_stop() {
    if (std::exchange(stopping_, true)) return;
    give_up_.start(stated_.server.drain_timeout + kTeardownAllowance);
    signalled_.notify();
  }

  void want_reload() {
    reload_wanted_ = true;
    last_reload_.finished = false;
    signalled_.notify();
  }

  conf::Source source_;
  conf::Config stated_;  // With `auto` as it was written.
  io::Loop& loop_ = io::Loop::current();
  const io::Clock::time_point started_ = io::Clock::now();
  uint64_t reloads_ = 0;
  uint64_t failed_reloads_ = 0;
  report::ReloadOutcome last_reload_;

  bool stopping_ = false;
  bool reload_wanted_ = false;
  io::Wakeup signalled_;
  io::Timer give_up_{[] {
    io::log_unlimited(LogLevel::kError, "a disk or a device has not answered; exiting without it");
    std::_Exit(EXIT_FAILURE);
  }};
  io::SignalWatcher terminate_{SIGTERM, [this] { want_stop(); }};
  io::SignalWatcher interrupt_{SIGINT, [this] { want_stop(); }};
  io::SignalWatcher hang_up_{SIGHUP, [this] { want_reload(); }};

  std::optional<StateDir> state_dir_;
  std::unique_ptr<rdmapool::Pool> pool_;
  std::unique_ptr<rpc::Memory> memory_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Workers> workers_;
  std::unique_ptr<Listeners> listeners_;
  std::unique_ptr<Publisher> publisher_;
  std::optional<Answerer> control_;
  std::optional<Answerer> metrics_;
  io::Address metrics_address_;
  io::Timer pool_timer_{[this] { tick_pool(); }};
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
  Server server(source, config);
  auto outcome = (*loop)->block_on(server.run());
  if (outcome) io::log(LogLevel::kInfo, "stopped, with an empty pool");
  return outcome;
}

}  // namespace server::run
