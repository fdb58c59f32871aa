// Making and ending sessions, and tying connections to them.

#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kSessionFlags = 0x7;
constexpr uint32_t kUsesConnectionForCallbacks = 0x2;
constexpr uint32_t kMaxOperations = 64;
constexpr uint32_t kMaxCallbackFlavors = 16;
constexpr size_t kMaxMachineNameBytes = 255;
// An RPC header and a lone SEQUENCE, or CB_SEQUENCE.
constexpr uint32_t kLeastRequestBytes = 88;
constexpr uint32_t kLeastReplyBytes = 80;

// channel_dir_from_client4 and channel_dir_from_server4.
enum class Channels : uint32_t { kFore = 1, kBack = 2, kBoth = 3, kBackOrBoth = 7 };

ChannelLimits decode_channel(rpc::XdrReader& in) {
  in.u32();  // Header padding.
  const ChannelLimits limits{in.u32(), in.u32(), in.u32(), in.u32(), in.u32()};
  if (in.u32_up_to(1) == 1) in.u32();  // The transport settles its own RDMA Read depth.
  return limits;
}

void encode_channel(rpc::XdrWriter& out, const ChannelLimits& limits) {
  for (const uint32_t word : {0U, limits.request_bytes, limits.reply_bytes,
                              limits.cached_reply_bytes, limits.operations, limits.slots, 0U}) {
    out.u32(word);
  }
}

bool is_too_small(const ChannelLimits& limits) {
  return limits.request_bytes < kLeastRequestBytes || limits.reply_bytes < kLeastReplyBytes;
}

ChannelLimits lowered(const ChannelLimits& asked) {
  constexpr auto kMaxBytes = static_cast<uint32_t>(rpc::kMaxMessageBytes);
  return {std::min(asked.request_bytes, kMaxBytes), std::min(asked.reply_bytes, kMaxBytes),
          std::min({asked.cached_reply_bytes, asked.reply_bytes, Session::kMaxCachedReplyBytes}),
          std::min(asked.operations, kMaxOperations), std::min(asked.slots, Session::kMaxSlots)};
}

// Takes the first flavour that the server can use.
CallbackTerms decode_callback_terms(rpc::XdrReader& in) {
  const uint32_t program = in.u32();
  CallbackTerms chosen{program};
  for (uint32_t left = in.u32_up_to(kMaxCallbackFlavors); left > 0; --left) {
    CallbackTerms offered{program, true};
    const rpc::AuthFlavor flavor{in.u32()};
    if (flavor == rpc::AuthFlavor::kSys) {
      rpc::AuthSys& sys = offered.credentials.emplace(rpc::AuthSys{in.u32()});
      offered.machine = in.string(kMaxMachineNameBytes);
      sys.uid = in.u32();
      sys.gid = in.u32();
      sys.group_count = in.u32_up_to(rpc::AuthSys::kMaxGroups);
      for (uint32_t i = 0; i < sys.group_count; ++i) sys.group_slots[i] = in.u32();
    } else if (flavor == rpc::AuthFlavor::kGss) {
      in.u32();
      in.opaque(kMaxOwnerBytes);
      in.opaque(kMaxOwnerBytes);
      continue;
    } else if (flavor != rpc::AuthFlavor::kNone) {
      in.fail();
    }
    if (!chosen.is_usable) chosen = std::move(offered);
  }
  return chosen;
}

Status bind_connection(Compound& compound, const SessionId& id, bool for_callbacks) {
  const ClientRef client = compound.shared.clients.find(id.client);
  if (!client) return Status::kBadSession;
  if (!client->is_managed_by(compound.call)) return Status::kWrongCredentials;
  const Client::Locked state = client->lock();
  const std::shared_ptr<Session> session = state->session(id);
  if (!session) return Status::kBadSession;
  rpc::Connection& connection = compound.call.connection();
  session->bind(connection.id());
  if (for_callbacks) compound.worker.bind_backchannel(client, session, connection);
  return Status::kOk;
}

}  // namespace

Status handle_create_session(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const ClientId client_id{in.u64()};
  const uint32_t sequence = in.u32();
  const uint32_t flags = in.u32();
  const ChannelLimits fore = decode_channel(in);
  const ChannelLimits back = decode_channel(in);
  CallbackTerms callback = decode_callback_terms(in);
  if (!in.ok()) return Status::kBadXdr;
  if ((flags & ~kSessionFlags) != 0 || fore.slots == 0) return Status::kInvalid;
  if (is_too_small(fore) || is_too_small(back) || fore.operations == 0) return Status::kTooSmall;

  ClientTable& clients = compound.shared.clients;
  const ClientRef client = clients.find(client_id);
  if (!client) return Status::kStaleClientId;
  if (!client->is_managed_by(compound.call)) return Status::kClientIdInUse;
  const bool has_backchannel =
      (flags & kUsesConnectionForCallbacks) != 0 && back.slots > 0 && back.operations >= 2;
  const SessionTerms wanted{{}, compound.minor_version, lowered(fore), back, has_backchannel};
  const auto terms =
      clients.create_session(client, sequence, compound.principal, wanted, std::move(callback));
  if (!terms) return terms.error();
  // A repeat may name a session that has since been destroyed.
  std::ignore = bind_connection(compound, terms->id, terms->has_backchannel);

  rpc::XdrWriter& out = compound.out;
  terms->id.encode(out);
  out.u32(sequence);
  out.u32(terms->has_backchannel ? kUsesConnectionForCallbacks : 0);
  encode_channel(out, terms->fore);
  encode_channel(out, terms->back);
  return Status::kOk;
}

Status handle_destroy_session(Compound& compound) {
  const SessionId id = SessionId::decode(compound.in);
  if (!compound.in.ok()) return Status::kBadXdr;
  if (compound.session && compound.session->terms.id == id && !compound.is_last_operation()) {
    return Status::kNotOnlyOperation;
  }
  const ClientRef client = compound.shared.clients.find(id.client);
  if (!client) return Status::kBadSession;
  if (!client->is_managed_by(compound.call)) return Status::kWrongCredentials;
  const Client::Locked state = client->lock();
  const std::shared_ptr<Session> session = state->session(id);
  if (!session) return Status::kBadSession;
  if (!session->is_bound(compound.call.connection().id())) return Status::kConnectionNotBound;
  std::erase(state->sessions, session);
  return Status::kOk;
}

Status handle_bind_connection(Compound& compound) {
  const SessionId id = SessionId::decode(compound.in);
  Channels channels{compound.in.u32()};
  compound.in.boolean();
  if (!compound.in.ok()) return Status::kBadXdr;
  if (channels == Channels::kBackOrBoth) channels = Channels::kBoth;
  if (channels < Channels::kFore || channels > Channels::kBoth) return Status::kInvalid;

  const Status status = bind_connection(compound, id, channels != Channels::kFore);
  id.encode(compound.out);
  compound.out.u32(static_cast<uint32_t>(channels));
  compound.out.boolean(false);  // A connection never changes to RDMA midway.
  return status;
}

Status handle_control_backchannel(Compound& compound) {
  CallbackTerms terms = decode_callback_terms(compound.in);
  if (!compound.in.ok()) return Status::kBadXdr;
  if (!compound.client->is_managed_by(compound.call)) return Status::kWrongCredentials;
  if (!terms.is_usable) return Status::kEncryptionUnsupported;
  const Client::Locked state = compound.client->lock();
  compound.session->callback_terms = std::move(terms);
  return Status::kOk;
}

}  // namespace nfs::v4
