#include "nfs/v4/clients/client_table.h"

#include <sodium.h>

#include "io/log.h"

namespace nfs::v4 {
namespace {

using Standing = ClientState::Standing;

constexpr size_t kClientBytes = 16 << 10;  // Far more than it takes, which keeps clients few.
constexpr size_t kMaxSessionsPerClient = 16;
constexpr uint32_t kSlotsWhenScarce = 8;

uint64_t random_number() {
  uint64_t number = 0;
  randombytes_buf(&number, sizeof number);
  return number;
}

bool always(const ClientState& /*state*/) { return true; }

bool is_expired(const ClientState& state) { return state.standing == Standing::kExpired; }

bool is_unused(const ClientState& state) {
  return is_expired(state) || (state.sessions.empty() && state.holdings.empty());
}

bool speaks_for(const Introduction& introduction, const Client& client) {
  return introduction.principal == client.who.principal &&
         (introduction.is_signed || !client.who.protects_state);
}

// None if it is the next one.
std::optional<Result<SessionTerms>> answer_out_of_turn(const ClientState& state,
                                                       uint32_t sequence) {
  if (state.standing == Standing::kGone) return Status::kStaleClientId;
  if (sequence == state.create_sequence + 1) return std::nullopt;
  if (sequence == state.create_sequence && state.last_created) return *state.last_created;
  return Status::kMisordered;
}

}  // namespace

Result<ClientRef> ClientTable::introduce(Introduction introduction) {
  auto charged = charge(introduction.address, {.bytes = kClientBytes});
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  const auto known = by_owner_.find(introduction.owner);
  const Owner earlier = known == by_owner_.end() ? Owner() : known->second;

  if (const ClientRef& confirmed = earlier.confirmed) {
    if (!speaks_for(introduction, *confirmed)) {
      if (!remove_locked(confirmed, is_unused, dropped)) return Status::kClientIdInUse;
    } else if (confirmed->who.verifier == introduction.verifier) {
      return confirmed;
    }
  }
  if (!charged) return Status::kDelay;
  if (earlier.unconfirmed) remove_locked(earlier.unconfirmed, always, dropped);

  ClientId id{random_number()};
  while (by_id_.contains(id)) id = ClientId{random_number()};
  auto client = std::make_shared<Client>(id, std::move(introduction), std::move(*charged));
  by_id_.emplace(id, client);
  by_owner_[client->who.owner].unconfirmed = client;
  if (std::exchange(is_idle_, false)) on_first_client_();
  return client;
}

Result<ClientRef> ClientTable::find_to_update(const Introduction& introduction) {
  const std::lock_guard lock(mutex_);
  const auto known = by_owner_.find(introduction.owner);
  if (known == by_owner_.end() || !known->second.confirmed) return Status::kNotFound;
  const ClientRef& client = known->second.confirmed;
  if (!speaks_for(introduction, *client)) return Status::kNotPermitted;
  if (client->who.verifier != introduction.verifier) return Status::kNotSame;
  return client;
}

Result<SessionTerms> ClientTable::create_session(const ClientRef& client, uint32_t sequence,
                                                 const Principal& principal, SessionTerms wanted,
                                                 CallbackTerms callback) {
  if (allowance_.is_scarce(client->who.address.host())) {
    wanted.fore.slots = std::min(wanted.fore.slots, kSlotsWhenScarce);
  }
  auto charged = charge(client->who.address, {.bytes = Session::bytes_for(wanted.fore)});
  wanted.id = {client->id, random_number()};

  Dropped dropped;
  const std::lock_guard lock(mutex_);
  {
    const Client::Locked state = client->lock();
    const bool is_first = state->standing == Standing::kUnconfirmed;
    if (is_first && principal != client->who.principal) return Status::kClientIdInUse;
    if (auto answer = answer_out_of_turn(*state, sequence)) return std::move(*answer);
    if (state->sessions.size() == kMaxSessionsPerClient) return Status::kNoSpace;
    if (!charged) return Status::kDelay;

    state->sessions.push_back(
        std::make_shared<Session>(wanted, std::move(callback), std::move(*charged)));
    state->create_sequence = sequence;
    state->last_created = wanted;
    if (!is_first) return wanted;
    state->standing = Standing::kActive;
    state->renewed = io::Clock::now();
  }
  confirm(client, dropped);
  return wanted;
}

// The client's earlier life ends now.
void ClientTable::confirm(const ClientRef& client, Dropped& dropped) {
  if (const ClientRef earlier = by_owner_.at(client->who.owner).confirmed) {
    if (earlier->who.address.host() != client->who.address.host()) {
      io::log(io::LogLevel::kWarning,
              "the NFSv4 client '{}' at {} replaces the one at {}; if these are two machines, give "
              "each its own host name or nfs4_unique_id",
              client->who.owner, client->who.address.host_text(), earlier->who.address.host_text());
    }
    remove_locked(earlier, always, dropped);
  }
  by_owner_.at(client->who.owner) = {.confirmed = client};
}

ClientRef ClientTable::find(ClientId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

std::vector<ClientRef> ClientTable::all() const {
  std::vector<ClientRef> clients;
  const std::lock_guard lock(mutex_);
  clients.reserve(by_id_.size());
  for (const auto& [id, client] : by_id_) clients.push_back(client);
  return clients;
}

size_t ClientTable::size() const {
  const std::lock_guard lock(mutex_);
  return by_id_.size();
}

bool ClientTable::go_idle() {
  const std::lock_guard lock(mutex_);
  is_idle_ = by_id_.empty();
  return is_idle_;
}

bool ClientTable::remove_if(const ClientRef& client, const Condition& condition) {
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  return remove_locked(client, condition, dropped);
}

bool ClientTable::remove_if_expired(const ClientRef& client) {
  if (!remove_if(client, is_expired)) return false;
  ++evictions_;
  io::log(io::LogLevel::kInfo,
          "the NFSv4 client '{}' at {} let its lease run out, and has lost its opens and locks to "
          "another",
          client->who.owner, client->who.address.host_text());
  return true;
}

bool ClientTable::remove_locked(const ClientRef& client, const Condition& condition,
                                Dropped& dropped) {
  const Client::Locked state = client->lock();
  if (state->standing == Standing::kGone || !condition(*state)) return false;
  state->standing = Standing::kGone;
  state->sessions.clear();
  state->record.reset();
  state->holdings.remove_if([](const Holding&) { return true; }, dropped);
  locks_.release_client(client->lock_name);

  Owner& owner = by_owner_.at(client->who.owner);
  (owner.confirmed == client ? owner.confirmed : owner.unconfirmed).reset();
  if (!owner.confirmed && !owner.unconfirmed) by_owner_.erase(client->who.owner);
  expired_.erase(client->id);
  by_id_.erase(client->id);
  return true;
}

void ClientTable::release_locks(const Client& client, const Dropped& dropped) {
  for (const Holding& holding : dropped) {
    if (holding.kind != Holding::Kind::kLock) continue;
    locks_.release_owner(holding.file, client.lock_owner(holding.owner));
  }
}

std::optional<Allowance::Charge> ClientTable::charge(const io::Address& address,
                                                     const Amount& amount) {
  const io::Host host = address.host();
  if (auto charged = allowance_.take(host, amount)) return charged;

  const bool is_past_share = allowance_.is_past_share(host, amount);
  for (ClientRef& expired : expired_clients()) {
    if (is_past_share && expired->who.address.host() != host) continue;
    remove_if_expired(std::exchange(expired, nullptr));
    if (auto charged = allowance_.take(host, amount)) return charged;
  }
  io::log(io::LogLevel::kWarning, "refused NFSv4 state to {}, since {} too much{}",
          address.host_text(), is_past_share ? "it holds" : "all clients together hold",
          amount.opens > 0 ? "; raise LimitNOFILE or ulimit -n to allow more open files" : "");
  return std::nullopt;
}

void ClientTable::note_expired(const ClientRef& client) {
  const std::lock_guard lock(mutex_);
  if (by_id_.contains(client->id)) expired_.emplace(client->id, client);
}

bool ClientTable::remove_expired_openers(uint64_t inode) {
  bool removed = false;
  for (const ClientRef& client : expired_clients()) {
    const bool has_it_open = client->lock()->inodes_at_expiry.contains(inode);
    if (has_it_open && remove_if_expired(client)) removed = true;
  }
  return removed;
}

std::vector<ClientRef> ClientTable::expired_clients() {
  std::vector<ClientRef> clients;
  const std::lock_guard lock(mutex_);
  std::erase_if(expired_, [](const auto& entry) { return !is_expired(*entry.second->lock()); });
  clients.reserve(expired_.size());
  for (const auto& [id, client] : expired_) clients.push_back(client);
  return clients;
}

}  // namespace nfs::v4
