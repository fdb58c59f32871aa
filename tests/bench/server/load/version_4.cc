// NFSv4.1 (RFC 8881), with one session whose slots are the client's lanes.
#include <unistd.h>

#include "io/text.h"
#include "tests/bench/server/load/dialect.h"

namespace load {
namespace {

class Version4 final : public Dialect {
 public:
  Version4(Client& client, const std::string& folder) : client_(client) {
    start_session();
    const auto names = io::path_components(folder);
    rpc::XdrWriter& out = begin(first_lane(), static_cast<uint32_t>(names.size()) + 3);
    add(out, {kReclaimComplete, 0, kPutRoot});
    for (const std::string_view name : names) {
      out.u32(kLookUp);
      out.string(name);
    }
    out.u32(kGetHandle);
    client_.call([&](rpc::XdrReader& in) {
      skip_to_results(in, names.size() + 3);
      folder_ = in.string(kMaxHandleBytes);
    });
  }

  File open(const std::string& name) override {
    rpc::XdrWriter& out = begin(first_lane(), 3, folder_);
    add_open(out, "files");
    add(out, {0, 0});  // It exists, and is opened by its name.
    out.string(name);
    out.u32(kGetHandle);
    File file;
    client_.call([&](rpc::XdrReader& in) {
      skip_to_results(in, 2);
      file.stateid = rpc::as_text(in.fixed(16));
      in.fixed(24);  // The folder's change, and flags.
      in.fixed(size_t{4} * in.u32());
      const uint32_t delegation = in.u32();
      require(delegation == 0 || (delegation == 3 && in.u32() == 0), "declining a delegation");
      in.fixed(8);
      file.handle = in.string(kMaxHandleBytes);
    });
    return file;
  }

  void send(Lane& lane, const Operation& operation) override {
    if (operation.action == Action::kGetAttributes) {
      add_attribute_mask(add(begin(lane, 2, operation.file->handle), {kGetAttributes}));
    } else if (operation.action == Action::kRemove) {
      add(begin(lane, 2, folder_), {kRemove}).string(operation.name);
    } else if (operation.action == Action::kCreate) {
      rpc::XdrWriter& out = begin(lane, 3, folder_);
      add_open(out, "lane " + std::to_string(lane.index));
      add(out, {1, 1, 2, 0, 2, 4, 0644, 0});  // Guarded, with only a mode, and by its name.
      out.string(operation.name);
      add(out, {kClose, 0, 1, 0, 0, 0});  // The current stateid.
    } else {
      const bool writes = operation.action == Action::kWrite;
      rpc::XdrWriter& out = add(begin(lane, 2, operation.file->handle), {writes ? kWrite : kRead});
      out.fixed(rpc::as_bytes(operation.file->stateid));
      out.u64(operation.offset);
      if (writes) {
        add(out, {0}).string(operation.block);  // Unstable.
      } else {
        out.u32(static_cast<uint32_t>(operation.block.size()));
      }
    }
    client_.send(lane);
  }

  void check(const Operation& operation, rpc::XdrReader& in) override {
    skip_to_results(in, 2);
    if (operation.action != Action::kRead) return;
    in.boolean();
    require(in.u32() == operation.block.size(), "a whole READ");
  }

  size_t list_page() override {
    if (is_listed_) return 0;
    rpc::XdrWriter& out = add(begin(first_lane(), 2, folder_), {kList});
    out.u64(cookie_);
    out.u64(verifier_);
    add_attribute_mask(add(out, {kPageBytes, kPageBytes}), kHandleAttribute);
    size_t entries = 0;
    client_.call([&](rpc::XdrReader& in) {
      skip_to_results(in, 2);
      verifier_ = in.u64();
      for (; in.boolean(); ++entries) {
        cookie_ = in.u64();
        in.opaque(kMaxNameBytes);
        in.fixed(size_t{4} * in.u32());
        in.opaque(kPageBytes);
      }
      is_listed_ = in.boolean();
    });
    return entries;
  }

 private:
  enum Code : uint8_t {
    kClose = 4,
    kGetAttributes = 9,
    kGetHandle = 10,
    kLookUp = 15,
    kOpen = 18,
    kPutHandle = 22,
    kPutRoot = 24,
    kRead = 25,
    kList = 26,
    kRemove = 28,
    kWrite = 38,
    kExchangeId = 42,
    kCreateSession = 43,
    kSequence = 53,
    kReclaimComplete = 58,
  };
  static constexpr uint32_t kHandleAttribute = 1U << 19;

  static rpc::XdrWriter& add(rpc::XdrWriter& out, std::initializer_list<uint32_t> words) {
    for (const uint32_t word : words) out.u32(word);
    return out;
  }

  // What Linux asks for in a stat.
  static void add_attribute_mask(rpc::XdrWriter& out, uint32_t more = 0) {
    add(out, {2, 0x0010011a | more, 0x00b0a23a});
  }

  void add_open(rpc::XdrWriter& out, std::string_view owner) const {
    constexpr uint32_t kBothWaysWithNoDelegation = 0x403;
    add(out, {kOpen, 0, kBothWaysWithNoDelegation, 0}).u64(client_id_);
    out.string(owner);
  }

  static void skip_header(rpc::XdrReader& in) {
    const uint32_t status = in.u32();
    if (status != 0) require(false, "a COMPOUND, with status " + std::to_string(status) + ",");
    in.fixed(8);  // The empty tag, and the count.
  }

  // Of the operation that comes `position` after SEQUENCE. Those between have no results.
  static void skip_to_results(rpc::XdrReader& in, size_t position) {
    skip_header(in);
    in.fixed(8 + 36 + 8 * position);
  }

  Lane& first_lane() { return client_.lanes().front(); }

  rpc::XdrWriter& begin_compound(Lane& lane, uint32_t operations) {
    return add(client_.begin(lane, kNfsProgram, 4, 1), {0, 1, operations});
  }

  // `operations` does not count the SEQUENCE, but does count the PUTFH of a `handle`.
  rpc::XdrWriter& begin(Lane& lane, uint32_t operations, std::string_view handle = {}) {
    rpc::XdrWriter& out = add(begin_compound(lane, operations + 1), {kSequence});
    out.fixed(rpc::as_bytes(session_));
    add(out, {lane.calls + 1, lane.index, static_cast<uint32_t>(client_.lanes().size()) - 1, 0});
    if (!handle.empty()) add(out, {kPutHandle}).string(handle);
    return out;
  }

  void start_session() {
    rpc::XdrWriter& out = add(begin_compound(first_lane(), 1), {kExchangeId, 0, 1});
    out.string("nfs-load " + std::to_string(getpid()));
    add(out, {0, 0, 0});
    uint32_t sequence = 0;
    client_.call([&](rpc::XdrReader& in) {
      skip_header(in);
      in.fixed(8);
      client_id_ = in.u64();
      sequence = in.u32();
    });

    constexpr uint32_t kMostBytes = (1 << 20) + 1024;
    const auto slots = static_cast<uint32_t>(client_.lanes().size());
    add(begin_compound(first_lane(), 1), {kCreateSession}).u64(client_id_);
    add(out, {sequence, 0});
    add(out, {0, kMostBytes, kMostBytes, 4096, 32, slots, 0});  // The fore channel.
    add(out, {0, 4096, 4096, 0, 2, 1, 0});  // The back channel, which is unused.
    add(out, {0x40000000, 1, 0});
    client_.call([&](rpc::XdrReader& in) {
      skip_header(in);
      in.fixed(8);
      session_ = rpc::as_text(in.fixed(16));
      in.fixed(28);
      require(in.u32() >= slots, "getting a slot for each call");
    });
    first_lane().calls = 0;
  }

  Client& client_;
  uint64_t client_id_ = 0;
  std::string session_;
  std::string folder_;
  uint64_t cookie_ = 0;
  uint64_t verifier_ = 0;
  bool is_listed_ = false;
};

}  // namespace

std::unique_ptr<Dialect> version_4(Client& client, const std::string& folder) {
  return std::make_unique<Version4>(client, folder);
}

}  // namespace load
