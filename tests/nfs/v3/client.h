// A client that sends NFSv3, MOUNT and NFSACL calls word by word, so that they can also be wrong.
// It shares no encoding of arguments or results with the server.
#pragma once

#include <unistd.h>

#include "nfs/v3/mount/program.h"
#include "nfs/v3/protocol.h"
#include "tests/rpc/test_server.h"

namespace testing_nfs {

using nfs::fs::Handle;
using nfs::v3::Procedure;
using nfs::v3::Status;

inline constexpr uint32_t kUnstable = 0;
inline constexpr uint32_t kFileSync = 2;
inline constexpr uint32_t kUnchecked = 0;
inline constexpr uint32_t kGuarded = 1;
inline constexpr uint32_t kExclusive = 2;

// Words that go on the wire as they are.
using Words = std::vector<uint32_t>;

// Forms of sattr3.
inline const Words kSetNothing = {0, 0, 0, 0, 0, 0};
inline Words set_mode(uint32_t mode) { return {1, mode, 0, 0, 0, 0, 0}; }
inline Words set_size(uint32_t bytes) { return {0, 0, 0, 1, 0, bytes, 0, 0}; }

inline void put(rpc::XdrWriter& out, uint32_t value) { out.u32(value); }
inline void put(rpc::XdrWriter& out, uint64_t value) { out.u64(value); }
inline void put(rpc::XdrWriter& out, std::string_view text) { out.string(text); }
inline void put(rpc::XdrWriter& out, const Handle& handle) { out.opaque(handle.bytes()); }
inline void put(rpc::XdrWriter& out, const Words& words) {
  for (const uint32_t word : words) out.u32(word);
}

template <class... Fields>
Words words_of(const Fields&... fields) {
  rpc::XdrWriter out;
  (put(out, fields), ...);
  Words words;
  for (rpc::XdrReader in(out.xdr()); in.remaining() > 0;) words.push_back(in.u32());
  return words;
}

// Times are as on the wire: seconds in the high word, nanoseconds in the low.
struct FileAttributes {
  uint32_t type, mode, links, uid, gid;
  uint64_t size, used, device, file_system_id, file_id, accessed, modified, changed;
};

struct WeakAttributes {
  uint64_t size, modified, changed;
};

struct CacheData {
  std::optional<WeakAttributes> before;
  std::optional<FileAttributes> after;
};

struct ListedEntry {
  uint64_t file_id;
  std::string name;
  uint64_t cookie;
  std::optional<FileAttributes> attributes;
  std::optional<Handle> handle;
};

struct Page {
  std::vector<ListedEntry> entries;
  bool is_last = false;
};

// Read it field by field, in order.
class Reply {
 public:
  explicit Reply(std::vector<std::byte> message) : bytes(std::move(message)), in(bytes) {
    rpc_status = rpc::decode_reply(in).value_or(rpc::Status::kNoReply);
  }
  Reply(Reply&&) = default;

  Status status() {
    const Status status{in.u32()};
    return in.ok() ? status : Status::kServerFault;
  }
  Handle handle() { return Handle(in.opaque(Handle::kMaxBytes)); }
  std::string text() { return std::string(in.string(rpc::kMaxMessageBytes)); }
  FileAttributes attributes() {
    return {in.u32(), in.u32(), in.u32(), in.u32(), in.u32(), in.u64(), in.u64(),
            in.u64(), in.u64(), in.u64(), in.u64(), in.u64(), in.u64()};
  }
  std::optional<FileAttributes> post_op() {
    return in.boolean() ? std::optional(attributes()) : std::nullopt;
  }
  CacheData cache_data() {
    CacheData data;
    if (in.boolean()) data.before = WeakAttributes{in.u64(), in.u64(), in.u64()};
    data.after = post_op();
    return data;
  }
  // All of a successful listing.
  Page page(Procedure procedure) {
    EXPECT_EQ(status(), Status::kOk);
    EXPECT_TRUE(post_op());
    in.u64();
    Page page;
    while (in.boolean()) {
      ListedEntry& entry = page.entries.emplace_back(ListedEntry{in.u64(), text(), in.u64()});
      if (procedure == Procedure::kReaddir) continue;
      entry.attributes = post_op();
      if (in.boolean()) entry.handle = handle();
    }
    page.is_last = in.boolean() || !in.ok();
    EXPECT_TRUE(is_finished());
    return page;
  }
  bool is_finished() const { return in.ok() && in.remaining() == 0; }

  std::vector<std::byte> bytes;
  rpc::XdrReader in;
  rpc::Status rpc_status;
};

// Calls as the user that runs the test. It needs a loop on this thread.
class Client {
 public:
  explicit Client(const io::Address& server, std::string_view source = "127.0.0.1")
      : connection_(server, source) {}

  template <class... Fields>
  Reply call(const rpc::Procedure& procedure, const Fields&... fields) {
    const rpc::AuthSys credentials{.uid = geteuid(), .gid = getegid()};
    last_call.clear();
    rpc::encode_call(last_call, next_xid(), procedure, &credentials);
    (put(last_call, fields), ...);
    return send(last_call);
  }
  template <class... Fields>
  Reply call(Procedure procedure, const Fields&... fields) {
    return call(rpc::Procedure{100003, 3, static_cast<uint32_t>(procedure)}, fields...);
  }
  template <class... Fields>
  Reply call(nfs::v3::mount::Procedure procedure, const Fields&... fields) {
    return call(rpc::Procedure{100005, 3, static_cast<uint32_t>(procedure)}, fields...);
  }

  template <class... Fields>
  Status status_of(const Fields&... procedure_and_fields) {
    return call(procedure_and_fields...).status();
  }

  Reply send(const rpc::XdrWriter& message) {
    return Reply(connection_.exchange(message).value_or(std::vector<std::byte>()));
  }

  // These expect success.

  Handle mount(std::string_view path) {
    Reply reply = call(nfs::v3::mount::Procedure::kMount, path);
    EXPECT_EQ(reply.status(), Status::kOk) << path;
    return reply.handle();
  }
  Handle look_up(const Handle& directory, std::string_view name) {
    Reply reply = call(Procedure::kLookup, directory, name);
    EXPECT_EQ(reply.status(), Status::kOk) << name;
    return reply.handle();
  }
  FileAttributes attributes_of(const Handle& file) {
    Reply reply = call(Procedure::kGetattr, file);
    EXPECT_EQ(reply.status(), Status::kOk);
    return reply.attributes();
  }

  Reply list(Procedure procedure, const Handle& directory, uint64_t cookie, uint32_t bytes) {
    const Words counts(procedure == Procedure::kReaddir ? 1 : 2, bytes);
    return call(procedure, directory, cookie, uint64_t{0}, counts);
  }

  rpc::XdrWriter last_call;

 private:
  // Shared, since the reply cache does not tell one host's connections apart.
  static uint32_t next_xid() {
    static uint32_t last = 0;
    return ++last;
  }

  testing_rpc::TestClient connection_;
};

}  // namespace testing_nfs
