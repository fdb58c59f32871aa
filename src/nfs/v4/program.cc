#include "nfs/v4/program.h"

#include "nfs/numbers.h"
#include "nfs/v4/mount_notes.h"
#include "nfs/v4/operations/handlers.h"
#include "rpc/dispatch/endpoint.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kNullProcedure = 0;
constexpr uint32_t kCompoundProcedure = 1;
constexpr size_t kMaxTagBytes = 256;

// Of a stranger. It stays one until it connects again.
bool may_be_admitted_later(const Compound& compound) {
  const access::Caller& caller = compound.caller;
  return compound.worker.pseudo_root()->awaits_name_server(caller.peer) ||
         compound.call.connection().endpoint().admits(caller.peer, caller.local);
}

Status check_position(const Compound& compound, const Operation& operation) {
  if (compound.index > 0) {
    if (operation.place == Place::kFirst) return Status::kSequencePosition;
    if (!compound.slot) return Status::kRetryUncached;
    return operation.place == Place::kAlone ? Status::kNotOnlyOperation : Status::kOk;
  }
  if (compound.call.connection().is_stranger()) {
    // It has a session from before the server started, so it is likely to be a client.
    if (operation.place == Place::kFirst && may_be_admitted_later(compound)) return Status::kDelay;
    note_refused_mount(compound, "/", Status::kAccessDenied, "it is in the clients of no export");
    return Status::kAccessDenied;
  }
  if (operation.place == Place::kInSession) return Status::kNotInSession;
  const bool may_have_more = operation.place == Place::kFirst;
  return may_have_more || compound.is_last_operation() ? Status::kOk : Status::kNotOnlyOperation;
}

Status check_handles(const Compound& compound, const Operation& operation) {
  if (operation.handles == Handles::kNone) return Status::kOk;
  const bool needs_saved = operation.handles == Handles::kBoth;
  if (!compound.current.is_set() || (needs_saved && !compound.saved.is_set())) {
    return Status::kNoFileHandle;
  }
  if (!compound.current.file) return operation.in_pseudo_root;
  // The current handle's export takes this flavor, so the two are not the same export.
  if (needs_saved && compound.saved.is_barred) return Status::kCrossDevice;
  return needs_saved && !compound.saved.file ? operation.in_pseudo_root : Status::kOk;
}

// What must hold before an operation runs. One that changes anything does not run unless its
// results are sure to fit.
Status check_operation(const Compound& compound, const Operation& operation) {
  if (operation.number == kIllegalOperation) return Status::kIllegalOperation;
  if (const Status status = check_position(compound, operation); status != Status::kOk)
    return status;
  if (operation.at_once == nullptr && operation.waiting == nullptr) return Status::kNotSupported;
  if (const Status status = check_handles(compound, operation); status != Status::kOk)
    return status;
  return compound.check_room(operation.result_bytes);
}

// A file that has lost its last name is not stale to a client that has it open.
bool keep_open_files_alive(Compound& compound) {
  bool has_any = false;
  for (const Location* location : {&compound.current, &compound.saved}) {
    if (!location->file) continue;
    const OpenFileRef open =
        compound.client->lock()->holdings.any_open_of(location->handle, fs::DataAccess::kNone);
    if (open) compound.files.keep_alive(location->file, *open);
    has_any = has_any || open;
  }
  return has_any;
}

// For an operation that has met owners whose names are not at hand, and so has changed nothing.
// `start` is where its status lies in the reply.
Handled run_with_owners(Compound& compound, const Operation& operation, rpc::XdrReader arguments,
                        size_t start) {
  for (size_t round = 0;; ++round) {
    const bool fetched = co_await compound.owners.fetch_missing();
    if (!fetched || round == OwnerNames::kMaxRounds) co_return Status::kDelay;
    compound.in = arguments;
    compound.out.truncate(start + kWordBytes);
    const Status status = co_await operation.waiting(compound);
    if (!compound.owners.lacks_any()) co_return status;
  }
}

Status conclude(Compound& compound, const Operation& operation, Status status, size_t start) {
  if (!compound.in.ok()) status = Status::kBadXdr;
  const bool has_results = status == Status::kOk || status == Status::kDenied;
  if (const Status room = compound.check_room(0); has_results && room != Status::kOk) status = room;
  if (status == Status::kOk) return status;

  if (status != Status::kDenied) compound.out.truncate(start + kWordBytes);
  if (operation.number == kSetAttributesOperation) Bitmap().encode(compound.out);
  compound.out.overwrite_u32(start, static_cast<uint32_t>(status));
  return status;
}

void count_operation(Compound& compound, const Operation& operation) {
  if (operation.number == kIllegalOperation) return;
  const io::Clock::time_point began = compound.now;
  if (operation.is_timed) compound.now = io::Clock::now();
  compound.worker.counters[operation.number].record(compound.now - began);
}

}  // namespace

rpc::ProgramInfo NfsProgram::info() const {
  return {kNfsProgram, {4, 4}, kNfs4Name, kNfs4ProcedureNames};
}

// Either the transport leaves no room for more, or it is the usual READ or WRITE.
bool NfsProgram::has_small_reply(const rpc::Call& call) const {
  constexpr size_t kSmallReplyBytes = 4096;
  constexpr size_t kSequenceBytes = 36;
  constexpr uint32_t kMostOperations = 4;
  if (call.room.stream_bytes <= kSmallReplyBytes) return true;
  rpc::XdrReader in = call.arguments();
  in.opaque(kMaxTagBytes);
  in.u32();
  in.u32_up_to(kMostOperations);
  in.fixed(kSequenceBytes + kWordBytes);
  in.opaque(fs::Handle::kMaxBytes);
  const uint32_t third = in.u32();
  return third == kReadOperation || third == kWriteOperation;
}

io::Task<rpc::Status> NfsProgram::handle(rpc::Call& call) {
  const uint32_t procedure = call.header.procedure.number;
  if (procedure == kNullProcedure) co_return rpc::Status::kSuccess;
  if (procedure != kCompoundProcedure) co_return rpc::Status::kProcedureUnavailable;

  Compound compound(worker_, call);
  rpc::XdrWriter& out = compound.out;
  const rpc::Bytes tag = compound.in.opaque(kMaxTagBytes);
  compound.minor_version = compound.in.u32();
  compound.operation_count = compound.in.u32();
  if (!compound.in.ok()) co_return rpc::Status::kGarbageArguments;

  const size_t status_position = out.size();
  out.u32(0);
  out.opaque(tag);
  const size_t count_position = out.size();
  out.u32(0);

  const Settings& settings = worker_.shared.settings;
  const bool is_offered = compound.minor_version >= settings.lowest_minor_version &&
                          compound.minor_version <= settings.highest_minor_version;
  Status status = is_offered ? Status::kOk : Status::kMinorVersionMismatch;
  // A client that asks for too new a version goes on to try an older one.
  if (compound.minor_version < settings.lowest_minor_version) {
    note_refused_mount(compound, "/", status,
                       "its minor version is too old; mount with vers=4.2, or see `versions`");
  }
  for (; status == Status::kOk && compound.index < compound.operation_count &&
         compound.first_reply.empty();
       ++compound.index) {
    const Operation& operation = operation_of(compound.in.u32(), compound.minor_version);
    out.u32(operation.number);
    const size_t start = out.size();
    out.u32(0);

    status = check_operation(compound, operation);
    if (status == Status::kOk && operation.at_once != nullptr) {
      status = operation.at_once(compound);
    } else if (status == Status::kOk) {
      call.activity.note_operation(operation.name);
      const rpc::XdrReader arguments = compound.in;
      // Learning that a file is gone can take a search of its export.
      if (compound.client && compound.client->uses_removed_files) keep_open_files_alive(compound);
      status = co_await operation.waiting(compound);
      if (status == Status::kStale && keep_open_files_alive(compound)) {
        compound.client->uses_removed_files = true;
        compound.in = arguments;
        out.truncate(start + kWordBytes);
        status = co_await operation.waiting(compound);
      }
      if (compound.owners.lacks_any()) {
        status = co_await run_with_owners(compound, operation, arguments, start);
      }
    }
    status = conclude(compound, operation, status, start);
    count_operation(compound, operation);
  }
  out.overwrite_u32(status_position, static_cast<uint32_t>(status));
  out.overwrite_u32(count_position, compound.index);
  end_sequence(compound, status_position);
  co_return rpc::Status::kSuccess;
}

}  // namespace nfs::v4
