// A client that sends NFSv4 compounds word by word, so that they can also be wrong. It shares no
// encoding of arguments or results with the server.
#pragma once

#include <deque>

#include "nfs/v4/wire/status.h"
#include "tests/nfs/v3/client.h"

namespace testing_nfs4 {

using nfs::fs::Handle;
using nfs::v4::Status;
using testing_nfs::Words;
using testing_nfs::words_of;

enum Op : uint32_t {
  kAccess = 3,
  kClose = 4,
  kCommit = 5,
  kCreate = 6,
  kDelegReturn = 8,
  kGetAttr = 9,
  kGetFh = 10,
  kLink = 11,
  kLock = 12,
  kLockT = 13,
  kLockU = 14,
  kLookup = 15,
  kLookupP = 16,
  kNVerify = 17,
  kOpen = 18,
  kOpenConfirm = 20,
  kOpenDowngrade = 21,
  kPutFh = 22,
  kPutRootFh = 24,
  kRead = 25,
  kReadDir = 26,
  kReadLink = 27,
  kRemove = 28,
  kRename = 29,
  kRestoreFh = 31,
  kSaveFh = 32,
  kSetAttr = 34,
  kVerify = 37,
  kWrite = 38,
  kBindConn = 41,
  kExchangeId = 42,
  kCreateSession = 43,
  kDestroySession = 44,
  kFreeStateid = 45,
  kSequence = 53,
  kTestStateid = 55,
  kDestroyClientId = 57,
  kReclaimComplete = 58,
  kAllocate = 59,
  kCopy = 60,
  kDeallocate = 62,
  kSeek = 69,
  kGetXattr = 72,
  kSetXattr = 73,
  kListXattrs = 74,
  kRemoveXattr = 75,
};

inline constexpr uint32_t kForReading = 1;
inline constexpr uint32_t kForWriting = 2;
inline constexpr uint32_t kForBoth = 3;
inline constexpr uint32_t kNoDelegation = 0x400;
inline constexpr uint32_t kReadLock = 1;
inline constexpr uint32_t kWriteLock = 2;
inline constexpr uint32_t kWaitingWriteLock = 4;
inline constexpr uint64_t kToEnd = UINT64_MAX;
inline const Words kAnonymous = {0, 0, 0, 0};
inline const Words kNoAttributes = {0, 0};
inline const Words kNoCreate = {0};
inline const Words kByHandle = {4};
inline const Words kReclaim = {1, 0};

template <class... Fields>
Words op(Op number, const Fields&... fields) {
  return words_of(uint32_t{number}, fields...);
}

inline Words bitmap_of(std::initializer_list<uint32_t> attributes) {
  Words bitmap = {3, 0, 0, 0};
  for (const uint32_t attribute : attributes) bitmap[1 + attribute / 32] |= 1U << attribute % 32;
  return bitmap;
}

// A fattr4.
inline Words attributes(std::initializer_list<uint32_t> named, const Words& values) {
  return words_of(bitmap_of(named), static_cast<uint32_t>(values.size() * 4), values);
}

inline Words open_op(uint32_t access, uint32_t deny, const Words& how, const Words& claim,
                     std::string_view owner = "owner") {
  return op(kOpen, 0U, access, deny, uint64_t{0}, owner, how, claim);
}

inline Words lock_op(uint32_t type, uint64_t offset, uint64_t length, const Words& open,
                     std::string_view owner = "locker", bool reclaim = false) {
  return op(kLock, type, uint32_t{reclaim}, offset, length, 1U, 0U, open, 0U, uint64_t{0}, owner);
}

// Read it result by result, in order.
class Reply {
 public:
  explicit Reply(std::vector<std::byte> message) : bytes(std::move(message)), in(bytes) {
    rpc_status = rpc::decode_reply(in).value_or(rpc::Status::kNoReply);
    status = Status{in.u32()};
    text();
    count = in.u32();
    if (!in.ok()) status = Status::kServerFault;
  }
  Reply(Reply&&) = default;

  // Goes to the body of the next result of this operation, past those that have none.
  Reply& at(Op number) {
    while (in.ok() && in.u32() != number) EXPECT_EQ(in.u32(), 0U);
    in.u32();
    EXPECT_TRUE(in.ok()) << "no result of " << number << "; the status is "
                         << static_cast<int>(status);
    return *this;
  }
  Words words(size_t how_many) {
    Words read(how_many);
    for (uint32_t& word : read) word = in.u32();
    return read;
  }
  Words array() { return words(in.u32_up_to(1024)); }
  std::string text() { return std::string(in.string(rpc::kMaxMessageBytes)); }
  Handle handle() { return Handle(in.opaque(128)); }
  // Those of a fattr4.
  Words values() {
    array();
    return words(in.u32_up_to(4096) / 4);
  }

  std::vector<std::byte> bytes;
  rpc::XdrReader in;
  rpc::Status rpc_status;
  Status status;
  uint32_t count;
  uint32_t flags = 0;  // SEQUENCE's.
};

struct Opened {
  Status status = Status::kServerFault;
  Words stateid;
  Words attributes_set;
  Words delegation;  // Empty if it got none.
  Handle handle;
};

struct Callback {
  uint32_t operation = 0;
  Words arguments;
};

// It needs a loop on this thread.
class Client {
 public:
  Client(const io::Address& server, std::string its_name, std::string_view source = "127.0.0.1")
      : name(std::move(its_name)), connection_(server, source) {}

  // With no SEQUENCE before them.
  void send(const std::vector<Words>& operations) {
    const rpc::AuthSys credentials{.uid = uid, .gid = getegid()};
    rpc::XdrWriter out;
    rpc::encode_call(out, ++last_xid_, {100003, 4, 1}, &credentials);
    testing_nfs::put(out, words_of("tag", minor_version, static_cast<uint32_t>(operations.size())));
    for (const Words& operation : operations) testing_nfs::put(out, operation);
    EXPECT_TRUE(connection_.send(out.message()));
  }
  Reply receive() {
    std::vector<std::byte> record = next_record();
    for (; rpc::direction_of(record) == rpc::Direction::kCall; record = next_record()) {
      callbacks_.push_back(std::move(record));
    }
    return Reply(std::move(record));
  }
  Reply bare(const std::vector<Words>& operations) {
    send(operations);
    return receive();
  }

  Words sequence_op(uint32_t number, bool keep = false, uint32_t slot = 0) const {
    return op(kSequence, session, number, slot, slot, uint32_t{keep});
  }
  void begin_call(std::vector<Words> operations) {
    operations.insert(operations.begin(), sequence_op(++sequence));
    send(operations);
  }
  Reply finish_call() {
    Reply reply = receive();
    const Words result = reply.words(2);
    if (result[1] == 0) reply.flags = reply.words(9).back();
    return reply;
  }
  Reply call(std::vector<Words> operations) {
    begin_call(std::move(operations));
    return finish_call();
  }
  Status status_of(std::vector<Words> operations) { return call(std::move(operations)).status; }
  Reply on(const Handle& file, const Words& operation) {
    return call({op(kPutFh, file), operation});
  }

  Status exchange_id() {
    Reply reply = bare({op(kExchangeId, verifier, name, 0U, 0U, 0U)});
    if (reply.status != Status::kOk) return reply.status;
    id = reply.at(kExchangeId).in.u64();
    create_sequence = reply.in.u32();
    reply.words(4);
    server_owner = reply.text();
    return Status::kOk;
  }
  Status create_session() {
    const Words back = {0, 4096, 4096, 0, 2, 16, 0};
    const Words with_auth_sys = words_of(0x40000000U, 1U, 1U, 0U, "test", 0U, 0U, 0U);
    Reply reply = bare({op(kCreateSession, id, create_sequence, has_backchannel ? 2U : 0U, fore,
                           back, with_auth_sys)});
    if (reply.status != Status::kOk) return reply.status;
    session = reply.at(kCreateSession).words(4);
    reply.words(2);
    granted = reply.words(7);
    sequence = 0;
    ++create_sequence;
    return Status::kOk;
  }
  // As after a restart of the server, with its reclaims still to come.
  void connect() {
    ASSERT_EQ(exchange_id(), Status::kOk);
    ASSERT_EQ(create_session(), Status::kOk);
  }
  void finish_reclaiming() { EXPECT_EQ(status_of({op(kReclaimComplete, 0U)}), Status::kOk); }
  void mount() {
    connect();
    finish_reclaiming();
  }

  Handle look_up(std::initializer_list<std::string_view> path) {
    std::vector<Words> operations = {op(kPutRootFh)};
    for (const std::string_view component : path) operations.push_back(op(kLookup, component));
    operations.push_back(op(kGetFh));
    return call(operations).at(kGetFh).handle();
  }
  Words attribute(const Handle& file, uint32_t number) {
    return on(file, op(kGetAttr, bitmap_of({number}))).at(kGetAttr).values();
  }

  Opened open(const Handle& from, const Words& operation) {
    Reply reply = call({op(kPutFh, from), operation, op(kGetFh)});
    Opened opened{reply.status};
    if (reply.status != Status::kOk) return opened;
    opened.stateid = reply.at(kOpen).words(4);
    reply.words(6);
    opened.attributes_set = reply.array();
    const uint32_t delegation = reply.in.u32();
    if (delegation == 1) opened.delegation = reply.words(4);
    reply.words(delegation == 1 ? 5 : delegation == 3 ? 1 : 0);
    opened.handle = reply.at(kGetFh).handle();
    return opened;
  }
  Opened open(const Handle& file, uint32_t access, uint32_t deny = 0) {
    return open(file, open_op(access | kNoDelegation, deny, kNoCreate, kByHandle));
  }
  Status close(const Opened& file) { return on(file.handle, op(kClose, 0U, file.stateid)).status; }

  std::string read(const Handle& file, const Words& stateid) {
    Reply reply = on(file, op(kRead, stateid, uint64_t{0}, 1U << 20));
    reply.at(kRead).in.u32();
    return reply.text();
  }
  Status write(const Handle& file, const Words& stateid, std::string_view data) {
    return on(file, op(kWrite, stateid, uint64_t{0}, 0U, data)).status;
  }

  // Waits for one, and answers it.
  Callback take_callback() {
    if (callbacks_.empty()) callbacks_.push_back(next_record());
    const std::vector<std::byte> record = std::move(callbacks_.front());
    callbacks_.pop_front();
    rpc::CallHeader header;
    EXPECT_EQ(rpc::decode_call(record, header), rpc::Status::kSuccess);
    EXPECT_EQ(header.flavor, rpc::AuthFlavor::kSys);
    rpc::XdrReader in(rpc::Message{record}, header.size);
    in.fixed(16 + 40);  // The compound's header, and CB_SEQUENCE.
    Callback callback{in.u32()};
    while (in.remaining() > 0) callback.arguments.push_back(in.u32());

    rpc::XdrWriter out;
    rpc::encode_reply(out, header.xid, rpc::Status::kSuccess);
    testing_nfs::put(out, words_of(0U, "", 2U, 11U, 0U, session, Words(4), callback.operation, 0U));
    EXPECT_TRUE(connection_.send(out.message()));
    return callback;
  }

  std::string name;
  uint64_t verifier = 1;
  uint32_t minor_version = 2;
  uint32_t uid = geteuid();
  bool has_backchannel = true;
  // channel_attrs4, as Linux asks for them.
  Words fore = {0, (1 << 20) + 1044, (1 << 20) + 904, 7584, 8, 64, 0};

  uint64_t id = 0;
  uint32_t create_sequence = 0;
  std::string server_owner;
  Words session;
  Words granted;
  uint32_t sequence = 0;

 private:
  std::vector<std::byte> next_record() {
    return connection_.receive().value_or(std::vector<std::byte>());
  }

  testing_rpc::TestClient connection_;
  uint32_t last_xid_ = 0;
  std::deque<std::vector<std::byte>> callbacks_;
};

}  // namespace testing_nfs4
