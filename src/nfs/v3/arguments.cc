#include "nfs/v3/arguments.h"

namespace nfs::v3 {
namespace {

constexpr uint32_t kModeBits = 07777;
constexpr uint32_t kMaxNanoseconds = 999'999'999;
constexpr fs::Rights kAllRights = fs::kMayRead | fs::kMayLookUp | fs::kMayModify | fs::kMayExtend |
                                  fs::kMayDelete | fs::kMayExecute;

// For enumerations that fs/ numbers as the protocol does, from 0.
template <class Enum>
Enum decode_enum(rpc::XdrReader& in, Enum last) {
  return static_cast<Enum>(in.u32_up_to(static_cast<uint32_t>(last)));
}

fs::FileType decode_file_type(rpc::XdrReader& in) {
  const uint32_t from_zero = in.u32() - 1;
  if (from_zero > static_cast<uint32_t>(fs::FileType::kFifo)) in.fail();
  return in.ok() ? static_cast<fs::FileType>(from_zero) : fs::FileType::kRegular;
}

// Larger counts of nanoseconds would reach utimensat, where some mean "now" and "omit".
fs::Time decode_time(rpc::XdrReader& in) {
  return {.seconds = in.u32(), .nanoseconds = in.u32_up_to(kMaxNanoseconds)};
}

fs::NewTime decode_new_time(rpc::XdrReader& in) {
  fs::NewTime result{.how = decode_enum(in, fs::NewTime::How::kGiven)};
  if (result.how == fs::NewTime::How::kGiven) result.time = decode_time(in);
  return result;
}

// As for chown, -1 asks for no change.
std::optional<uint32_t> decode_new_id(rpc::XdrReader& in) {
  const uint32_t id = in.boolean() ? in.u32() : UINT32_MAX;
  return id == UINT32_MAX ? std::nullopt : std::optional(id);
}

fs::NewAttributes decode_new_attributes(rpc::XdrReader& in) {
  fs::NewAttributes attributes;
  if (in.boolean()) attributes.mode = in.u32() & kModeBits;
  attributes.uid = decode_new_id(in);
  attributes.gid = decode_new_id(in);
  if (in.boolean()) attributes.size_bytes = in.u64();
  attributes.accessed = decode_new_time(in);
  attributes.modified = decode_new_time(in);
  return attributes;
}

// Cookies stay good while a directory changes, so the verifier has nothing to say.
ListArguments decode_list_start(rpc::XdrReader& in) {
  const ListArguments arguments{.directory = decode_handle(in), .start = fs::Cookie{in.u64()}};
  in.u64();
  return arguments;
}

}  // namespace

fs::Handle decode_handle(rpc::XdrReader& in) {
  return fs::Handle(in.opaque(fs::Handle::kMaxBytes));
}

NameInDirectory decode_name_in_directory(rpc::XdrReader& in) {
  return {.directory = decode_handle(in), .name = in.string(kMaxTextBytes)};
}

SetattrArguments decode_setattr(rpc::XdrReader& in) {
  SetattrArguments arguments{.file = decode_handle(in), .attributes = decode_new_attributes(in)};
  if (in.boolean()) arguments.guard = fs::Time{.seconds = in.u32(), .nanoseconds = in.u32()};
  return arguments;
}

AccessArguments decode_access(rpc::XdrReader& in) {
  return {.file = decode_handle(in), .wanted = in.u32() & kAllRights};
}

RangeArguments decode_range(rpc::XdrReader& in) {
  return {.file = decode_handle(in), .offset = in.u64(), .bytes = in.u32()};
}

WriteArguments decode_write(rpc::XdrReader& in) {
  const RangeArguments range = decode_range(in);
  const WriteArguments arguments{.file = range.file,
                                 .offset = range.offset,
                                 .stability = decode_enum(in, fs::Stability::kFileSync),
                                 .data = in.opaque(kMaxTransferBytes)};
  if (arguments.data.size() != range.bytes) in.fail();
  return arguments;
}

CreateArguments decode_create(rpc::XdrReader& in) {
  CreateArguments arguments{.where = decode_name_in_directory(in)};
  arguments.file.mode = decode_enum(in, fs::CreateMode::kExclusive);
  if (arguments.file.mode == fs::CreateMode::kExclusive) {
    arguments.file.verifier = in.u64();
  } else {
    arguments.file.attributes = decode_new_attributes(in);
  }
  return arguments;
}

CreateArguments decode_mkdir(rpc::XdrReader& in) {
  return {.where = decode_name_in_directory(in),
          .file = {.type = fs::FileType::kDirectory, .attributes = decode_new_attributes(in)}};
}

CreateArguments decode_symlink(rpc::XdrReader& in) {
  return {.where = decode_name_in_directory(in),
          .file = {.type = fs::FileType::kSymlink,
                   .attributes = decode_new_attributes(in),
                   .link_target = in.string(kMaxTextBytes)}};
}

CreateArguments decode_mknod(rpc::XdrReader& in) {
  CreateArguments arguments{.where = decode_name_in_directory(in),
                            .file = {.type = decode_file_type(in)}};
  switch (arguments.file.type) {
    case fs::FileType::kBlockDevice:
    case fs::FileType::kCharacterDevice:
      arguments.file.attributes = decode_new_attributes(in);
      arguments.file.device = {.major_number = in.u32(), .minor_number = in.u32()};
      break;
    case fs::FileType::kSocket:
    case fs::FileType::kFifo:
      arguments.file.attributes = decode_new_attributes(in);
      break;
    case fs::FileType::kRegular:
    case fs::FileType::kDirectory:
    case fs::FileType::kSymlink:
      break;
  }
  return arguments;
}

RenameArguments decode_rename(rpc::XdrReader& in) {
  return {.from = decode_name_in_directory(in), .to = decode_name_in_directory(in)};
}

LinkArguments decode_link(rpc::XdrReader& in) {
  return {.file = decode_handle(in), .where = decode_name_in_directory(in)};
}

ListArguments decode_readdir(rpc::XdrReader& in) {
  ListArguments arguments = decode_list_start(in);
  arguments.max_reply_bytes = in.u32();
  return arguments;
}

ListArguments decode_readdirplus(rpc::XdrReader& in) {
  ListArguments arguments = decode_list_start(in);
  in.u32();  // dircount is a hint, which Linux's server ignores too.
  arguments.max_reply_bytes = in.u32();
  arguments.with_details = true;
  return arguments;
}

}  // namespace nfs::v3
