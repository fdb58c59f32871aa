#include "nfs/fs/audit_events.h"

#include "rpc/dispatch/call.h"

namespace nfs::fs {
namespace {

struct ResultName {
  Failure failure;
  uint32_t status;
  std::string_view name;
};

constexpr auto kResultNames = std::to_array<ResultName>({
    {Failure::kNotPermitted, 1, "EPERM"},
    {Failure::kNotFound, 2, "ENOENT"},
    {Failure::kIo, 5, "EIO"},
    {Failure::kNoDevice, 6, "ENXIO"},
    {Failure::kAccessDenied, 13, "EACCES"},
    {Failure::kExists, 17, "EEXIST"},
    {Failure::kCrossDevice, 18, "EXDEV"},
    {Failure::kNotDirectory, 20, "ENOTDIR"},
    {Failure::kSymlinkNotDirectory, 20, "ENOTDIR"},
    {Failure::kIsDirectory, 21, "EISDIR"},
    {Failure::kInvalid, 22, "EINVAL"},
    {Failure::kTooLarge, 27, "EFBIG"},
    {Failure::kNoSpace, 28, "ENOSPC"},
    {Failure::kReadOnly, 30, "EROFS"},
    {Failure::kTooManyLinks, 31, "EMLINK"},
    {Failure::kNameTooLong, 63, "ENAMETOOLONG"},
    {Failure::kNotEmpty, 66, "ENOTEMPTY"},
    {Failure::kQuota, 69, "EDQUOT"},
    {Failure::kStale, 70, "ESTALE"},
    {Failure::kBadHandle, 10001, "EBADHANDLE"},
    {Failure::kGuardMismatch, 10002, "ENOTSYNC"},
    {Failure::kNotSupported, 10004, "EOPNOTSUPP"},
    {Failure::kTryLater, 10008, "EAGAIN"},
    {Failure::kShareDenied, 10015, "EBUSY"},
    {Failure::kWrongSecurity, 10016, "EWRONGSEC"},
    {Failure::kIsSymlink, 10029, "ELOOP"},
    {Failure::kNoAttribute, 10095, "ENODATA"},
    {Failure::kAttributeTooLarge, 10096, "E2BIG"},
});

}  // namespace

rpc::audit::Event audit_event(const access::Caller& caller, std::string_view operation) {
  rpc::audit::Event event{.client = caller.peer, .operation = operation};
  if (caller.credentials) event.uid = caller.credentials->uid;
  if (caller.call == nullptr) return event;
  const rpc::Procedure& procedure = caller.call->header.procedure;
  event.version = procedure.program == kNfsProgram ? procedure.version : 3;
  event.principal = caller.call->principal_name;
  return event;
}

std::string audit_result(Failure failure) {
  const auto* const known = std::ranges::find(kResultNames, failure, &ResultName::failure);
  return std::string(known != kResultNames.end() ? known->name : "EINVAL");
}

std::string audit_result_of_status(uint32_t status) {
  if (status == 0) return std::string(rpc::audit::kSucceeded);
  const auto* const known = std::ranges::find(kResultNames, status, &ResultName::status);
  return known != kResultNames.end() ? std::string(known->name) : std::to_string(status);
}

std::string_view audit_operation(const rpc::Procedure& procedure) {
  if (procedure.program == kAclProgram) return procedure.number == kSetAclProcedure ? "setacl" : "";
  if (procedure.program != kNfsProgram || procedure.version != 3) return {};
  switch (Procedure3{procedure.number}) {
    case Procedure3::kSetattr:
      return "setattr";
    case Procedure3::kWrite:
      return "write";
    case Procedure3::kCreate:
      return "create";
    case Procedure3::kMkdir:
      return "mkdir";
    case Procedure3::kSymlink:
      return "symlink";
    case Procedure3::kMknod:
      return "mknod";
    case Procedure3::kRemove:
    case Procedure3::kRmdir:
      return "remove";
    case Procedure3::kRename:
      return "rename";
    case Procedure3::kLink:
      return "link";
    default:
      return {};
  }
}

}  // namespace nfs::fs
