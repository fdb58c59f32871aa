// NFSv3 (RFC 1813).
#include "tests/bench/server/load/dialect.h"

namespace load {
namespace {

class Version3 final : public Dialect {
 public:
  Version3(Client& client, uint16_t mount_port, const std::string& folder) : client_(client) {
    constexpr uint32_t kMountProgram = 100005;
    Client mounter(mount_port, 1, 1);
    mounter.begin(mounter.lanes().front(), kMountProgram, 3, 1).string(folder);
    mounter.call([&](rpc::XdrReader& in) { folder_ = read_handle(in, "mounting " + folder); });
  }

  File open(const std::string& name) override {
    File file;
    begin(client_.lanes().front(), kLookUp, folder_).string(name);
    client_.call([&](rpc::XdrReader& in) { file.handle = read_handle(in, "LOOKUP"); });
    return file;
  }

  void send(Lane& lane, const Operation& operation) override {
    const auto bytes = static_cast<uint32_t>(operation.block.size());
    if (operation.action == Action::kGetAttributes) {
      begin(lane, kGetAttributes, operation.file->handle);
    } else if (operation.action == Action::kRemove) {
      begin(lane, kRemove, folder_).string(operation.name);
    } else if (operation.action == Action::kCreate) {
      rpc::XdrWriter& out = begin(lane, kCreate, folder_);
      out.string(operation.name);
      // Guarded, with only a mode.
      for (const uint32_t word : {1, 1, 0644, 0, 0, 0, 0, 0}) out.u32(word);
    } else {
      const bool writes = operation.action == Action::kWrite;
      rpc::XdrWriter& out = begin(lane, writes ? kWrite : kRead, operation.file->handle);
      out.u64(operation.offset);
      out.u32(bytes);
      if (writes) {
        out.u32(0);  // Unstable.
        out.string(operation.block);
      }
    }
    client_.send(lane);
  }

  void check(const Operation& operation, rpc::XdrReader& in) override {
    require(in.u32() == 0, "an operation");
    if (operation.action != Action::kRead) return;
    skip_attributes(in);
    require(in.u32() == operation.block.size(), "a whole READ");
  }

  size_t list_page() override {
    if (is_listed_) return 0;
    rpc::XdrWriter& out = begin(client_.lanes().front(), kListWithAttributes, folder_);
    out.u64(cookie_);
    out.u64(verifier_);
    out.u32(kPageBytes);
    out.u32(kPageBytes);
    size_t entries = 0;
    client_.call([&](rpc::XdrReader& in) {
      require(in.u32() == 0, "READDIRPLUS");
      skip_attributes(in);
      verifier_ = in.u64();
      for (; in.boolean(); ++entries) {
        in.u64();
        in.opaque(kMaxNameBytes);
        cookie_ = in.u64();
        skip_attributes(in);
        if (in.boolean()) in.opaque(kMaxHandleBytes);
      }
      is_listed_ = in.boolean();
    });
    return entries;
  }

 private:
  enum Procedure : uint8_t {
    kGetAttributes = 1,
    kLookUp = 3,
    kRead = 6,
    kWrite = 7,
    kCreate = 8,
    kRemove = 12,
    kListWithAttributes = 17,
  };

  static void skip_attributes(rpc::XdrReader& in) {
    if (in.boolean()) in.fixed(84);
  }

  static std::string read_handle(rpc::XdrReader& in, std::string_view what) {
    require(in.u32() == 0, what);
    return std::string(in.string(kMaxHandleBytes));
  }

  rpc::XdrWriter& begin(Lane& lane, Procedure procedure, const std::string& handle) {
    rpc::XdrWriter& out = client_.begin(lane, kNfsProgram, 3, procedure);
    out.string(handle);
    return out;
  }

  Client& client_;
  std::string folder_;
  uint64_t cookie_ = 0;
  uint64_t verifier_ = 0;
  bool is_listed_ = false;
};

}  // namespace

std::unique_ptr<Dialect> version_3(Client& client, uint16_t mount_port, const std::string& folder) {
  return std::make_unique<Version3>(client, mount_port, folder);
}

}  // namespace load
