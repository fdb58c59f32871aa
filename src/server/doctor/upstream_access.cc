#include "server/doctor/upstream_access.h"

#include <unistd.h>

#include <deque>

#include "nfs/proxy/protocol.h"

namespace server::doctor {
namespace {

using nfs::proxy::kAnyLength;
using nfs::proxy::Operation4;
using Path = std::vector<std::string>;

constexpr size_t kMostPathsTried = 64;
constexpr size_t kDeepestPath = 8;
constexpr uint32_t kListingBytes = 8192;
constexpr uint32_t kMinorVersionMismatch = 10021;

// EPERM, ENOENT and EACCES, in all of these protocols.
bool is_denial(uint32_t status) { return status == 1 || status == 2 || status == 13; }

constexpr rpc::Procedure mount_procedure(uint32_t number) {
  return {nfs::kMountProgram, nfs::kMountVersion, number};
}

std::vector<std::string> exports_in(rpc::Bytes results) {
  std::vector<std::string> paths;
  for (rpc::XdrReader in(results); in.boolean();) {
    paths.emplace_back(rpc::as_text(in.opaque(kAnyLength)));
    while (in.boolean()) in.opaque(kAnyLength);
  }
  return paths;
}

// MOUNT may give a handle to a caller whose port NFS then refuses.
io::Task<bool> may_mount(rpc::Client& mount, rpc::Client& nfs, const std::string& path) {
  constexpr rpc::Procedure kMount = mount_procedure(1);
  constexpr rpc::Procedure kUnmount = mount_procedure(3);
  constexpr rpc::Procedure kGetAttributes{nfs::kNfsProgram, 3, 1};
  rpc::XdrWriter name;
  name.string(path);
  const auto mounted = co_await mount.call(kMount, name.xdr());
  if (!mounted) co_return mounted.error().code() != EACCES;
  rpc::XdrReader in(*mounted);
  if (const uint32_t status = in.u32(); status != 0) co_return !is_denial(status);
  rpc::XdrWriter handle;
  handle.opaque(in.opaque(kAnyLength));
  bool takes_sys = false;
  const uint32_t flavors = in.u32();
  for (uint32_t left = flavors; left > 0 && in.ok(); --left) {
    takes_sys |= in.u32() == static_cast<uint32_t>(rpc::AuthFlavor::kSys);
  }
  const auto attributes = co_await nfs.call(kGetAttributes, handle.xdr());
  [[maybe_unused]] const auto unmounted = co_await mount.call(kUnmount, name.xdr());
  if (flavors > 0 && !takes_sys) co_return true;
  co_return attributes ? !is_denial(rpc::XdrReader(*attributes).u32())
                       : attributes.error().code() != EACCES;
}

// Walks an NFSv4 server's tree of exports, in a session if the server has no version 4.0.
class TreeWalk {
 public:
  TreeWalk(const io::Address& address, const rpc::ClientOptions& options)
      : client_(address, options) {}

  io::Task<bool> finds_export() {
    std::deque<Path> paths{Path()};
    for (size_t tried = 0; !paths.empty(); ++tried) {
      const Path path = std::move(paths.front());
      paths.pop_front();
      if (tried == kMostPathsTried || path.size() == kDeepestPath) co_return true;
      bool answered = co_await look_at(path);
      if (answered && status_ == kMinorVersionMismatch && minor_version_ == 0) {
        answered = co_await open_session();
        if (!answered) co_return !was_refused_;
        answered = co_await look_at(path);
      }
      if (!answered && !was_refused_) co_return true;
      if (answered && is_export(path, paths)) co_return true;
    }
    co_return false;
  }

  io::Task<> close_session() {
    if (session_.empty()) co_return;
    begin(1, Operation4::kDestroySession).fixed(session_);
    co_await send();
    begin(1, Operation4::kDestroyClientId).u64(client_id_);
    co_await send();
  }

 private:
  void words(std::initializer_list<uint32_t> all) {
    for (const uint32_t word : all) out_.u32(word);
  }

  rpc::XdrWriter& add(Operation4 operation) {
    out_.u32(static_cast<uint32_t>(operation));
    return out_;
  }

  rpc::XdrWriter& begin(size_t operations, Operation4 first) {
    out_.clear();
    words({0, minor_version_, static_cast<uint32_t>(operations)});
    return add(first);
  }

  io::Task<bool> send() {
    constexpr rpc::Procedure kCompound{nfs::kNfsProgram, 4, nfs::proxy::kCompoundProcedure};
    auto results = co_await client_.call(kCompound, out_.xdr());
    was_refused_ = !results && results.error().code() == EACCES;
    if (!results) co_return false;
    results_ = std::move(*results);
    status_ = rpc::XdrReader(results_).u32();
    was_refused_ = is_denial(status_);
    co_return true;
  }

  // It stands at the first operation's number.
  rpc::XdrReader results() const {
    rpc::XdrReader in(results_);
    in.u32();
    in.opaque(kAnyLength);
    in.u32();
    return in;
  }

  static bool succeeds(rpc::XdrReader& in) {
    in.u32();
    return in.u32() == 0 && in.ok();
  }

  io::Task<bool> open_session() {
    minor_version_ = 1;
    begin(1, Operation4::kExchangeId).u64(static_cast<uint64_t>(getpid()));
    out_.string("nfs-rdma-proxy doctor " +
                std::to_string(io::Clock::now().time_since_epoch().count()));
    words({0, 0, 0});  // No flags, state protection or implementation.
    bool answered = co_await send();
    rpc::XdrReader in = results();
    if (!answered || !succeeds(in)) co_return false;
    client_id_ = in.u64();
    const uint32_t sequence = in.u32();

    begin(1, Operation4::kCreateSession).u64(client_id_);
    words({sequence, 0});
    for (int channel = 0; channel < 2; ++channel) {
      words({0, kListingBytes, 2 * kListingBytes, kListingBytes / 4, kDeepestPath + 4, 1, 0});
    }
    words({0, 1, 0});  // The callback's program, and AUTH_NONE for it.
    answered = co_await send();
    in = results();
    if (!answered || !succeeds(in)) co_return false;
    const rpc::Bytes session = in.fixed(nfs::proxy::kSessionIdBytes);
    session_.assign(session.begin(), session.end());
    co_return true;
  }

  io::Task<bool> look_at(const Path& path) {
    constexpr uint32_t kTotalSpace = 1U << (44 - 32);
    if (minor_version_ == 0) {
      begin(path.size() + 3, Operation4::kPutRootHandle);
    } else {
      begin(path.size() + 4, Operation4::kSequence).fixed(session_);
      words({++sequence_, 0, 0, 0});
      add(Operation4::kPutRootHandle);
    }
    for (const std::string& name : path) add(Operation4::kLookUp).string(name);
    add(Operation4::kGetAttributes);
    words({2, 0, kTotalSpace});
    add(Operation4::kReadDirectory);
    words({0, 0, 0, 0, kListingBytes, kListingBytes, 1, 1U << 1});  // From the start, with types.
    return send();
  }

  // The folders that lead to exports hold only other folders, and may have no disk. So a file, or
  // an empty folder on a disk, is inside an export. Adds to `paths` what else to try.
  bool is_export(const Path& path, std::deque<Path>& paths) const {
    rpc::XdrReader in = results();
    if (minor_version_ > 0 && succeeds(in)) in.fixed(nfs::proxy::kSequenceResultBytes);
    for (size_t step = 0; step < path.size() + 2; ++step) {
      if (!succeeds(in)) return !is_denial(status_);
    }
    in.fixed(in.u32() * nfs::kWordBytes);
    const bool is_on_disk = rpc::XdrReader(in.opaque(kAnyLength)).u64() > 0;
    if (!succeeds(in)) return true;
    in.u64();
    bool is_empty = true;
    for (; in.boolean(); is_empty = false) {
      in.u64();
      paths.emplace_front(path).emplace_back(rpc::as_text(in.opaque(kAnyLength)));
      in.fixed(in.u32() * nfs::kWordBytes);
      in.opaque(kAnyLength);
    }
    return is_empty && is_on_disk;
  }

  rpc::Client client_;
  rpc::XdrWriter out_;
  rpc::Client::Results results_;
  uint32_t status_ = 0;
  bool was_refused_ = false;
  uint32_t minor_version_ = 0;
  uint64_t client_id_ = 0;
  std::vector<std::byte> session_;
  uint32_t sequence_ = 0;
};

}  // namespace

io::Task<bool> may_use_version_3(io::Address nfs, io::Address mount, rpc::ClientOptions options) {
  constexpr rpc::Procedure kListExports = mount_procedure(5);
  rpc::Client mount_client(mount, options);
  rpc::Client nfs_client(nfs, options);
  const auto listed = co_await mount_client.call(kListExports, rpc::Bytes());
  if (!listed) co_return listed.error().code() != EACCES;
  const std::vector<std::string> paths = exports_in(*listed);
  for (size_t tried = 0; tried < paths.size(); ++tried) {
    if (tried == kMostPathsTried) co_return true;
    const bool is_open = co_await may_mount(mount_client, nfs_client, paths[tried]);
    if (is_open) co_return true;
  }
  co_return false;
}

io::Task<bool> may_use_version_4(io::Address nfs, rpc::ClientOptions options) {
  TreeWalk walk(nfs, options);
  const bool found = co_await walk.finds_export();
  co_await walk.close_session();
  co_return found;
}

}  // namespace server::doctor
