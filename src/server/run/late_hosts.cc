#include "server/run/late_hosts.h"

#include <condition_variable>
#include <mutex>
#include <system_error>

#include "io/background_thread.h"

namespace server::run {
namespace {

constexpr io::Duration kFirstHostRetry = std::chrono::seconds(1);
constexpr io::Duration kSlowestHostRetry = std::chrono::seconds(30);

}  // namespace

class LateHosts::Search {
 public:
  explicit Search(io::Wakeup& on_found) : on_found_(&on_found) {}

  void run(std::set<std::string> names) {
    for (io::Duration pause = kFirstHostRetry; !names.empty() && is_wanted_after(pause);
         pause = std::min(2 * pause, kSlowestHostRetry)) {
      conf::HostAddresses found;
      for (const std::string& name : names) {
        if (!is_wanted_after({})) return;
        const auto addresses = io::Address::resolve(name);
        if (!addresses) continue;
        for (const io::Address& address : *addresses) found[name].insert(address.host());
      }
      for (const auto& host : found) names.erase(host.first);
      if (!found.empty()) report(std::move(found));
    }
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    on_found_ = nullptr;
    abandoned_.notify_one();
  }

  bool has_found() {
    const std::lock_guard lock(mutex_);
    return !found_.empty();
  }

  conf::HostAddresses take_found() {
    const std::lock_guard lock(mutex_);
    return std::exchange(found_, {});
  }

 private:
  bool is_wanted_after(io::Duration pause) {
    std::unique_lock lock(mutex_);
    return !abandoned_.wait_for(lock, pause, [this] { return on_found_ == nullptr; });
  }

  void report(conf::HostAddresses found) {
    const std::lock_guard lock(mutex_);
    found_.merge(found);
    if (on_found_ != nullptr) on_found_->notify();
  }

  std::mutex mutex_;
  std::condition_variable abandoned_;
  io::Wakeup* on_found_;  // Null once it is abandoned.
  conf::HostAddresses found_;
};

void LateHosts::seek(std::set<std::string> names) {
  abandon();
  if (names.empty()) return;
  search_ = std::make_shared<Search>(on_found_);
  try {
    auto body = [search = search_, sought = std::move(names)] { search->run(sought); };
    io::start_background_thread("names", std::move(body)).detach();
  } catch (const std::system_error& error) {
    io::log(io::LogLevel::kWarning, "host names will not be tried again before a reload: {}",
            error.what());
  }
}

bool LateHosts::has_found() const { return search_ && search_->has_found(); }

conf::HostAddresses LateHosts::take_found() {
  return search_ ? search_->take_found() : conf::HostAddresses();
}

void LateHosts::abandon() {
  if (search_) std::exchange(search_, nullptr)->abandon();
}

}  // namespace server::run
