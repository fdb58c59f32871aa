#include "nfs/state/client_locks.h"

#include "nfs/state/run_on.h"

namespace nfs::state {

io::Task<LockAnswer> ClientLocks::lock(LockRequest request, io::Fd fd,
                                       std::function<void()> on_free) {
  request.polls = true;
  return run_on(loop_, lock_and_count(std::move(request), std::move(fd), std::move(on_free)));
}

io::Task<LockAnswer> ClientLocks::lock_and_count(LockRequest request, io::Fd fd,
                                                 std::function<void()> on_free) {
  LockTable::OnOffer on_offer;
  if (on_free) on_offer = [tell = std::move(on_free)](WaitId) { tell(); };
  io::Counter& grants = grace_.is_active() ? totals_.reclaimed : totals_.granted;
  io::Task<Answer> locking = keeper_.lock(std::move(request), std::move(fd), std::move(on_offer));
  Answer answer = co_await locking;
  if (answer.outcome == LockTable::Outcome::kGranted) grants.add();
  if (answer.outcome == LockTable::Outcome::kConflict) totals_.denied.add();
  if (answer.outcome == LockTable::Outcome::kOverLimit) totals_.refused.add();
  co_return answer;
}

io::Task<LockAnswer> ClientLocks::test(LockRequest request, io::Fd fd) {
  return run_on(loop_, keeper_.test(std::move(request), std::move(fd)));
}

io::Task<LockTable::Outcome> ClientLocks::unlock(LockRequest request) {
  return run_on(loop_, keeper_.unlock(std::move(request)));
}

io::Task<bool> ClientLocks::holds_any(fs::Handle file, LockOwner owner) {
  return run_on(loop_, keeper_.holds_any(file, std::move(owner)));
}

io::Task<> ClientLocks::close(fs::Handle file, io::Fd fd) {
  return run_on(loop_, keeper_.close(file, std::move(fd)));
}

void ClientLocks::release_owner(fs::Handle file, LockOwner owner) {
  loop_.post([this, file, whose = std::move(owner)] { keeper_.release_owner(file, whose); });
}

void ClientLocks::release_client(std::string client) {
  loop_.post([this, name = std::move(client)] { keeper_.release_client(name); });
}

void ClientLocks::mark_expired(std::string client, std::function<bool()> try_revoke) {
  loop_.post([this, name = std::move(client), revoke = std::move(try_revoke)] {
    keeper_.mark_expired(name, revoke);
  });
}

void ClientLocks::mark_renewed(std::string client) {
  loop_.post([this, name = std::move(client)] { keeper_.mark_renewed(name); });
}

}  // namespace nfs::state
