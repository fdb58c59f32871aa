#include "nfs/v4/wire/owners.h"

#include <algorithm>
#include <charconv>

#include "nfs/v4/wire/identifiers.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kMaxAces = 2048;
// In the order of Ace::Who.
constexpr std::array<std::string_view, 3> kSpecialOwners{"OWNER@", "GROUP@", "EVERYONE@"};

OwnerKind kind_of(const Ace& ace) {
  return (ace.flags & Ace::kIdentifierGroup) != 0 ? OwnerKind::kGroup : OwnerKind::kUser;
}

Result<uint32_t> id_of(std::string_view name, OwnerKind kind, OwnerNames* names) {
  if (names != nullptr && name.find('@') != name.npos) return names->id_of(kind, name);
  uint32_t id = 0;
  const auto parsed = std::from_chars(name.data(), name.data() + name.size(), id);
  // To the kernel, -1 means "leave it as it is".
  if (parsed.ec != std::errc() || parsed.ptr != name.data() + name.size() || id == UINT32_MAX)
    return Status::kBadOwner;
  return id;
}

}  // namespace

void encode_owner(rpc::XdrWriter& out, OwnerKind kind, uint32_t id, OwnerNames* names) {
  if (names != nullptr) return names->encode(out, kind, id);
  std::array<char, 10> digits;
  out.string({digits.data(), std::to_chars(digits.begin(), digits.end(), id).ptr});
}

Result<uint32_t> decode_owner(rpc::XdrReader& in, OwnerKind kind, OwnerNames* names) {
  return id_of(in.string(kMaxOwnerBytes), kind, names);
}

void encode_aces(rpc::XdrWriter& out, std::span<const Ace> aces, OwnerNames* names) {
  out.u32(static_cast<uint32_t>(aces.size()));
  for (const Ace& ace : aces) {
    out.u32(ace.type);
    out.u32(ace.flags);
    out.u32(ace.mask);
    if (ace.who == Ace::Who::kNamed) {
      encode_owner(out, kind_of(ace), ace.id, names);
    } else {
      out.string(kSpecialOwners.at(static_cast<size_t>(ace.who)));
    }
  }
}

Result<std::vector<Ace>> decode_aces(rpc::XdrReader& in, OwnerNames* names) {
  const uint32_t count = in.u32();
  if (count > kMaxAces) return Status::kTooLarge;
  std::vector<Ace> aces;
  while (aces.size() < count && in.ok()) {
    Ace& ace = aces.emplace_back(Ace{in.u32(), in.u32(), in.u32()});
    const std::string_view name = in.string(kMaxOwnerBytes);
    ace.who = static_cast<Ace::Who>(std::find(kSpecialOwners.begin(), kSpecialOwners.end(), name) -
                                    kSpecialOwners.begin());
    if (ace.who != Ace::Who::kNamed) continue;
    const auto id = id_of(name, kind_of(ace), names);
    if (!id) return id.error();
    ace.id = *id;
  }
  return aces;
}

}  // namespace nfs::v4
