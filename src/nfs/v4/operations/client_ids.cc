// The beginning and the end of a client, and of its recovery.

#include <fmt/format.h>

#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kUpdatesConfirmedClient = 0x40000000;
constexpr uint32_t kExchangeFlagsOfClients = 0x00070103 | kUpdatesConfirmedClient;
constexpr uint32_t kServesWithoutLayouts = 0x00010000;
constexpr uint32_t kClientIsConfirmed = 0x80000000;

enum class StateProtection : uint32_t { kNone, kMachineCredentials, kSecret };

void skip_implementation_id(rpc::XdrReader& in) {
  if (in.u32_up_to(1) == 0) return;
  in.opaque(kMaxOwnerBytes);  // Its domain,
  in.opaque(kMaxOwnerBytes);  // name,
  in.fixed(12);               // and date.
}

// BIND_CONN_TO_SESSION, EXCHANGE_ID, CREATE_SESSION, DESTROY_SESSION and DESTROY_CLIENTID are kept
// for the client's principal, which may do nothing for its users.
void encode_protected_operations(rpc::XdrWriter& out) {
  uint32_t second_word = 0;
  for (const uint32_t operation : {41, 42, 43, 44, 57}) second_word |= 1U << (operation - 32);
  for (const uint32_t word : {2U, 0U, second_word, 0U}) out.u32(word);
}

}  // namespace

Status handle_exchange_id(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  Introduction introduction{.principal = compound.principal, .address = compound.caller.peer};
  introduction.verifier = in.u64();
  introduction.owner = in.string(kMaxOwnerBytes);
  const uint32_t flags = in.u32();
  const StateProtection protection{in.u32_up_to(static_cast<uint32_t>(StateProtection::kSecret))};
  introduction.protects_state = protection == StateProtection::kMachineCredentials;
  if (introduction.protects_state) {
    Bitmap::decode(in);  // The operations that it would keep for its principal,
    Bitmap::decode(in);  // and those that it would let that principal do for its users.
  }
  if (protection != StateProtection::kSecret) skip_implementation_id(in);
  if (!in.ok()) return Status::kBadXdr;
  if (protection == StateProtection::kSecret) return Status::kEncryptionUnsupported;
  introduction.is_signed = compound.call.security >= rpc::Security::kKrb5i;
  if (introduction.protects_state && !introduction.is_signed) return Status::kInvalid;
  if ((flags & ~kExchangeFlagsOfClients) != 0) return Status::kInvalid;

  ClientTable& clients = compound.shared.clients;
  const auto client = (flags & kUpdatesConfirmedClient) != 0
                          ? clients.find_to_update(introduction)
                          : clients.introduce(std::move(introduction));
  if (!client) return client.error();

  rpc::XdrWriter& out = compound.out;
  out.u64(static_cast<uint64_t>((*client)->id));
  {
    const Client::Locked state = (*client)->lock();
    out.u32(state->create_sequence + 1);
    out.u32(kServesWithoutLayouts | (state->last_created ? kClientIsConfirmed : 0));
  }
  // A client keeps the protection that it was made with.
  const StateProtection given = (*client)->who.protects_state ? protection : StateProtection::kNone;
  out.u32(static_cast<uint32_t>(given));
  if (given == StateProtection::kMachineCredentials) encode_protected_operations(out);
  // The same owner and scope at every address let a client trunk them, and reclaim.
  const std::string owner =
      fmt::format("nfs-rdma-proxy {:016x}", compound.shared.settings.identity);
  out.u64(0);
  out.string(owner);
  out.string(owner);
  out.u32(0);  // No implementation id.
  return Status::kOk;
}

Status handle_destroy_client(Compound& compound) {
  const ClientId id{compound.in.u64()};
  if (!compound.in.ok()) return Status::kBadXdr;
  ClientTable& clients = compound.shared.clients;
  const ClientRef client = clients.find(id);
  if (!client) return Status::kStaleClientId;
  if (!client->is_managed_by(compound.call)) return Status::kWrongCredentials;
  const bool removed = clients.remove_if(client, [](const ClientState& state) {
    return state.sessions.empty() && state.holdings.empty();
  });
  return removed ? Status::kOk : Status::kClientIdBusy;
}

Status handle_reclaim_complete(Compound& compound) {
  const bool is_for_one_file_system = compound.in.boolean();
  if (!compound.in.ok()) return Status::kBadXdr;
  // That is for a file system which has migrated here, and none does.
  if (is_for_one_file_system)
    return compound.current.is_set() ? Status::kOk : Status::kNoFileHandle;

  Client& client = *compound.client;
  if (!client.is_managed_by(compound.call)) return Status::kWrongCredentials;
  if (std::exchange(client.lock()->has_finished_reclaiming, true)) return Status::kCompleteAlready;
  compound.shared.record.forget_earlier(client.recorded_name);
  compound.shared.grace.forget(client.recorded_name);
  return Status::kOk;
}

}  // namespace nfs::v4
