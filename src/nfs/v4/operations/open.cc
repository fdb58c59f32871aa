// OPEN (RFC 8881, 18.16).

#include "nfs/v4/operations/handlers.h"
#include "nfs/v4/operations/navigation.h"
#include "nfs/v4/operations/open_arguments.h"
#include "nfs/v4/operations/recovery.h"
#include "nfs/v4/operations/setting.h"

namespace nfs::v4 {
namespace {

// Without the first, Linux fails every fcntl lock. OPEN4_RESULT_PRESERVE_UNLINKED is left out,
// since it promises that a removed file outlasts a restart.
constexpr uint32_t kLocksArePosix = 0x4;
constexpr uint32_t kNotifiesOfFreeLocks = 0x20;

constexpr auto kPatienceAfterCreating = std::chrono::seconds(45);
constexpr auto kPauseAfterCreating = std::chrono::milliseconds(20);

enum class DelegationType : uint32_t { kNone = 0, kRead = 1, kNoneWithReason = 3 };
enum class WhyNoDelegation : uint32_t { kNotWanted = 0, kResources = 2, kCancelled = 7 };

// One OPEN, step by step.
class Opening {
 public:
  Opening(Compound& compound, const OpenArguments& arguments)
      : compound_(compound), arguments_(arguments), file_(compound.current) {}

  // Makes the file the current one, and creates it if need be.
  Handled find_file();
  Handled open_file();
  Handled truncate_if_asked();
  // Enters the open among the client's holdings.
  Status hold(Allowance::Charge charge);
  io::Task<> offer_delegation();
  void encode_results() const;

 private:
  Handled create_file();
  Handled enter(const fs::Handle& file);
  Handled try_to_open();
  Handled check_rights();
  Result<OpenFileRef> earlier_open();
  void encode_delegation() const;

  Compound& compound_;
  const OpenArguments& arguments_;
  Location& file_;
  const Route route_{compound_.caller.peer, compound_.caller.local};
  fs::FileRef directory_;  // Null unless the file was found by its name.
  fs::Change directory_change_;
  bool is_callers_own_ = false;  // This call made the file, or the one that it repeats did.
  Bitmap attributes_set_;
  OpenFileRef open_;
  std::optional<Stateid> delegation_;
};

Handled Opening::find_file() {
  if (!arguments_.has_name()) co_return Status::kOk;
  // Most unchecked creates find a file, and then need no right to change the directory.
  if (!arguments_.create || arguments_.create == fs::CreateMode::kUnchecked || !file_.file) {
    const auto found = co_await find_child(compound_, arguments_.name, directory_change_.before);
    directory_change_.after = directory_change_.before;
    directory_change_.atomic = directory_change_.before.has_value();
    if (found) {
      const Status status = co_await enter(*found);
      co_return status;
    }
    if (!arguments_.create || found.error() != Status::kNotFound) co_return found.error();
    if (!file_.file) co_return Status::kReadOnly;
  }
  const Status status = co_await create_file();
  co_return status;
}

Handled Opening::create_file() {
  const NewAttributes& wanted = arguments_.attributes;
  fs::NewFile file{.attributes = wanted.values,
                   .mode = *arguments_.create,
                   .verifier = arguments_.verifier,
                   .umask = wanted.umask,
                   .will_be_written = includes(arguments_.share.access, fs::DataAccess::kWrite)};
  // If another has made the file meanwhile, it is truncated only once it has been opened.
  if (file.attributes.size_bytes == 0U) file.attributes.size_bytes.reset();
  directory_change_ = {};
  const auto created =
      co_await compound_.files.create(file_.file, arguments_.name, file, directory_change_);
  if (!created) co_return status_of(created.error());
  const Status status = co_await enter(created->entry.handle);
  const bool is_exclusive = file.mode == fs::CreateMode::kExclusive;
  is_callers_own_ = created->is_new || is_exclusive;
  if (status != Status::kOk || !is_callers_own_) co_return status;

  attributes_set_ = co_await set_first_acl(compound_, wanted, fs::FileType::kRegular);
  if (is_exclusive) {  // They hold the verifier, and the client is to set them.
    attributes_set_.add(Attribute::kAccessed);
    attributes_set_.add(Attribute::kModified);
  }
  co_return Status::kOk;
}

Handled Opening::enter(const fs::Handle& file) {
  directory_ = std::move(file_.file);
  return compound_.move_to(file_, file);
}

// Null unless this owner has opened the file in just this way, which its own denial must not stop.
Result<OpenFileRef> Opening::earlier_open() {
  const Client::Locked state = compound_.client->lock();
  if (arguments_.is_delegated()) {
    const auto delegation =
        state->holdings.check(arguments_.delegation, file_.handle, Holding::Kind::kDelegation);
    if (!delegation) return delegation.error();
    // The client allowed this open earlier, and a change of mode may be why it now tells of it.
    const Holding::Part& part = (*delegation)->parts.front();
    if ((*delegation)->opener == compound_.principal && part.share == arguments_.share) {
      return part.file;
    }
  }
  const Holding* const open =
      state->holdings.find(Holding::Kind::kOpen, file_.handle, arguments_.owner);
  if (open == nullptr || open->opener != compound_.principal || open->has_several_openers) {
    return OpenFileRef();
  }
  for (const Holding::Part& part : open->parts) {
    if (part.share == arguments_.share) return part.file;
  }
  return OpenFileRef();
}

// A client that was told to repeat its create would find its own file in the way.
Handled Opening::open_file() {
  const auto deadline = compound_.now + kPatienceAfterCreating;
  Status status = co_await try_to_open();
  while (status == Status::kDelay && is_callers_own_ && io::Clock::now() < deadline &&
         !compound_.call.connection().is_closed()) {
    co_await io::sleep_for(kPauseAfterCreating);
    status = co_await try_to_open();
  }
  co_return status;
}

Handled Opening::try_to_open() {
  if (!file_.file) co_return Status::kIsDirectory;
  auto earlier = earlier_open();
  if (!earlier) co_return earlier.error();
  open_ = std::move(*earlier);

  const Share& share = arguments_.share;
  if (!open_) {
    auto opened =
        co_await compound_.files.open(file_.file, share.access, share.deny, fs::OpenFor::kClient);
    if (!opened && opened.error() == fs::Failure::kShareDenied) {
      const bool may_clear = includes(share.deny, fs::DataAccess::kRead) &&
                             compound_.shared.delegations.recall_from_all(file_.handle);
      co_return may_clear ? Status::kDelay : Status::kShareDenied;
    }
    if (!opened) co_return status_of(opened.error());
    open_ = std::make_shared<const fs::OpenFile>(std::move(*opened));
  }
  const bool was_open =
      arguments_.is_delegated() || arguments_.claim == OpenArguments::Claim::kReclaim;
  if (is_callers_own_ || was_open) co_return Status::kOk;
  const Status status = co_await check_rights();
  co_return status;
}

// The file system lets an owner do anything, for NFSv3's sake. A new open goes by the mode.
Handled Opening::check_rights() {
  constexpr fs::Rights kRightsToRead = fs::kMayRead | fs::kMayExecute;
  const bool reads = includes(arguments_.share.access, fs::DataAccess::kRead);
  const bool writes = includes(arguments_.share.access, fs::DataAccess::kWrite);
  const fs::Rights asked = (reads ? kRightsToRead : 0) | (writes ? fs::kMayModify : 0);
  const auto granted = co_await compound_.files.access(file_.file, asked);
  if (!granted) co_return status_of(granted.error());
  // Only an earlier open keeps it. STALE has the client look for what has the name now.
  if (granted->attributes.links == 0) co_return Status::kStale;
  const bool is_refused = (reads && (granted->rights & kRightsToRead) == 0) ||
                          (writes && (granted->rights & fs::kMayModify) == 0);
  co_return is_refused ? Status::kAccessDenied : Status::kOk;
}

Handled Opening::truncate_if_asked() {
  if (is_callers_own_ || arguments_.attributes.values.size_bytes != 0U) co_return Status::kOk;
  if (!includes(arguments_.share.access, fs::DataAccess::kWrite)) co_return Status::kInvalid;
  const fs::NewAttributes empty{
      .size_bytes = 0, .modified = {fs::NewTime::How::kNow}, .writer = open_.get()};
  const std::optional<fs::Time> no_guard;
  fs::Change change;
  const auto set = co_await compound_.files.set_attributes(file_.file, empty, no_guard, change);
  attributes_set_.add(Attribute::kSize);
  co_return status_of(set);
}

Status Opening::hold(Allowance::Charge charge) {
  const Client::Locked state = compound_.client->lock();
  if (state->standing == ClientState::Standing::kGone) return Status::kBadSession;
  Holding* open = state->holdings.find(Holding::Kind::kOpen, file_.handle, arguments_.owner);
  if (open == nullptr) {
    open = &state->holdings.add(Holding::Kind::kOpen, file_.handle, arguments_.owner,
                                std::move(charge));
    open->opener = compound_.principal;
  }
  open->route = route_;
  // Neither of two users may come by the other's rights.
  if (open->opener != compound_.principal) open->has_several_openers = true;
  const bool is_known = std::any_of(open->parts.begin(), open->parts.end(), [&](const auto& part) {
    return part.share == arguments_.share;
  });
  if (!is_known) open->parts.push_back({arguments_.share, open_});
  file_.stateid = open->advance();
  return Status::kOk;
}

io::Task<> Opening::offer_delegation() {
  const bool only_reads = arguments_.share == Share{fs::DataAccess::kRead};
  if (!only_reads || arguments_.wish >= OpenArguments::Wish::kNoDelegation ||
      arguments_.is_delegated() || arguments_.claim == OpenArguments::Claim::kReclaim) {
    co_return;
  }
  delegation_ =
      co_await compound_.shared.delegations.grant(compound_.client, compound_.principal, route_,
                                                  compound_.files, file_.file, file_.handle, open_);
  if (!delegation_ || !directory_) co_return;

  // The client will trust the name too, and a rename just before the lease would not break it.
  std::optional<fs::Attributes> unused;
  const auto entry = co_await compound_.files.look_up(directory_, arguments_.name, unused);
  if (entry && entry->handle == file_.handle) co_return;
  Dropped dropped;
  compound_.client->lock()->holdings.remove(std::exchange(delegation_, {})->serial, dropped);
}

void Opening::encode_results() const {
  rpc::XdrWriter& out = compound_.out;
  file_.stateid.encode(out);
  encode_change(out, directory_change_);
  out.u32(kLocksArePosix | kNotifiesOfFreeLocks);
  attributes_set_.encode(out);
  encode_delegation();
}

void Opening::encode_delegation() const {
  using Wish = OpenArguments::Wish;
  rpc::XdrWriter& out = compound_.out;
  if (delegation_) {
    out.u32(static_cast<uint32_t>(DelegationType::kRead));
    delegation_->encode(out);
    out.boolean(false);  // It is not being recalled.
    // An entry that allows nobody anything, so that the client asks ACCESS for each user.
    for (int word = 0; word < 4; ++word) out.u32(0);
    return;
  }
  if (arguments_.wish == Wish::kNone) return out.u32(static_cast<uint32_t>(DelegationType::kNone));

  WhyNoDelegation why = WhyNoDelegation::kResources;
  if (arguments_.wish == Wish::kNoDelegation) why = WhyNoDelegation::kNotWanted;
  if (arguments_.wish == Wish::kCancel) why = WhyNoDelegation::kCancelled;
  out.u32(static_cast<uint32_t>(DelegationType::kNoneWithReason));
  out.u32(static_cast<uint32_t>(why));
  if (why == WhyNoDelegation::kResources) out.boolean(false);  // It will not be offered later.
}

}  // namespace

Handled handle_open(Compound& compound) {
  const auto arguments = decode_open(compound);
  if (!arguments) co_return arguments.error();
  if (compound.current.is_barred) co_return Status::kWrongSecurity;
  const auto admission = admit_state(compound, arguments->claim == OpenArguments::Claim::kReclaim);
  if (!admission) co_return admission.error();
  auto charge = compound.shared.clients.charge(
      compound.client->who.address,
      {.bytes = Holding::kBytes + 2 * arguments->owner.size(), .opens = 1});
  if (!charge) co_return Status::kNoSpace;
  co_await compound.shared.leases.record(*compound.client);

  Opening opening(compound, *arguments);
  Status status = co_await opening.find_file();
  if (status != Status::kOk) co_return status;
  status = co_await opening.open_file();
  // It was removed just after it was found. A client takes STALE to be about the directory.
  if (status == Status::kStale && arguments->has_name()) status = Status::kDelay;
  if (status == Status::kOk) status = co_await opening.truncate_if_asked();
  if (status == Status::kOk) status = opening.hold(std::move(*charge));
  if (status != Status::kOk) co_return status;
  co_await opening.offer_delegation();
  opening.encode_results();
  co_return Status::kOk;
}

}  // namespace nfs::v4
