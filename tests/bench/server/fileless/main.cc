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

class NoFiles final : public FileSystem {
 public:
  std::vector<Export> exports() const override { return {}; }
  Async<Handle> mount(const Caller&, std::string_view) override { co_return kDirectory; }
  Async<Attributes> get_attributes(const Caller&, const Handle& file) override {
    co_return attributes_of(file);
  }
  Async<Granted> access(const Caller&, const Handle& file, Rights wanted) override {
    co_return Granted{wanted, attributes_of(file)};
  }
  Async<Entry> look_up(const Caller&, const Handle&, std::string_view,
                       std::optional<Attributes>&) override {
    co_return Entry{kFile, attributes_of(kFile)};
  }
  Async<DataRead> read(const Caller&, const Handle& file, uint64_t,
                       std::span<std::byte> into) override {
    co_return DataRead{static_cast<uint32_t>(into.size()), false, attributes_of(file)};
  }
  Async<DataWritten> write(const Caller&, const Handle& file, uint64_t,
                           std::span<const std::byte> data, Stability stability,
                           Change& change) override {
    change.before = change.after = attributes_of(file);
    co_return DataWritten{static_cast<uint32_t>(data.size()), stability};
  }
  Async<WriteVerifier> commit(const Caller&, const Handle&, Change&) override {
    co_return WriteVerifier{};
  }
  Async<Usage> usage(const Caller&, const Handle& file) override {
    co_return Usage{.attributes = attributes_of(file)};
  }
  Async<Limits> limits(const Caller&, const Handle& file) override {
    co_return Limits{INT64_MAX, 1, kMaxNameBytes, attributes_of(file)};
  }

  Async<void> set_attributes(const Caller&, const Handle&, const NewAttributes&,
                             const std::optional<Time>&, Change&) override {
    return refuse<void>();
  }
  Async<Acls> get_acls(const Caller&, const Handle&) override { return refuse<Acls>(); }
  Async<Attributes> set_acls(const Caller&, const Handle&, const Acl*, const Acl*) override {
    return refuse<Attributes>();
  }
  Async<DataRead> read_link(const Caller&, const Handle&, std::span<std::byte>) override {
    return refuse<DataRead>();
  }
  Async<Listed> list(const Caller&, const Handle&, Cookie, Details, DirectorySink&) override {
    return refuse<Listed>();
  }
  Async<Entry> create(const Caller&, const Handle&, std::string_view, const NewFile&,
                      Change&) override {
    return refuse<Entry>();
  }
  Async<void> remove(const Caller&, const Handle&, std::string_view, Change&) override {
    return refuse<void>();
  }
  Async<void> remove_directory(const Caller&, const Handle&, std::string_view, Change&) override {
    return refuse<void>();
  }
  Async<void> rename(const Caller&, const Handle&, std::string_view, const Handle&,
                     std::string_view, Change&, Change&) override {
    return refuse<void>();
  }
  Async<Attributes> link(const Caller&, const Handle&, const Handle&, std::string_view,
                         Change&) override {
    return refuse<Attributes>();
  }
  Async<LockableFile> open_for_locking(const Caller&, const Handle&) override {
    return refuse<LockableFile>();
  }

 private:
  static inline const Handle kDirectory{rpc::as_bytes("directory")};
  static inline const Handle kFile{rpc::as_bytes("file")};

  template <class T>
  static Async<T> refuse() {
    co_return Failure::kNotSupported;
  }

  static Attributes attributes_of(const Handle& file) {
    if (file == kDirectory) return {FileType::kDirectory, 0777, 2, 0, 0, 0, 0, {}, 1, 1};
    return {FileType::kRegular, 0666, 1, 0, 0, uint64_t{1} << 30, 0, {}, 1, 2};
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
