// READDIR.

#include "nfs/numbers.h"
#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

// The end of the list, and whether that is the end of the directory.
constexpr size_t kListingTrailerBytes = 2 * kWordBytes;
constexpr Bitmap kKnownFromNameAlone{Attribute::kListingError, Attribute::kFileId,
                                     Attribute::kMountedOnFileId};

// Appends entries for as long as the reply stays within `max_size`.
class EntryWriter final : public fs::DirectorySink {
 public:
  EntryWriter(rpc::XdrWriter& out, size_t max_size, const Bitmap& wanted, const Dialect& dialect)
      : out_(out), max_size_(max_size), wanted_(wanted), dialect_(dialect) {}

  bool add(const fs::DirectoryEntry& entry) override {
    if (entry.name == "." || entry.name == "..") return true;
    const size_t start = out_.size();
    out_.boolean(true);
    out_.u64(static_cast<uint64_t>(entry.next));
    out_.string(entry.name);
    // A client that gets no handle looks the name up, and learns then what is wrong with it.
    if (const fs::Entry* const details = entry.details) {
      encode_attributes(out_, wanted_, dialect_, details->handle, {details->attributes});
    } else {
      encode_attributes(out_, wanted_ & kKnownFromNameAlone, dialect_, {},
                        {{.file_id = entry.file_id}});
    }
    if (!fits()) {
      out_.truncate(start);
      return false;
    }
    has_entries_ = true;
    return true;
  }

  Status finish(bool at_end) {
    if (!fits() || !(has_entries_ || at_end)) return Status::kTooSmall;
    out_.boolean(false);
    out_.boolean(at_end);
    return Status::kOk;
  }

 private:
  bool fits() const { return out_.size() + kListingTrailerBytes <= max_size_; }

  rpc::XdrWriter& out_;
  const size_t max_size_;
  const Bitmap wanted_;
  const Dialect dialect_;
  bool has_entries_ = false;
};

// A look-up of some names may lead to another export, so they must not be given this one's handles.
class WithoutExportedNames final : public fs::DirectorySink {
 public:
  WithoutExportedNames(std::shared_ptr<const PseudoRoot> tree, EntryWriter& writer)
      : tree_(std::move(tree)), writer_(writer) {}

  bool add(const fs::DirectoryEntry& entry) override {
    if (tree_->nested_under_name(entry.name).empty()) return writer_.add(entry);
    return writer_.add({entry.name, entry.file_id, entry.next});
  }

 private:
  const std::shared_ptr<const PseudoRoot> tree_;
  EntryWriter& writer_;
};

// It asks no export's disk, since one that does not answer would hide them all.
Status list_pseudo_directory(Compound& compound, uint64_t cookie, EntryWriter& writer) {
  const PseudoRoot& tree = *compound.worker.pseudo_root();
  const PseudoRoot::Node* const directory = tree.find(compound.current.handle);
  if (directory == nullptr) return Status::kStale;
  for (auto at = directory->children.upper_bound(cookie); at != directory->children.end(); ++at) {
    const PseudoRoot::Node& child = *at->second;
    if (!child.leads_somewhere_now(compound.caller)) continue;
    const fs::Entry details{child.handle(), tree.describe(child).attributes};
    const bool may_be_real = child.exported || child.is_below_export;
    if (!writer.add(
            {child.name, child.id, fs::Cookie{child.id}, may_be_real ? nullptr : &details})) {
      return writer.finish(false);
    }
  }
  return writer.finish(true);
}

}  // namespace

Handled handle_list(Compound& compound) {
  rpc::XdrReader& in = compound.in;
  const uint64_t cookie = in.u64();
  in.u64();  // The verifier. Cookies stay good for ever.
  in.u32();  // A hint of how much is wanted in names alone.
  const size_t max_bytes = std::min<size_t>(in.u32(), compound.room_bytes());
  const Bitmap wanted = Bitmap::decode(in);
  if (!in.ok()) co_return Status::kBadXdr;
  if (wanted.has_any_of(kWriteOnlyAttributes)) co_return Status::kInvalid;
  if (cookie == 1 || cookie == 2) co_return Status::kBadCookie;

  rpc::XdrWriter& out = compound.out;
  EntryWriter writer(out, out.size() + max_bytes, wanted, compound.dialect());
  out.u64(0);
  if (!compound.current.file) co_return list_pseudo_directory(compound, cookie, writer);

  const fs::Details details =
      wanted.is_within(kKnownFromNameAlone) ? fs::Details::kNamesOnly : fs::Details::kWithEntries;
  const fs::Cookie start{cookie};
  WithoutExportedNames sink(compound.worker.pseudo_root(), writer);
  const auto listed = co_await compound.files.list(compound.current.file, start, details, sink);
  if (listed) co_return writer.finish(listed->end_of_directory);
  const bool is_symlink = listed.error() == fs::Failure::kSymlinkNotDirectory;
  co_return is_symlink ? Status::kNotDirectory : status_of(listed.error());
}

}  // namespace nfs::v4
