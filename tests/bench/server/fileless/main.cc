// The limit: the real transports and NFSv3 handlers, on a file system that does nothing. It has one
// directory, in which every name is the same large file. Reads leave their buffer as it was.
//
//   fileless-server ADDRESS TCP_PORT [RDMA_PORT]     MOUNT is on TCP_PORT too

#include <cstdio>

#include "io/blocking_pool.h"
#include "nfs/v3/mount/program.h"
#include "nfs/v3/program.h"
#include "rpc/rdma/server.h"
#include "rpc/tcp/listener.h"

namespace {

using namespace nfs::access;
using namespace nfs::fs;

constexpr Attributes kDirectoryAttributes{FileType::kDirectory, 0777, 2, 0, 0, 0, 0, {}, 1, 1};
constexpr Attributes kFileAttributes{FileType::kRegular, 0666, 1,  0, 0,
                                     uint64_t{1} << 30,  0,    {}, 1, 2};

struct NoFile final : File {
  explicit NoFile(bool directory) : is_directory(directory) {}
  bool is_directory;
};

class NoFiles final : public FileSystem {
 public:
  std::vector<Export> exports() const override { return {}; }
  std::vector<ExportRoot> export_roots() const override { return {}; }
  uint64_t exports_edition() const override { return 1; }
  void keep_alive(const FileRef&, const OpenFile&) override {}
  Async<Handle> mount(const Caller&, std::string_view) override { co_return kDirectory; }
  Async<FileRef> resolve(const Caller&, const Handle& handle, nfs::fs::Intent) override {
    co_return std::make_unique<NoFile>(handle == kDirectory);
  }
  Async<FileInfo> get_attributes(const FileRef& file, AttributeMask mask) override {
    if ((mask & kWithAcls) != 0) co_return Failure::kNotSupported;
    FileInfo info{attributes_of(file)};
    if ((mask & kWithUsage) != 0) info.usage = Usage();
    if ((mask & kWithLimits) != 0) info.limits = Limits{INT64_MAX, 1, kMaxNameBytes};
    co_return info;
  }
  Async<Granted> access(const FileRef& file, Rights wanted) override {
    co_return Granted{wanted, attributes_of(file)};
  }
  Async<Entry> look_up(const FileRef&, std::string_view, std::optional<Attributes>&) override {
    co_return Entry{kFile, kFileAttributes};
  }
  Async<OpenFile> open(const FileRef&, DataAccess access, DataAccess deny, OpenFor) override {
    co_return OpenFile(nullptr, access, deny);
  }
  Result<void> reserve_share(const FileRef&, OpenFile&, DataAccess, DataAccess) override {
    return Failure::kNotSupported;
  }
  Async<Quota> get_quota(const Caller&, const FileRef&, QuotaOwner) override {
    return refuse<Quota>();
  }
  Async<io::Fd> open_for_locks(const FileRef&, const OpenFile&) override {
    return refuse<io::Fd>();
  }
  Async<DataRead> read(const FileRef& file, const OpenFile&, uint64_t,
                       std::span<std::byte> into) override {
    co_return DataRead{static_cast<uint32_t>(into.size()), false, attributes_of(file)};
  }
  Async<DataWritten> write(const FileRef& file, const OpenFile&, uint64_t,
                           std::span<const std::byte> data, Stability stability,
                           Change& change) override {
    change = {attributes_of(file), attributes_of(file), true};
    co_return DataWritten{static_cast<uint32_t>(data.size()), stability};
  }
  Async<WriteVerifier> commit(const FileRef&, const OpenFile&, Change&) override {
    co_return WriteVerifier{};
  }

  Async<void> set_attributes(const FileRef&, const NewAttributes&, const std::optional<Time>&,
                             Change&) override {
    return refuse<void>();
  }
  Async<Attributes> set_acls(const FileRef&, const Acl*, const Acl*) override {
    return refuse<Attributes>();
  }
  Async<DataRead> read_link(const FileRef&, std::span<std::byte>) override {
    return refuse<DataRead>();
  }
  Async<Listed> list(const FileRef&, Cookie, Details, DirectorySink&) override {
    return refuse<Listed>();
  }
  Async<Created> create(const FileRef&, std::string_view, const NewFile&, Change&) override {
    return refuse<Created>();
  }
  Async<void> remove(const FileRef&, std::string_view, Change&) override { return refuse<void>(); }
  Async<void> remove_directory(const FileRef&, std::string_view, Change&) override {
    return refuse<void>();
  }
  Async<void> rename(const FileRef&, std::string_view, const FileRef&, std::string_view, Change&,
                     Change&) override {
    return refuse<void>();
  }
  Async<Attributes> link(const FileRef&, const FileRef&, std::string_view, Change&) override {
    return refuse<Attributes>();
  }
  Async<std::vector<std::byte>> get_xattr(const FileRef&, std::string_view) override {
    return refuse<std::vector<std::byte>>();
  }
  Async<std::vector<std::string>> list_xattrs(const FileRef&) override {
    return refuse<std::vector<std::string>>();
  }
  Async<void> set_xattr(const FileRef&, std::string_view, std::span<const std::byte>, XattrMode,
                        Change&) override {
    return refuse<void>();
  }
  Async<void> remove_xattr(const FileRef&, std::string_view, Change&) override {
    return refuse<void>();
  }
  Async<void> change_space(const FileRef&, const OpenFile&, Extent, Space) override {
    return refuse<void>();
  }
  Async<Sought> seek(const FileRef&, const OpenFile&, uint64_t, Content) override {
    return refuse<Sought>();
  }
  Async<Copied> copy(const Transfer&) override { return refuse<Copied>(); }
  Async<void> clone(const Transfer&) override { return refuse<void>(); }
  Async<std::unique_ptr<ReadLease>> lease(const FileRef&, const OpenFile&,
                                          std::function<void()>) override {
    return refuse<std::unique_ptr<ReadLease>>();
  }

 private:
  static inline const Handle kDirectory{rpc::as_bytes("directory")};
  static inline const Handle kFile{rpc::as_bytes("file")};

  template <class T>
  static Async<T> refuse() {
    co_return Failure::kNotSupported;
  }

  static const Attributes& attributes_of(const FileRef& file) {
    return static_cast<NoFile&>(*file).is_directory ? kDirectoryAttributes : kFileAttributes;
  }
};

template <class T>
T or_exit(io::Result<T>&& result) {
  if (!result) {
    std::fprintf(stderr, "%s\n", result.error().message());
    std::exit(1);
  }
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace

int main(int argc, char** argv) {
  const auto host = argc >= 3 ? io::Address::parse(argv[1]) : std::nullopt;
  if (!host) {
    std::fputs("usage: fileless-server ADDRESS TCP_PORT [RDMA_PORT]\n", stderr);
    return 2;
  }
  const auto at_port = [&](int argument) {
    return host->with_port(static_cast<uint16_t>(std::stoi(argv[argument])));
  };
  io::BlockingPool blocking;
  const auto loop = or_exit(io::Loop::create(blocking));
  const auto pool = or_exit(rdmapool::Pool::create({}));
  const auto memory = or_exit(rpc::Memory::create(*pool));
  NoFiles files;
  nfs::v3::mount::MountTable mounts;
  const auto nfs = nfs::v3::make_program(files);
  const auto mount = nfs::v3::mount::make_program(files, mounts);
  rpc::ReplyCache reply_cache;
  rpc::Endpoint endpoint(*memory, reply_cache, {});
  endpoint.add(*nfs);
  endpoint.add(*mount);
  const auto tcp = or_exit(rpc::tcp::Listener::open(at_port(2), {&endpoint}));
  rpc::rdma::Server rdma(*memory, {}, {&endpoint});
  if (argc > 3) or_exit(rdma.listen(at_port(3)));
  std::fputs("ready\n", stderr);
  loop->run();
}
