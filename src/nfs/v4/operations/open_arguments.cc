#include "nfs/v4/operations/open_arguments.h"

#include "nfs/v4/operations/navigation.h"
#include "nfs/v4/operations/setting.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kAccessBits = 0x3;
constexpr uint32_t kWishBits = 0xff00;
constexpr uint32_t kWishSignalBits = 0x30000;

enum class CreateHow : uint32_t { kUnchecked, kGuarded, kExclusive, kExclusiveWithAttributes };

Status decode_create(Compound& compound, OpenArguments& arguments) {
  rpc::XdrReader& in = compound.in;
  const CreateHow how{in.u32_up_to(static_cast<uint32_t>(CreateHow::kExclusiveWithAttributes))};
  const bool is_exclusive = how >= CreateHow::kExclusive;
  arguments.create = is_exclusive ? fs::CreateMode::kExclusive : static_cast<fs::CreateMode>(how);
  if (is_exclusive) arguments.verifier = in.u64();
  if (how == CreateHow::kExclusive) return Status::kOk;

  auto attributes = decode_new_attributes(in, compound.dialect());
  if (!attributes) return attributes.error();
  if (is_exclusive && !attributes->given.is_within(kExclusiveCreateAttributes)) {
    return Status::kInvalid;
  }
  arguments.attributes = std::move(*attributes);
  return check_acl(arguments.attributes, fs::FileType::kRegular);
}

Status decode_claim(Compound& compound, OpenArguments& arguments) {
  using Claim = OpenArguments::Claim;
  rpc::XdrReader& in = compound.in;
  arguments.claim = Claim{in.u32_up_to(static_cast<uint32_t>(Claim::kEarlierDelegationByHandle))};
  if (arguments.claim == Claim::kEarlierDelegationByName ||
      arguments.claim == Claim::kEarlierDelegationByHandle) {
    return Status::kNotSupported;
  }
  if (arguments.claim == Claim::kReclaim) in.u32();  // A delegation, which is not given back.
  if (arguments.is_delegated()) arguments.delegation = compound.decode_stateid(compound.current);
  if (arguments.has_name()) arguments.name = decode_name(in);
  if (!in.ok()) return Status::kBadXdr;
  if (arguments.create && arguments.claim != Claim::kByName) return Status::kInvalid;
  return arguments.has_name() ? check_name(arguments.name) : Status::kOk;
}

}  // namespace

std::optional<Share> share_of(uint32_t access, uint32_t deny) {
  if ((access & kAccessBits) == 0 || (access & ~(kAccessBits | kWishBits | kWishSignalBits)) != 0 ||
      deny > kAccessBits) {
    return std::nullopt;
  }
  return Share{static_cast<fs::DataAccess>(access & kAccessBits),
               static_cast<fs::DataAccess>(deny)};
}

bool opens_by_name(rpc::XdrReader in) {
  constexpr size_t kBytesBeforeOwner = 20;
  in.fixed(kBytesBeforeOwner);
  in.opaque(kMaxOwnerBytes);
  const bool creates = in.boolean();
  return creates || OpenArguments{.claim = OpenArguments::Claim{in.u32()}}.has_name();
}

Result<OpenArguments> decode_open(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  in.u32();  // The owner's sequence number, and below its client id: sessions replace both.
  const uint32_t access = in.u32();
  const std::optional<Share> share = share_of(access, in.u32());
  in.u64();
  OpenArguments arguments{.wish = OpenArguments::Wish{(access & kWishBits) >> 8},
                          .owner = in.string(kMaxOwnerBytes)};

  Status status = in.boolean() ? decode_create(compound, arguments) : Status::kOk;
  if (status == Status::kOk) status = decode_claim(compound, arguments);
  if (status != Status::kOk) return status;
  if (!share || arguments.wish > OpenArguments::Wish::kCancel) return Status::kInvalid;
  arguments.share = *share;
  return arguments;
}

}  // namespace nfs::v4
