#include "tests/fuzz/compound.h"

#include <filesystem>

#include "io/file.h"
#include "nfs/local/local_exports.h"
#include "nfs/v4/service.h"
#include "tests/fuzz/support.h"

namespace fuzz {
namespace {

constexpr uint32_t kMaxReplyBytes = 3000;

// Holds "data", with the file "f" in it.
struct ExportedFolder {
  ExportedFolder() {
    require(mkdtemp(path.data()) != nullptr, "a scratch folder");
    std::filesystem::create_directory(path + "/data");
    require(io::replace_file(path + "/data/f", std::string(5000, 'x')).ok(), "a file");
  }
  ExportedFolder(const ExportedFolder&) = delete;
  ~ExportedFolder() { std::filesystem::remove_all(path); }

  nfs::access::Export as_export() const {
    nfs::access::Export settings{.name = "/data",
                                 .path = path + "/data",
                                 .identities = {nfs::access::Squash::kAll, geteuid(), getegid()},
                                 .read_only = true};
    settings.clients.networks.push_back({.prefix_bits = 0});
    return settings;
  }

  std::string path = std::filesystem::temp_directory_path() / "nfs-fuzz-XXXXXX";
};

class CompoundServer {
 public:
  CompoundServer() { endpoint_.add(*program_); }
  CompoundServer(const CompoundServer&) = delete;
  ~CompoundServer() { connection_->close("the fuzzer has ended"); }

  // Gives the reply from its status on.
  std::string serve(uint32_t operation_count, const std::string& operations) {
    const std::string message =
        call_header({100003, 4, 1}) + words({0, 2, operation_count}) + operations;
    const rpc::Bytes bytes = rpc::as_bytes(message);
    const std::vector<std::byte> exact(bytes.begin(), bytes.end());
    rpc::Call call;
    call.begin(connection_);
    call.message = {exact};
    require(loop_.block_on(endpoint_.serve(call)), "every compound is answered");
    const std::vector<std::byte> reply = call.reply.message().flatten();
    call.reset();
    require(reply.size() <= kMaxReplyBytes, "a reply is within the session's limit");
    rpc::XdrReader in(reply);
    require(rpc::decode_reply(in) == rpc::Status::kSuccess, "a fault is an operation's status");
    return std::string(rpc::as_text(reply).substr(in.position()));
  }

  // A reboot of the one client, which so loses what the last input left it. Gives its session's id.
  std::string start_session() {
    constexpr size_t kFirstResult = 20;
    const std::string id =
        serve(1, words({42, 0, ++boots_, 1, 0, 0, 0, 0})).substr(kFirstResult, 8);
    const std::string channel = words({0, 1 << 20, kMaxReplyBytes, 2000, 32, 1, 0});
    return serve(1, words({43}) + id + words({1, 0}) + channel + channel + words({0, 0}))
        .substr(kFirstResult, 16);
  }

 private:
  io::Loop& loop_ = the_loop();
  ExportedFolder folder_;
  std::unique_ptr<nfs::local::LocalExports> exports_ = *nfs::local::LocalExports::open(
      {.exports = {folder_.as_export()}, .state_dir = folder_.path + "/state"});
  std::unique_ptr<nfs::state::StateThread> state_ =
      *nfs::state::StateThread::start({}, loop_.blocking());
  std::unique_ptr<nfs::v4::Service> service_ =
      *nfs::v4::Service::open({.state_dir = folder_.path + "/state", .max_opens = 64}, *state_);
  std::unique_ptr<nfs::fs::FileSystem> files_ = exports_->file_system();
  std::unique_ptr<rpc::Program> program_ = service_->make_program(*files_);
  std::unique_ptr<rdmapool::Pool> pool_ = *rdmapool::Pool::create({.max_size = 8 << 20});
  std::unique_ptr<rpc::Memory> memory_ = *rpc::Memory::create(*pool_);
  rpc::ReplyCache reply_cache_;
  rpc::Endpoint endpoint_{*memory_, reply_cache_, {}};
  std::shared_ptr<SilentClient> connection_ = std::make_shared<SilentClient>(endpoint_);
  uint32_t boots_ = 0;
};

}  // namespace

bool run_compound(rpc::Bytes input) {
  constexpr uint32_t kLeadingOperations = 4;
  if (input.size() < 4) return false;
  static CompoundServer server;
  const uint32_t count = kLeadingOperations + rpc::load_u32(input.data()) % 32;
  const std::string reply = server.serve(count, words({53}) + server.start_session() +
                                                    words({1, 0, 0, 0, 58, 0, 24, 15, 4}) + "data" +
                                                    std::string(rpc::as_text(input.subspan(4))));

  rpc::XdrReader in(rpc::as_bytes(reply));
  const bool succeeded = in.u32() == 0;
  in.u32();
  const uint32_t results = in.u32();
  require(succeeded ? results == count : results <= count, "each operation has one result at most");
  return succeeded;
}

std::vector<std::string> compound_seeds() {
  const std::string name = words({1, 'f' << 24});
  const std::string current = words({1, 0, 0, 0});
  const std::string open = words({18, 0, 1, 0, 0, 0}) + name + words({0, 0}) + name;
  const std::string acl = words({1, 1 << 12, 24, 1, 0, 0, 7, 1, '7' << 24});
  return {
      words({3, 9, 3, ~0U, 0x003effff & ~(1U << 16), 0x800, 3, 0x1ff, 10}),
      words({3, 26, 0, 0, 0, 0, 999, 999, 1, 0x181a, 32, 16}),
      words({3}) + open + words({25}) + current + words({0, 0, 4096, 4, 0}) + current,
      words({3}) + open + words({12, 1, 0, 0, 0, 0, 9, 1, 0}) + current + words({0, 0, 0}) + name +
          words({14, 1, 0}) + current + words({0, 0, 0, 9}),
      words({4, 15}) + name +
          words({69, 0, 0, 0, 0, 0, 0, 1, 74, 0, 0, 999, 13, 1, 0, 0, 0, 1, 0, 0}) + name,
      words({3, 55, 1}) + current + words({17, 1, 2, 4, 1, 33}) + name,
      words({2, 42, 0, 9, 1, 1 << 24, 0, 0, 0, 40, 7, 2, 0, 1, 0, 0, 0, 0, 1, 4}),
      words({1, 34}) + current + acl,
      words({1, 6, 5}) + name + name + words({2, 0, 2, 4, 0777}),
      words({2, 32, 60}) + current + current + std::string(36, '\0'),
      words({1, 73, 0}) + name + name,
  };
}

}  // namespace fuzz
