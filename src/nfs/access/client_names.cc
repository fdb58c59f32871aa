#include "nfs/access/client_names.h"

#include <system_error>

#include "io/background_thread.h"
#include "io/log.h"

namespace nfs::access {

std::shared_ptr<ClientNames> ClientNames::successor(HostGroups groups) {
  auto next = std::make_shared<ClientNames>(std::move(groups), service_, times_);
  const std::lock_guard lock(mutex_);
  for (const auto& [host, client] : clients_) {
    if (client.answer) next->clients_[host].answer = client.answer;
  }
  return next;
}

ClientNames::Answer ClientNames::find(const io::Address& peer) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  const Client* client = refresh(peer, now, kMaxQueued);
  return client != nullptr && now < client->usable_until ? client->answer : nullptr;
}

ClientNames::Answer ClientNames::last_known(const io::Address& peer) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  const Client* client = refresh(peer, now, kMaxQueuedInPassing);
  return client != nullptr ? client->answer : nullptr;
}

io::Task<> ClientNames::wait_for(io::Address peer) {
  io::Waiter<> waiter(mutex_);
  const io::Duration patience = join(peer, waiter);
  if (patience > io::Duration::zero()) co_await waiter.wait(patience);
}

// Gives how long to wait.
io::Duration ClientNames::join(const io::Address& peer, io::Waiter<>& waiter) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  Client* client = refresh(peer, now, kMaxQueued);
  if (client == nullptr || now < client->usable_until || !client->asked) return {};
  client->waiters.push(waiter);
  return *client->asked + times_.patience - now;
}

// Under the lock. Null if the peer is new and the queue is full.
ClientNames::Client* ClientNames::refresh(const io::Address& peer, io::Clock::time_point now,
                                          size_t max_queued) {
  const auto found = clients_.find(peer.host());
  Client* client = found != clients_.end() ? &found->second : nullptr;
  const bool is_due = client == nullptr || (!client->asked && now >= client->fresh_until);
  if (is_due && queue_.size() < max_queued) {
    if (client == nullptr) {
      make_room();
      client = &clients_[peer.host()];
    }
    client->asked = now;
    queue_.push_back(peer);
    if (threads_ < kMaxThreads) add_thread();
  } else if (threads_ == 0 && !queue_.empty()) {
    add_thread();
  }
  return client;
}

// Hosts that are in no group go first, so that strangers cannot push clients out.
void ClientNames::make_room() {
  if (clients_.size() < kMaxClients) return;
  std::erase_if(clients_, [](const auto& entry) {
    return !entry.second.asked && entry.second.answer->groups.empty();
  });
  for (auto at = clients_.begin(); at != clients_.end() && clients_.size() > kMaxClients / 8 * 7;) {
    at = at->second.asked ? std::next(at) : clients_.erase(at);
  }
}

void ClientNames::add_thread() {
  try {
    io::start_background_thread("names", [self = shared_from_this()] { self->work(); }).detach();
    ++threads_;
  } catch (const std::system_error& error) {
    io::log(io::LogLevel::kWarning, "cannot start a thread to look up clients: {}", error.what());
  }
}

void ClientNames::work() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    const io::Address peer = queue_.front();
    queue_.pop_front();
    Client& client = clients_.at(peer.host());  // It stays for as long as it is asked about.
    const Answer earlier = client.answer;
    lock.unlock();
    auto answer = std::make_shared<const NamedClient>(
        look_up_client(*service_, peer, groups_, earlier.get()));
    if (!answer->is_certain) {
      io::log(
          io::LogLevel::kWarning, "no name server answers for the client {}, so it {}",
          peer.host_text(),
          answer->names.empty() ? "is in no pattern or netgroup" : "keeps the name that it had");
    }
    const auto now = io::Clock::now();
    lock.lock();
    client.fresh_until = now + (answer->is_certain ? times_.fresh : times_.fresh_after_failure);
    client.usable_until = now + times_.usable;
    client.answer = std::move(answer);
    client.asked.reset();
    client.waiters.answer_all();
  }
  --threads_;
}

}  // namespace nfs::access
