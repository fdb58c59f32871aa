#include "nfs/v3/handlers.h"
#include "nfs/v3/results.h"

namespace nfs::v3 {
namespace {

// The end of the list, and whether that is the end of the directory.
constexpr size_t kListingTrailerBytes = 2 * kWordBytes;

// Appends entries for as long as the reply stays within `max_size`.
class ListingWriter final : public fs::DirectorySink {
 public:
  ListingWriter(rpc::XdrWriter& out, size_t max_size, bool with_details)
      : out_(out), max_size_(max_size), with_details_(with_details) {}

  bool add(const fs::DirectoryEntry& entry) override {
    const size_t start = out_.size();
    out_.boolean(true);
    out_.u64(entry.file_id);
    out_.string(entry.name);
    out_.u64(static_cast<uint64_t>(entry.next));
    if (with_details_) add_details(entry.details);
    if (!fits()) {
      out_.truncate(start);
      return false;
    }
    has_entries_ = true;
    return true;
  }

  bool fits() const { return out_.size() + kListingTrailerBytes <= max_size_; }
  bool has_entries() const { return has_entries_; }

 private:
  void add_details(const fs::Entry* details) {
    encode_post_op(out_, details != nullptr ? &details->attributes : nullptr);
    out_.boolean(details != nullptr);
    if (details != nullptr) out_.opaque(details->handle.bytes());
  }

  rpc::XdrWriter& out_;
  const size_t max_size_;
  const bool with_details_;
  bool has_entries_ = false;
};

Status status_of_listing(const fs::Result<fs::Listed>& listed, const ListingWriter& writer) {
  if (!listed) return status_of(listed.error());
  const bool progressed = writer.has_entries() || listed->end_of_directory;
  return progressed && writer.fits() ? Status::kOk : Status::kTooSmall;
}

}  // namespace

Handled handle_list(const CallContext& context, const ListArguments& arguments) {
  const auto directory = co_await context.resolve(arguments.directory);
  if (!directory) co_return refuse(context.out, directory.error(), FailureBody::kPostOp);
  rpc::XdrWriter& out = context.out;
  const size_t start = out.size();
  encode_status(out, Status::kOk);
  const size_t max_size = out.size() + std::min<size_t>({arguments.max_reply_bytes,
                                                         kMaxListingBytes, context.room_bytes()});

  // The directory's attributes come first, but are known last.
  out.boolean(true);
  const size_t attributes_position = out.size();
  out.extend(kAttributes3Bytes);
  out.u64(0);  // The cookie verifier.

  ListingWriter writer(out, max_size, arguments.with_details);
  const auto details = arguments.with_details ? fs::Details::kWithEntries : fs::Details::kNamesOnly;
  const auto listed = co_await context.files.list(*directory, arguments.start, details, writer);

  const Status status = status_of_listing(listed, writer);
  if (status == Status::kOk) {
    overwrite_attributes(out, attributes_position, listed->attributes);
    out.boolean(false);
    out.boolean(listed->end_of_directory);
  } else {
    out.truncate(start);
    encode_status(out, status);
    encode_post_op(out, listed ? &listed->attributes : nullptr);
  }
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v3
