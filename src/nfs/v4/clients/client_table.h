// Every NFSv4 client: how one comes to be known (RFC 8881, 18.35 and 18.36), and how it goes.
#pragma once

#include "nfs/state/client_locks.h"
#include "nfs/v4/clients/client.h"

namespace nfs::v4 {

// Thread-safe. Its mutex is taken before a client's, so call it with none of those held.
class ClientTable {
 public:
  using Condition = std::function<bool(const ClientState&)>;

  // `on_first_client` is called, with the mutex held, when a table that was idle gets a client.
  ClientTable(const Amount& allowed, state::ClientLocks& locks,
              std::function<void()> on_first_client)
      : allowance_(allowed), locks_(locks), on_first_client_(std::move(on_first_client)) {}

  // EXCHANGE_ID, without and with EXCHGID4_FLAG_UPD_CONFIRMED_REC_A.
  Result<ClientRef> introduce(Introduction introduction);
  Result<ClientRef> find_to_update(const Introduction& introduction);

  // CREATE_SESSION. It grants fewer slots than `wanted` has when memory is scarce.
  Result<SessionTerms> create_session(const ClientRef& client, uint32_t sequence,
                                      const Principal& principal, SessionTerms wanted,
                                      CallbackTerms callback);

  // Null if there is none.
  ClientRef find(ClientId id) const;
  std::vector<ClientRef> all() const;
  size_t size() const;
  // If there is no client, notes that and gives true.
  bool go_idle();

  // Releases all that the client holds, if it meets the condition.
  bool remove_if(const ClientRef& client, const Condition& condition);
  bool remove_if_expired(const ClientRef& client);
  // Releases the locks of the lock owners among `dropped`.
  void release_locks(const Client& client, const Dropped& dropped);

  // Expired clients give way if there is no room. It logs a refusal.
  std::optional<Allowance::Charge> charge(const io::Address& address, const Amount& amount);
  Allowance& allowance() { return allowance_; }
  const Allowance& allowance() const { return allowance_; }

  void note_expired(const ClientRef& client);
  // Removes the expired clients that have this inode open. False if there are none.
  bool remove_expired_openers(uint64_t inode);
  uint64_t evictions() const { return evictions_; }

 private:
  struct Owner {
    ClientRef confirmed;
    ClientRef unconfirmed;
  };

  // With the mutex held.
  bool remove_locked(const ClientRef& client, const Condition& condition, Dropped& dropped);
  void confirm(const ClientRef& client, Dropped& dropped);

  std::vector<ClientRef> expired_clients();

  Allowance allowance_;
  state::ClientLocks& locks_;
  const std::function<void()> on_first_client_;
  std::atomic<uint64_t> evictions_ = 0;

  mutable std::mutex mutex_;
  std::unordered_map<ClientId, ClientRef> by_id_;
  std::map<std::string, Owner> by_owner_;
  std::map<ClientId, ClientRef> expired_;  // Some may have renewed since.
  bool is_idle_ = true;
};

}  // namespace nfs::v4
