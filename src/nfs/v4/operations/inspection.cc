// Questions about a file's attributes and the caller's rights.

#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

constexpr fs::Rights kRightsOfAnyFile = fs::kMayRead | fs::kMayModify | fs::kMayExtend;
constexpr fs::Rights kXattrRights = fs::kMayReadXattrs | fs::kMayWriteXattrs | fs::kMayListXattrs;
constexpr fs::Rights kRightsInPseudoRoot =
    fs::kMayRead | fs::kMayLookUp | fs::kMayReadXattrs | fs::kMayListXattrs;

Status describe_pseudo_directory(Compound& compound, const Bitmap& wanted, rpc::XdrWriter& out) {
  const PseudoRoot& tree = *compound.worker.pseudo_root();
  const PseudoRoot::Node* const node = tree.find(compound.current.handle);
  if (node == nullptr) return Status::kStale;
  encode_attributes(out, wanted, compound.dialect(), compound.current.handle, tree.describe(*node));
  return Status::kOk;
}

Handled describe_current(Compound& compound, Bitmap wanted, rpc::XdrWriter& out) {
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (wanted.has_any_of(kWriteOnlyAttributes)) co_return Status::kInvalid;
  if (!compound.current.file) co_return describe_pseudo_directory(compound, wanted, out);
  const auto info = co_await compound.files.get_attributes(compound.current.file, mask_for(wanted));
  if (info) encode_attributes(out, wanted, compound.dialect(), compound.current.handle, *info);
  co_return status_of(info);
}

Handled verify(Compound& compound, Status if_same, Status if_different) {
  const Bitmap named = Bitmap::decode(compound.in);
  const rpc::Bytes claimed = compound.in.opaque(rpc::kMaxMessageBytes);
  if (!named.is_within(compound.dialect().supported())) co_return Status::kAttributeNotSupported;
  if (named.has(Attribute::kListingError)) co_return Status::kInvalid;

  rpc::XdrWriter own;
  const Status status = co_await describe_current(compound, named, own);
  if (status != Status::kOk) co_return status;
  rpc::XdrReader in(own.xdr());
  Bitmap::decode(in);
  const bool is_same = rpc::as_text(claimed) == in.string(rpc::kMaxMessageBytes);
  co_return is_same ? if_same : if_different;
}

}  // namespace

Handled handle_access(Compound& compound) {
  fs::Rights asked = compound.in.u32();
  if (!compound.in.ok()) co_return Status::kBadXdr;
  if (compound.minor_version < 2) asked &= ~kXattrRights;

  fs::Granted granted{kRightsInPseudoRoot, {.type = fs::FileType::kDirectory}};
  if (compound.current.file) {
    const auto answer = co_await compound.files.access(compound.current.file, asked);
    if (!answer) co_return status_of(answer.error());
    granted = *answer;
  }
  const bool is_directory = granted.attributes.type == fs::FileType::kDirectory;
  asked &= kRightsOfAnyFile | kXattrRights |
           (is_directory ? fs::kMayLookUp | fs::kMayDelete : fs::kMayExecute);
  compound.out.u32(asked);
  compound.out.u32(asked & granted.rights);
  co_return Status::kOk;
}

Handled handle_get_attributes(Compound& compound) {
  return describe_current(compound, Bitmap::decode(compound.in), compound.out);
}

Handled handle_verify_same(Compound& compound) {
  return verify(compound, Status::kOk, Status::kNotSame);
}

Handled handle_verify_different(Compound& compound) {
  return verify(compound, Status::kSame, Status::kOk);
}

}  // namespace nfs::v4
