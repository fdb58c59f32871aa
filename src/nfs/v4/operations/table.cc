#include "nfs/v4/operations/table.h"

#include "nfs/v4/operations/handlers.h"

namespace nfs::v4 {
namespace {

constexpr uint32_t kFirstOperation = 3;
constexpr uint32_t kLastOfVersion41 = 58;

constexpr uint32_t kStateidBytes = 16;
constexpr uint32_t kChangeBytes = 20;
constexpr uint32_t kBitmapBytes = 16;

constexpr Operation row(uint32_t number, std::string_view name, Status (*handler)(Compound&)) {
  return {.number = number, .name = name, .at_once = handler, .is_timed = false};
}

constexpr Operation row(uint32_t number, std::string_view name, Handled (*handler)(Compound&)) {
  return {.number = number, .name = name, .waiting = handler};
}

constexpr Operation on_file(Operation operation, Status in_pseudo_root = Status::kOk,
                            uint32_t result_bytes = 0) {
  operation.handles = Handles::kCurrent;
  operation.in_pseudo_root = in_pseudo_root;
  operation.result_bytes = result_bytes;
  return operation;
}

constexpr Operation on_two_files(Operation operation, Status in_pseudo_root,
                                 uint32_t result_bytes) {
  operation = on_file(operation, in_pseudo_root, result_bytes);
  operation.handles = Handles::kBoth;
  return operation;
}

constexpr Operation placed(Operation operation, Place place, uint32_t result_bytes = 0) {
  operation.place = place;
  operation.result_bytes = result_bytes;
  return operation;
}

constexpr Operation untimed(Operation operation) {
  operation.is_timed = false;
  return operation;
}

constexpr Operation judging(Operation operation) {
  operation.judges_flavor = true;
  return operation;
}

constexpr std::array kServedOperations{
    on_file(row(3, "ACCESS", handle_access)),
    on_file(row(4, "CLOSE", handle_close), Status::kBadStateid, kStateidBytes),
    on_file(row(5, "COMMIT", handle_commit), Status::kIsDirectory),
    on_file(row(6, "CREATE", handle_create), Status::kReadOnly, kChangeBytes + kBitmapBytes),
    on_file(row(8, "DELEGRETURN", handle_return_delegation), Status::kBadStateid),
    on_file(row(9, "GETATTR", handle_get_attributes)),
    on_file(row(10, "GETFH", handle_get_handle)),
    on_two_files(row(11, "LINK", handle_link), Status::kReadOnly, kChangeBytes),
    on_file(row(12, "LOCK", handle_lock), Status::kIsDirectory, kStateidBytes),
    on_file(row(13, "LOCKT", handle_test_lock), Status::kIsDirectory),
    on_file(row(14, "LOCKU", handle_unlock), Status::kIsDirectory, kStateidBytes),
    judging(on_file(row(15, "LOOKUP", handle_look_up))),
    judging(on_file(row(16, "LOOKUPP", handle_look_up_parent))),
    on_file(row(17, "NVERIFY", handle_verify_different)),
    on_file(row(kOpenOperation, "OPEN", handle_open), Status::kOk, 96),
    on_file(row(21, "OPEN_DOWNGRADE", handle_downgrade), Status::kBadStateid, kStateidBytes),
    judging(untimed(row(22, "PUTFH", handle_put_handle))),
    judging(row(23, "PUTPUBFH", handle_put_root)),
    judging(row(24, "PUTROOTFH", handle_put_root)),
    on_file(row(kReadOperation, "READ", handle_read), Status::kIsDirectory),
    on_file(row(26, "READDIR", handle_list)),
    on_file(row(27, "READLINK", handle_read_link), Status::kWrongType),
    on_file(row(28, "REMOVE", handle_remove), Status::kReadOnly, kChangeBytes),
    on_two_files(row(29, "RENAME", handle_rename), Status::kReadOnly, 2 * kChangeBytes),
    judging(untimed(row(31, "RESTOREFH", handle_restore_handle))),
    on_file(untimed(row(kSaveHandleOperation, "SAVEFH", handle_save_handle))),
    judging(on_file(row(33, "SECINFO", handle_security_of_name))),
    on_file(row(kSetAttributesOperation, "SETATTR", handle_set_attributes), Status::kReadOnly,
            kBitmapBytes),
    on_file(row(37, "VERIFY", handle_verify_same)),
    on_file(row(kWriteOperation, "WRITE", handle_write), Status::kIsDirectory, 16),
    row(40, "BACKCHANNEL_CTL", handle_control_backchannel),
    placed(row(41, "BIND_CONN_TO_SESSION", handle_bind_connection), Place::kAlone),
    placed(row(42, "EXCHANGE_ID", handle_exchange_id), Place::kInSessionOrAlone, 120),
    placed(row(43, "CREATE_SESSION", handle_create_session), Place::kInSessionOrAlone, 80),
    placed(row(44, "DESTROY_SESSION", handle_destroy_session), Place::kInSessionOrAlone),
    row(45, "FREE_STATEID", handle_free_stateid),
    judging(on_file(row(52, "SECINFO_NO_NAME", handle_security))),
    placed(untimed(row(53, "SEQUENCE", handle_sequence)), Place::kFirst),
    row(55, "TEST_STATEID", handle_test_stateids),
    placed(row(57, "DESTROY_CLIENTID", handle_destroy_client), Place::kInSessionOrAlone),
    row(58, "RECLAIM_COMPLETE", handle_reclaim_complete),
    on_file(row(59, "ALLOCATE", handle_allocate), Status::kIsDirectory),
    on_two_files(row(60, "COPY", handle_copy), Status::kWrongType, 32),
    on_file(row(62, "DEALLOCATE", handle_deallocate), Status::kIsDirectory),
    on_file(row(69, "SEEK", handle_seek), Status::kIsDirectory),
    on_two_files(row(71, "CLONE", handle_clone), Status::kWrongType, 0),
    on_file(row(72, "GETXATTR", handle_get_xattr), Status::kNoXattr),
    on_file(row(73, "SETXATTR", handle_set_xattr), Status::kReadOnly, kChangeBytes),
    on_file(row(74, "LISTXATTRS", handle_list_xattrs)),
    on_file(row(75, "REMOVEXATTR", handle_remove_xattr), Status::kReadOnly, kChangeBytes),
};

constexpr auto kOperationsByNumber = [] {
  std::array<Operation, kOperationNumbers> operations;
  for (uint32_t number = kFirstOperation; number < kOperationNumbers; ++number) {
    operations[number].number = number;
  }
  for (const Operation& served : kServedOperations) operations[served.number] = served;
  return operations;
}();

}  // namespace

const Operation& operation_of(uint32_t number, uint32_t minor_version) {
  const uint32_t last = minor_version >= 2 ? kOperationNumbers - 1 : kLastOfVersion41;
  return kOperationsByNumber[number <= last ? number : 0];
}

std::span<const Operation> served_operations() { return kServedOperations; }

}  // namespace nfs::v4
