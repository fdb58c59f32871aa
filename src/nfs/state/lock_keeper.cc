#include "nfs/state/lock_keeper.h"

namespace nfs::state {
namespace {

constexpr auto kLocalRetryInterval = std::chrono::milliseconds(100);

}  // namespace

LockKeeper::LockKeeper(const LockLimits& limits, std::function<void()> on_change)
    : table_(limits),
      turns_(table_,
             [this, tell = std::move(on_change)] {
               set_timers();
               tell();
             }),
      retry_timer_([this] { retry_all(); }),
      deadline_timer_([this] { drop_overdue(); }) {}

io::Task<LockAnswer> LockKeeper::lock(LockRequest request, io::Fd fd, LockTable::OnOffer on_offer) {
  FileTurns::Turn turn(turns_, request.file, request.owner.client, fd.get());
  // The call may have been held up for longer than the client's lease.
  if (expired_.add_file(request.owner.client, request.file)) {
    apply_expiry(request.file, request.owner.client);
  }
  LockTable::OnOffer post_offer;
  if (on_offer) {
    post_offer = [this, tell = std::move(on_offer)](WaitId id) {
      loop_.post([tell, id] { tell(id); });
    };
  }
  co_await clear_expired(turn, request);
  LockAnswer answer;
  const Work work = [&] {
    answer.outcome = table_.lock(request, std::move(fd), std::move(post_offer), &answer.conflict);
  };
  co_await turn.run(work);
  co_return answer;
}

io::Task<LockAnswer> LockKeeper::test(LockRequest request, io::Fd fd) {
  FileTurns::Turn turn(turns_, request.file, {}, fd.get());
  co_await clear_expired(turn, request);
  LockAnswer answer;
  const Work work = [&] { answer.conflict = table_.test(request, std::move(fd)); };
  co_await turn.run(work);
  if (answer.conflict) answer.outcome = LockTable::Outcome::kConflict;
  co_return answer;
}

io::Task<LockTable::Outcome> LockKeeper::unlock(LockRequest request) {
  // Other calls are held back where they open the file. This one would keep its client's slot.
  if (turns_.is_stuck(request.file)) co_return LockTable::Outcome::kTryLater;
  FileTurns::Turn turn(turns_, request.file);
  auto outcome = LockTable::Outcome::kFailed;
  const Work work = [&] { outcome = table_.unlock(request); };
  co_await turn.run(work);
  co_return outcome;
}

io::Task<bool> LockKeeper::cancel(LockRequest request) {
  FileTurns::Turn turn(turns_, request.file);
  bool cancelled = false;
  const Work work = [&] { cancelled = table_.cancel(request); };
  co_await turn.run(work);
  co_return cancelled;
}

io::Task<bool> LockKeeper::holds_any(fs::Handle file, LockOwner owner) {
  FileTurns::Turn turn(turns_, file);
  co_await turn.wait();
  co_return table_.holds_any(file, owner);
}

io::Task<> LockKeeper::close(fs::Handle file, io::Fd fd) {
  if (!fd) co_return;
  FileTurns::Turn turn(turns_, file, {}, fd.get());
  const Work work = [&] { fd = io::Fd(); };
  co_await turn.run(work);
}

void LockKeeper::confirm(WaitId id) { change_wait(id, &LockTable::confirm); }

void LockKeeper::decline(WaitId id) { change_wait(id, &LockTable::decline); }

void LockKeeper::release_owner(const fs::Handle& file, const LockOwner& owner) {
  run_in_turn(file, [this, file, owner] { table_.release_owner(file, owner); });
}

void LockKeeper::release_client(const std::string& client, std::optional<uint32_t> current_boot) {
  expired_.remove(client);
  for (const fs::Handle& file : turns_.files_of(client)) {
    run_in_turn(file, [this, file, client, current_boot] {
      table_.release_client(file, client, current_boot);
    });
  }
}

void LockKeeper::mark_expired(const std::string& client, std::function<bool()> try_revoke) {
  expired_.add(client, std::move(try_revoke));
  const std::set<fs::Handle> files = turns_.files_of(client);
  for (const fs::Handle& file : files) expired_.add_file(client, file);
  for (const fs::Handle& file : files) apply_expiry(file, client);
}

io::Task<> LockKeeper::stop() {
  stopped_ = true;
  set_timers();
  co_await turns_.until_idle();
}

io::Detached LockKeeper::run_in_turn(fs::Handle file, Work work) {
  if (stopped_) co_return;
  FileTurns::Turn turn(turns_, file);
  co_await turn.run(work);
}

void LockKeeper::change_wait(WaitId id, void (LockTable::*change)(WaitId)) {
  const std::optional<fs::Handle> file = table_.file_of(id);
  if (file) run_in_turn(*file, [this, id, change] { (table_.*change)(id); });
}

// Every expired client in the way goes, even if a live one is too: the request may wait for that
// one, and nothing would look again.
io::Task<> LockKeeper::clear_expired(FileTurns::Turn& turn, const LockRequest& request) {
  co_await turn.wait();
  if (!expired_.has_file(request.file) || !table_.is_blocked(request)) co_return;
  std::vector<std::string> leaving;
  for (const auto& [client, is_revoked] : expired_.on_file(request.file)) {
    if (client == request.owner.client || !table_.is_blocked_by(client, request)) continue;
    if (is_revoked || revoke(client)) leaving.push_back(client);
  }
  if (leaving.empty()) co_return;
  const Work work = [&] {
    for (const std::string& client : leaving) table_.release_client(request.file, client);
  };
  co_await turn.run(work);
}

io::Detached LockKeeper::apply_expiry(fs::Handle file, std::string client) {
  FileTurns::Turn turn(turns_, file);
  const Work work = [&] { table_.drop_waits(file, client); };
  co_await turn.run(work);
  if (table_.has_wait_behind(file, client)) revoke(client);
}

bool LockKeeper::revoke(const std::string& client) {
  const std::set<fs::Handle> files = expired_.try_revoke(client);
  for (const fs::Handle& file : files) release_revoked(file, client);
  return !files.empty();
}

io::Detached LockKeeper::release_revoked(fs::Handle file, std::string client) {
  FileTurns::Turn turn(turns_, file);
  const Work work = [&] { table_.release_client(file, client); };
  co_await turn.run(work);
  expired_.note_released(client, file);
}

// One at a time for each file, or they would pile up behind a stuck file system.
io::Detached LockKeeper::retry(fs::Handle file) {
  if (!retrying_.insert(file).second) co_return;
  FileTurns::Turn turn(turns_, file);
  const Work work = [&] { table_.retry(file); };
  co_await turn.run(work);
  retrying_.erase(file);
}

void LockKeeper::retry_all() {
  for (const fs::Handle& file : table_.held_locally()) retry(file);
  set_timers();
}

void LockKeeper::drop_overdue() {
  for (const WaitId id : table_.take_overdue()) change_wait(id, &LockTable::drop_if_overdue);
  set_timers();
}

void LockKeeper::set_timers() {
  if (stopped_ || !table_.needs_retry()) {
    retry_timer_.stop();
  } else if (!retry_timer_.running()) {
    retry_timer_.start(kLocalRetryInterval);
  }
  const auto deadline = table_.next_deadline();
  if (stopped_ || !deadline) {
    deadline_timer_.stop();
  } else {
    deadline_timer_.start(std::max(*deadline - io::Clock::now(), io::Duration::zero()));
  }
}

}  // namespace nfs::state
