#include "rpc/wire/header.h"

namespace rpc {
namespace {

constexpr uint32_t kRpcVersion = 2;
constexpr size_t kMaxMachineBytes = 255;

constexpr uint32_t kAccepted = 0;
constexpr uint32_t kDenied = 1;
constexpr uint32_t kDeniedForRpcVersion = 0;
constexpr uint32_t kDeniedForAuth = 1;

// auth_stat. The first also stands for those that are not listed.
constexpr std::pair<Status, uint32_t> kAuthErrors[] = {{Status::kBadCredentials, 1},
                                                       {Status::kRejectedCredentials, 2},
                                                       {Status::kAuthTooWeak, 5},
                                                       {Status::kGssCredentialProblem, 13},
                                                       {Status::kGssContextProblem, 14}};

uint32_t auth_error_of(Status status) {
  for (const auto& [known, number] : kAuthErrors) {
    if (known == status) return number;
  }
  return kAuthErrors[0].second;
}

Status status_of_auth_error(uint32_t error) {
  for (const auto& [status, number] : kAuthErrors) {
    if (number == error) return status;
  }
  return kAuthErrors[0].first;
}

// Status starts with the values of accept_stat.
constexpr auto kLastAcceptStatus = static_cast<uint32_t>(Status::kSystemError);
static_assert(kLastAcceptStatus == 5);

bool decode_auth_sys(Bytes body, AuthSys& sys) {
  XdrReader in(body);
  sys.stamp = in.u32();
  sys.machine = in.string(kMaxMachineBytes);
  sys.uid = in.u32();
  sys.gid = in.u32();
  sys.group_count = in.u32_up_to(AuthSys::kMaxGroups);
  for (uint32_t i = 0; i < sys.group_count; ++i) sys.group_slots[i] = in.u32();
  return in.ok();
}

void encode_auth_sys(XdrWriter& out, const AuthSys& sys) {
  out.u32(static_cast<uint32_t>(AuthFlavor::kSys));
  const size_t length_position = out.size();
  out.u32(0);
  out.u32(sys.stamp);
  out.string(sys.machine.substr(0, kMaxMachineBytes));
  out.u32(sys.uid);
  out.u32(sys.gid);
  out.u32(sys.group_count);
  for (const uint32_t group : sys.groups()) out.u32(group);
  out.overwrite_u32(length_position, static_cast<uint32_t>(out.size() - length_position - 4));
}

void encode_auth_none(XdrWriter& out) {
  out.u32(static_cast<uint32_t>(AuthFlavor::kNone));
  out.u32(0);
}

void encode_range(XdrWriter& out, VersionRange range) {
  out.u32(range.lowest);
  out.u32(range.highest);
}

}  // namespace

std::optional<Direction> direction_of(Bytes message) {
  XdrReader in(message);
  in.u32();
  const auto direction = static_cast<Direction>(in.u32_up_to(1));
  return in.ok() ? std::optional(direction) : std::nullopt;
}

Status decode_call(Bytes message, CallHeader& header) {
  XdrReader in(message);
  header.xid = in.u32();
  in.u32();
  if (in.u32() != kRpcVersion) return Status::kRpcMismatch;
  header.procedure = {in.u32(), in.u32(), in.u32()};
  if (!in.ok()) return Status::kGarbageArguments;

  header.flavor = static_cast<AuthFlavor>(in.u32());
  header.credential = in.opaque(kMaxAuthBytes);
  header.signed_bytes = message.first(in.position());
  header.verifier = {static_cast<AuthFlavor>(in.u32()), in.opaque(kMaxAuthBytes)};
  header.size = in.position();
  if (!in.ok()) return Status::kBadCredentials;
  if (header.flavor == AuthFlavor::kSys && !decode_auth_sys(header.credential, header.sys)) {
    return Status::kBadCredentials;
  }
  return Status::kSuccess;
}

void encode_call(XdrWriter& out, uint32_t xid, const Procedure& procedure,
                 const AuthSys* credentials) {
  out.u32(xid);
  out.u32(static_cast<uint32_t>(Direction::kCall));
  out.u32(kRpcVersion);
  out.u32(procedure.program);
  out.u32(procedure.version);
  out.u32(procedure.number);
  if (credentials != nullptr) {
    encode_auth_sys(out, *credentials);
  } else {
    encode_auth_none(out);
  }
  encode_auth_none(out);
}

void encode_reply(XdrWriter& out, uint32_t xid, Status status, VersionRange supported,
                  const Verifier& verifier) {
  out.u32(xid);
  out.u32(static_cast<uint32_t>(Direction::kReply));
  if (static_cast<uint32_t>(status) <= kLastAcceptStatus) {
    out.u32(kAccepted);
    out.u32(static_cast<uint32_t>(verifier.flavor));
    out.u32(static_cast<uint32_t>(verifier.body.size()));
    if (!verifier.body.empty()) out.fixed(verifier.body);
    out.u32(static_cast<uint32_t>(status));
    if (status == Status::kVersionMismatch) encode_range(out, supported);
    return;
  }
  out.u32(kDenied);
  if (status == Status::kRpcMismatch) {
    out.u32(kDeniedForRpcVersion);
    encode_range(out, {kRpcVersion, kRpcVersion});
  } else {
    out.u32(kDeniedForAuth);
    out.u32(auth_error_of(status));
  }
}

std::optional<Status> decode_reply(XdrReader& in) {
  in.u32();
  if (in.u32() != static_cast<uint32_t>(Direction::kReply)) return std::nullopt;
  Status status = Status::kRpcMismatch;
  if (in.u32_up_to(kDenied) == kAccepted) {
    in.u32();
    in.opaque(kMaxAuthBytes);
    status = static_cast<Status>(in.u32_up_to(kLastAcceptStatus));
  } else if (in.u32_up_to(kDeniedForAuth) == kDeniedForAuth) {
    status = status_of_auth_error(in.u32());
  }
  return in.ok() ? std::optional(status) : std::nullopt;
}

const char* describe(Status status) {
  switch (status) {
    case Status::kSuccess:
      return "success";
    case Status::kProgramUnavailable:
      return "the program is not served";
    case Status::kVersionMismatch:
      return "the program's version is not served";
    case Status::kProcedureUnavailable:
      return "the procedure is not served";
    case Status::kGarbageArguments:
      return "the arguments could not be decoded";
    case Status::kSystemError:
      return "a system error";
    case Status::kRpcMismatch:
      return "the RPC version is not served";
    case Status::kBadCredentials:
    case Status::kRejectedCredentials:
      return "the credentials were refused";
    case Status::kAuthTooWeak:
      return "the credentials are too weak";
    case Status::kGssCredentialProblem:
      return "the security context is unknown";
    case Status::kGssContextProblem:
      return "the security context has expired";
    case Status::kNoReply:
    case Status::kDisconnect:
      break;
  }
  return "no reply";
}

}  // namespace rpc
