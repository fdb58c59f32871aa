#include "nfs/local/turns/disk_queue.h"

#include "io/log.h"
#include "nfs/local/turns/disk_scheduler.h"

namespace nfs::local {
namespace {

constexpr size_t kMaxSpareClients = 64;
constexpr size_t kListingsOfAFlood = 16;
constexpr unsigned kSlowTicks = 2;  // The first may come at once.

double in_seconds(io::Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

bool Turn::begin() { return export_.file_system_->enter(*this); }

Turn::~Turn() {
  if (granted_) export_.file_system_->leave(*this);
}

dev_t ExportQueue::device() const { return file_system_->device_; }

ExportActivity ExportQueue::activity() const {
  const std::lock_guard lock(file_system_->mutex_);
  ExportActivity activity{use_.running, waiting_calls_};
  if (stuck_since_) activity.stuck_for = io::Clock::now() - *stuck_since_;
  return activity;
}

ClientQueue& ExportQueue::queue_of(const ClientQueue::Key& key, DiskScheduler& scheduler) {
  auto found = clients_.find(key);
  if (found != clients_.end()) return found->second;
  if (spare_clients_.empty()) {
    found = clients_.try_emplace(key).first;
  } else {
    spare_clients_.back().key() = key;
    found = clients_.insert(clients_.end(), std::move(spare_clients_.back()));
    spare_clients_.pop_back();
  }
  found->second.everywhere = &scheduler.load_of(key.first);
  found->second.is_slow = false;
  return found->second;
}

void ExportQueue::forget_if_idle(const ClientQueue::Key& key, ClientQueue& client) {
  if (client.use.running.calls > 0 || !client.waiting.empty()) return;
  Clients::node_type idle = clients_.extract(key);
  if (spare_clients_.size() < kMaxSpareClients) spare_clients_.push_back(std::move(idle));
}

// True if the turn has been granted or refused. If not, its loop is told later.
bool FileSystemQueue::enter(Turn& turn) {
  ExportQueue& exported = turn.export_;
  const std::lock_guard lock(mutex_);
  ClientQueue& client = exported.queue_of(turn.key_, scheduler_);
  turn.client_ = &client;
  if (use_.overdue.calls > 0 && is_hopeless(turn, shares())) {
    scheduler_.count_refusal();
    exported.forget_if_idle(turn.key_, client);
    return true;
  }
  if (use_.running.calls == 0) {
    grant(turn);
    return true;
  }
  client.waiting.push_back(turn);
  ++client.waiting_calls;
  ++exported.waiting_calls_;
  if (!client.linked()) exported.waiting_clients_.push_back(client);
  if (!exported.linked()) waiting_exports_.push_back(exported);
  grant_waiting(&turn);
  return turn.granted_;
}

void FileSystemQueue::leave(Turn& turn) {
  ExportQueue& exported = turn.export_;
  std::optional<io::Clock::time_point> was_stuck_since;
  {
    const std::lock_guard lock(mutex_);
    ClientQueue& client = *turn.client_;
    const bool was_overdue = turn.age_ticks_ > kPatienceTicks;
    turn.unlink();
    for (DiskUse* use : {&use_, &exported.use_, &client.use}) {
      use->running = use->running - turn.load_;
      if (was_overdue) use->overdue = use->overdue - turn.load_;
    }
    client.everywhere->subtract(turn.load_);
    client.is_slow = turn.age_ticks_ >= kSlowTicks;
    scheduler_.subtract_running(turn.load_);
    if (was_overdue) {
      was_stuck_since = std::exchange(exported.stuck_since_, std::nullopt);
      exported.trusted_until_tick_ = ticks_ + kPatienceTicks;
    }
    exported.forget_if_idle(turn.key_, client);
    grant_waiting();
  }
  if (!was_stuck_since) return;
  io::log(io::LogLevel::kWarning, "export {} answers again, after {:.0f} s", exported.name_,
          in_seconds(io::Clock::now() - *was_stuck_since));
}

DiskShares FileSystemQueue::shares() const {
  return {scheduler_.budget(), scheduler_.running() - use_.running};
}

DiskLoad FileSystemQueue::share_of_client(const Turn& turn, const DiskShares& shares) {
  return shares.of_client(turn.client_->everywhere->get() - turn.client_->use.running);
}

bool FileSystemQueue::client_has_room(const Turn& turn, const DiskShares& shares) const {
  DiskLoad share = share_of_client(turn, shares);
  if (turn.key_.second == TurnFor::kListing && !turn.client_->is_slow) {
    share.calls = std::min(share.calls, scheduler_.listings_per_client());
  }
  return turn.client_->use.running.has_room_in(share, turn.load_.bytes);
}

bool FileSystemQueue::is_hopeless(const Turn& turn, const DiskShares& shares) const {
  const size_t bytes = turn.load_.bytes;
  return !use_.overdue.has_room_in(shares.file_system, bytes) ||
         !turn.export_.use_.overdue.has_room_in(shares.one_export, bytes) ||
         !turn.client_->use.overdue.has_room_in(share_of_client(turn, shares), bytes);
}

// It passes over only those that are at their own share, and so have a call running: a bounded
// number. Small calls do not overtake a large one that waits for a share which they have in common.
Turn* FileSystemQueue::next_in_line() {
  if (waiting_exports_.empty()) return nullptr;
  const DiskShares now = shares();
  for (ExportQueue& exported : waiting_exports_) {
    for (ClientQueue& client : exported.waiting_clients_) {
      Turn& first = client.waiting.front();
      if (!client_has_room(first, now)) continue;
      if (!exported.use_.running.has_room_in(now.one_export, first.load_.bytes)) break;
      return use_.running.has_room_in(now.file_system, first.load_.bytes) ? &first : nullptr;
    }
  }
  return nullptr;
}

void FileSystemQueue::grant(Turn& turn) {
  turn.granted_ = true;
  turn.part_of_flood_ = turn.key_.second == TurnFor::kListing && !turn.client_->is_slow &&
                        turn.client_->waiting_calls >= kListingsOfAFlood;
  running_.push_back(turn);
  for (DiskUse* use : {&use_, &turn.export_.use_, &turn.client_->use}) use->running += turn.load_;
  turn.client_->everywhere->add(turn.load_);
  scheduler_.add_running(turn.load_);
}

void FileSystemQueue::stop_waiting(Turn& turn) {
  turn.unlink();
  if (--turn.client_->waiting_calls == 0) turn.client_->unlink();
  if (--turn.export_.waiting_calls_ == 0) turn.export_.unlink();
}

// `awake` belongs to this very thread, and needs no waking.
void FileSystemQueue::grant_waiting(const Turn* awake) {
  while (Turn* turn = next_in_line()) {
    stop_waiting(*turn);
    if (turn->client_->linked()) turn->export_.waiting_clients_.push_back(*turn->client_);
    if (turn->export_.linked()) waiting_exports_.push_back(turn->export_);
    grant(*turn);
    if (turn != awake) turn->loop_.post(turn->resume_);
  }
}

void FileSystemQueue::refuse_hopeless() {
  const DiskShares now = shares();
  std::vector<Turn*> hopeless;
  for (ExportQueue& exported : waiting_exports_) {
    for (ClientQueue& client : exported.waiting_clients_) {
      for (Turn& turn : client.waiting) {
        if (is_hopeless(turn, now)) hopeless.push_back(&turn);
      }
    }
  }
  for (Turn* turn : hopeless) {
    stop_waiting(*turn);
    turn->export_.forget_if_idle(turn->key_, *turn->client_);
    scheduler_.count_refusal();
    turn->loop_.post(turn->resume_);
  }
}

void FileSystemQueue::tick() {
  std::vector<std::string> newly_stuck;
  const io::Duration patience = kPatienceTicks * DiskScheduler::kTickInterval;
  {
    const std::lock_guard lock(mutex_);
    ++ticks_;
    for (Turn& turn : running_) {
      ExportQueue& exported = turn.export_;
      if (++turn.age_ticks_ == kSlowTicks) turn.client_->is_slow = true;
      if (turn.age_ticks_ <= kPatienceTicks) continue;
      if (turn.age_ticks_ == kPatienceTicks + 1) {
        for (DiskUse* use : {&use_, &exported.use_, &turn.client_->use}) use->overdue += turn.load_;
      }
      if (exported.stuck_since_ || ticks_ <= exported.trusted_until_tick_) continue;
      exported.stuck_since_ = io::Clock::now() - patience;
      newly_stuck.push_back(exported.name_);
    }
    if (use_.overdue.calls > 0) refuse_hopeless();
    grant_waiting();
  }
  for (const std::string& name : newly_stuck) {
    io::log(io::LogLevel::kWarning,
            "export {} is stuck: its file system has not answered a call for {:.0f} s; thaw it, "
            "see to its disk or daemon, or remove the export and reload",
            name, in_seconds(patience));
  }
}

}  // namespace nfs::local
