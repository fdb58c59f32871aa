#include "nfs/v3/mount/program.h"

#include "io/log.h"
#include "nfs/v3/program.h"
#include "nfs/v3/results.h"

namespace nfs::v3::mount {
namespace {

constexpr size_t kMaxMountPathBytes = 1024;
constexpr size_t kMaxGroupNameBytes = 255;

struct Nothing {};

Nothing decode_nothing(rpc::XdrReader& /*in*/) { return {}; }

// MOUNT has a few of NFS's statuses, under the same numbers.
Status mount_status_of(fs::Failure failure) {
  switch (failure) {
    case fs::Failure::kNotPermitted:
    case fs::Failure::kNotFound:
    case fs::Failure::kIo:
    case fs::Failure::kAccessDenied:
    case fs::Failure::kBadName:
    case fs::Failure::kNotDirectory:
    case fs::Failure::kInvalid:
    case fs::Failure::kNameTooLong:
    case fs::Failure::kNotSupported:
      return status_of(failure);
    case fs::Failure::kStale:
      return Status::kNoEnt;
    default:
      return Status::kServerFault;
  }
}

const char* explain_refusal(Status status) {
  switch (status) {
    case Status::kPerm:
    case Status::kAcces:
      return "no export gives it access there; see the export's name, `clients` and `secure`";
    case Status::kNoEnt:
    case Status::kNotDir:
      return "there is no such export or directory; `showmount -e` lists the exports";
    default:
      return "the directory could not be opened";
  }
}

// The lists name hosts and paths, which are no business of a host that may mount nothing.
bool may_see_lists(const access::Caller& caller, const std::vector<access::Export>& exports) {
  const auto allows = [&](const access::Export& exported) {
    return exported.clients.allows(caller.peer, caller.local);
  };
  const access::ClientList this_machine;
  return this_machine.allows(caller.peer, caller.local) ||
         std::any_of(exports.begin(), exports.end(), allows);
}

// An XDR linked list, of as many items as the client has room for.
template <class Item>
void encode_list(const CallContext& context, const std::vector<Item>& items,
                 void (*encode_item)(rpc::XdrWriter&, const Item&)) {
  for (const Item& item : items) {
    const size_t start = context.out.size();
    context.out.boolean(true);
    encode_item(context.out, item);
    if (context.room_bytes() < kWordBytes) {
      context.out.truncate(start);
      break;
    }
  }
  context.out.boolean(false);
}

void encode_mount(rpc::XdrWriter& out, const Mount& mount) {
  out.string(mount.host);
  out.string(mount.path);
}

void encode_export(rpc::XdrWriter& out, const access::Export& exported) {
  const auto add_group = [&](std::string_view name) {
    out.boolean(true);
    out.string(name.substr(0, kMaxGroupNameBytes));
  };
  out.string(exported.name);
  for (const std::string& name : exported.clients.spelling) add_group(name);
  // No group at all would read as "everyone".
  if (exported.clients.spelling.empty()) add_group("localhost");
  out.boolean(false);
}

// Each of Kerberos's services has a number of its own (RFC 2623, 2.7 and 4.2).
uint32_t flavor_number_of(rpc::Security security) {
  constexpr std::array<uint32_t, 4> kNumbers{1, 390003, 390004, 390005};
  return kNumbers.at(static_cast<size_t>(security));
}

Handled handle_mount(const CallContext& context, std::string_view path, MountTable& table) {
  const auto root = co_await context.files.mount(context.caller, path);
  const std::string host = context.caller.peer.host_text();
  if (!root) {
    const Status status = mount_status_of(root.error());
    io::log(io::LogLevel::kWarning, "{} cannot mount {}: {}", host, path, explain_refusal(status));
    encode_status(context.out, status);
    co_return rpc::Status::kSuccess;
  }
  io::log(io::LogLevel::kInfo, "{} mounts {}", host, path);
  table.add({host, std::string(path)});
  encode_status(context.out, Status::kOk);
  context.out.opaque(root->bytes());
  const access::Securities securities = context.files.securities(context.caller, *root);
  context.out.u32(static_cast<uint32_t>(securities.size()));
  for (const rpc::Security security : securities) context.out.u32(flavor_number_of(security));
  co_return rpc::Status::kSuccess;
}

Handled refuse_old_mount(const CallContext& context, std::string_view path) {
  io::log(io::LogLevel::kWarning, "{} cannot mount {}: NFSv2 is not served; mount with vers=3",
          context.caller.peer.host_text(), path);
  encode_status(context.out, Status::kAcces);
  return answer(rpc::Status::kSuccess);
}

Handled handle_dump(const CallContext& context, Nothing /*none*/, MountTable& table) {
  const bool visible = may_see_lists(context.caller, context.files.exports());
  encode_list(context, visible ? table.list() : std::vector<Mount>(), encode_mount);
  return answer(rpc::Status::kSuccess);
}

Handled handle_unmount(const CallContext& context, std::string_view path, MountTable& table) {
  table.remove({context.caller.peer.host_text(), std::string(path)});
  return answer(rpc::Status::kSuccess);
}

Handled handle_unmount_all(const CallContext& context, Nothing /*none*/, MountTable& table) {
  table.remove_host(context.caller.peer.host_text());
  return answer(rpc::Status::kSuccess);
}

Handled handle_export(const CallContext& context, Nothing /*none*/) {
  std::vector<access::Export> exports = context.files.exports();
  if (!may_see_lists(context.caller, exports)) exports.clear();
  encode_list(context, exports, encode_export);
  return answer(rpc::Status::kSuccess);
}

class MountProgram final : public rpc::Program {
 public:
  MountProgram(fs::FileSystem& files, MountTable& table) : files_(files), table_(table) {}

  rpc::ProgramInfo info() const override {
    return {kProgram, {kFirstVersion, kVersion}, kMountName, kMountProcedureNames};
  }

  bool reports_error(const rpc::Call& call, rpc::Bytes results) const override {
    return call.header.procedure.number == kMountProcedure && rpc::starts_with_error(results);
  }

  Handled handle(rpc::Call& call) override {
    switch (Procedure{call.header.procedure.number}) {
      case Procedure::kNull:
        return answer(rpc::Status::kSuccess);
      case Procedure::kMount:
        if (call.header.procedure.version != kVersion) {
          return serve<decode_path, refuse_old_mount>(files_, call);
        }
        return serve<decode_path, handle_mount>(files_, call, table_);
      case Procedure::kDump:
        return serve<decode_nothing, handle_dump>(files_, call, table_);
      case Procedure::kUnmount:
        return serve<decode_path, handle_unmount>(files_, call, table_);
      case Procedure::kUnmountAll:
        return serve<decode_nothing, handle_unmount_all>(files_, call, table_);
      case Procedure::kExport:
        return serve<decode_nothing, handle_export>(files_, call);
    }
    return answer(rpc::Status::kProcedureUnavailable);
  }

 private:
  fs::FileSystem& files_;
  MountTable& table_;
};

}  // namespace

std::string_view decode_path(rpc::XdrReader& in) { return in.string(kMaxMountPathBytes); }

std::unique_ptr<rpc::Program> make_program(fs::FileSystem& files, MountTable& table) {
  return std::make_unique<MountProgram>(files, table);
}

}  // namespace nfs::v3::mount
