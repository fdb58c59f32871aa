#include "rpc/portmap/registry.h"

#include <algorithm>
#include <ctime>

#include "rpc/portmap/rpcbind.h"

namespace rpc::portmap {
namespace {

constexpr std::string_view kSuperuser = "superuser";

bool is_privileged(const io::Address& peer) { return peer.port() < IPPORT_RESERVED; }

// Version 2's `mapping`, as an entry.
Entry decode_mapping(XdrReader& in, int family) {
  Entry entry;
  entry.program = in.u32();
  entry.version = in.u32();
  const uint32_t protocol = in.u32();
  if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) {
    entry.netid = netid_of(family, protocol == IPPROTO_UDP);
  }
  entry.address = universal_address(wildcard_address(family, static_cast<uint16_t>(in.u32())));
  return entry;
}

}  // namespace

Registry::Registry(std::vector<Entry> own) : entries_(std::move(own)), own_count_(entries_.size()) {
  for (Entry& entry : entries_) entry.owner = kSuperuser;
}

Status Registry::handle(udp::SmallCall& call, XdrWriter& results) {
  const uint32_t version = call.procedure.version;
  const auto operation = static_cast<Operation>(call.procedure.number);
  switch (operation) {
    case Operation::kNull:
      return Status::kSuccess;
    case Operation::kDump:
      dump(version, results);
      return Status::kSuccess;
    case Operation::kCallIt:  // Its failures are silent, since it is broadcast.
      return call.datagram ? Status::kNoReply : Status::kProcedureUnavailable;
    case Operation::kGetTime:
      if (version < kRpcbindVersion) return Status::kProcedureUnavailable;
      results.u32(static_cast<uint32_t>(std::time(nullptr)));
      return Status::kSuccess;
    case Operation::kGetExactVersion:
      if (version < kNewestVersion) return Status::kProcedureUnavailable;
      break;
    case Operation::kSet:
    case Operation::kUnset:
    case Operation::kGet:
      break;
    default:
      return Status::kProcedureUnavailable;
  }

  Entry entry = version == kPortmapVersion ? decode_mapping(call.arguments, call.local.family())
                                           : decode_entry(call.arguments);
  if (!call.arguments.ok()) return Status::kGarbageArguments;
  if (operation == Operation::kSet) {
    results.boolean(set(std::move(entry), call.peer));
  } else if (operation == Operation::kUnset) {
    if (version == kPortmapVersion) entry.netid.clear();
    results.boolean(unset(entry, call.peer));
  } else {
    // RFC 1833, 2.2.1: the transport of the call decides, not the field.
    if (version != kPortmapVersion) entry.netid = netid_of(call.local.family(), call.datagram);
    get(entry, call, results);
  }
  return Status::kSuccess;
}

bool Registry::set(Entry entry, const io::Address& peer) {
  if (!peer.is_loopback() || entry.netid.empty()) return false;
  const auto same = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& other) {
    return other.program == entry.program && other.version == entry.version &&
           other.netid == entry.netid;
  });
  if (same != entries_.end()) {
    // The kernel fails a mount if its lockd cannot register, so it is told that it has.
    const bool own = static_cast<size_t>(same - entries_.begin()) < own_count_;
    return same->address == entry.address || (own && is_privileged(peer));
  }
  if (entries_.size() >= kMaxEntries) return false;
  entry.owner = is_privileged(peer) ? kSuperuser : "unknown";
  entries_.push_back(std::move(entry));
  return true;
}

bool Registry::unset(const Entry& pattern, const io::Address& peer) {
  if (!peer.is_loopback()) return false;
  bool allowed = true;
  const auto goes = [&](const Entry& entry) {
    if (entry.program != pattern.program || entry.version != pattern.version) return false;
    if (!pattern.netid.empty() && entry.netid != pattern.netid) return false;
    if (entry.owner != kSuperuser || is_privileged(peer)) return true;
    allowed = false;
    return false;
  };
  const auto others = entries_.begin() + static_cast<ptrdiff_t>(own_count_);
  entries_.erase(std::remove_if(others, entries_.end(), goes), entries_.end());
  return allowed;
}

void Registry::get(const Entry& wanted, const udp::SmallCall& call, XdrWriter& results) const {
  // Another version's port lets the client learn from the program itself which versions it has.
  const bool any_version = static_cast<Operation>(call.procedure.number) == Operation::kGet;
  uint16_t port = 0;
  for (const Entry& entry : entries_) {
    if (entry.program != wanted.program || entry.netid != wanted.netid) continue;
    const auto address = parse_universal_address(entry.address);
    if (!address || (address->is_loopback() && !call.peer.is_loopback())) continue;
    if (entry.version == wanted.version || (any_version && port == 0)) port = address->port();
  }
  if (call.procedure.version == kPortmapVersion) {
    results.u32(port);
  } else {
    results.string(port == 0 ? "" : universal_address(call.local.with_port(port)));
  }
}

void Registry::dump(uint32_t protocol_version, XdrWriter& results) const {
  for (const Entry& entry : entries_) {
    if (protocol_version != kPortmapVersion) {
      results.boolean(true);
      encode(results, entry);
    } else if (entry.netid == netid_of(AF_INET, is_datagram(entry))) {
      results.boolean(true);
      results.u32(entry.program);
      results.u32(entry.version);
      results.u32(is_datagram(entry) ? IPPROTO_UDP : IPPROTO_TCP);
      results.u32(port_of(entry));
    }
  }
  results.boolean(false);
}

}  // namespace rpc::portmap
