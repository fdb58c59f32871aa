// A program whose procedures exercise each way that data can travel, and their client's side.
#pragma once

#include <algorithm>

#include "rpc/dispatch/callback_channel.h"
#include "tests/rpc/test_server.h"

namespace testing_rpc {

inline constexpr uint32_t kProbeProgram = 0x20000001;
// Follows the data in both directions, so that a misplaced item or pad shows.
inline constexpr uint32_t kTrailer = 0x7e57c0de;

enum class Probe : uint32_t {
  kNull,
  kPut,       // Data and trailer. Replies whether they are the pattern for the XID, and the size.
  kGet,       // A size. Replies with that much pattern as a bulk item, and the trailer.
  kList,      // The same, in the stream.
  kCount,     // Not idempotent. Waits for the gate, then replies how many of these have run.
  kCallBack,  // Sends a call to the client first.
};

inline void fill_pattern(std::span<std::byte> into, uint32_t seed) {
  constexpr size_t kPeriod = 251;  // A prime, so that it lines up with no segment.
  for (size_t i = 0; i < std::min(kPeriod, into.size()); ++i) {
    into[i] = static_cast<std::byte>(1 + (seed + i * 7) % 255);
  }
  for (size_t done = kPeriod; done < into.size(); done *= 2) {
    std::memcpy(&into[done], into.data(), std::min(done, into.size() - done));
  }
}

inline std::vector<std::byte> pattern(size_t bytes, uint32_t seed) {
  std::vector<std::byte> data(bytes);
  fill_pattern(data, seed);
  return data;
}

inline bool is_pattern(rpc::Bytes data, uint32_t seed) {
  return rpc::as_text(data) == rpc::as_text(pattern(data.size(), seed));
}

inline std::vector<std::byte> callback_with(uint32_t xid) {
  rpc::XdrWriter callback;
  rpc::encode_call(callback, xid, {kProbeProgram, 1, 0});
  return callback.message().flatten();
}

class ProbeProgram final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override {
    static constexpr std::string_view kNames[] = {"NULL", "PUT", "GET", "LIST", "COUNT"};
    return {kProbeProgram, {2, 3}, "probe", kNames};
  }

  bool needs_reply_cache(const rpc::Call& call) const override {
    return Probe{call.header.procedure.number} == Probe::kCount;
  }

  io::Task<rpc::Status> handle(rpc::Call& call) override {
    rpc::XdrReader in = call.arguments();
    const uint32_t xid = call.header.xid;
    const Probe procedure{call.header.procedure.number};
    if (procedure == Probe::kPut) {
      const rpc::Bytes data = in.opaque(rpc::kMaxMessageBytes);
      call.reply.boolean(in.u32() == kTrailer && is_pattern(data, xid));
      call.reply.u32(static_cast<uint32_t>(data.size()));
    } else if (procedure == Probe::kGet) {
      const size_t bytes = in.u32_up_to(1 << 20);
      const bool reserved = co_await call.reserve(bytes);
      if (!reserved) co_return rpc::Status::kDisconnect;
      rdmapool::Slice data = rpc::part_of(call.reply_memory(), 0, bytes);
      fill_pattern(data.bytes(), xid);
      call.reply.bulk_opaque(std::move(data));
      call.reply.u32(kTrailer);
    } else if (procedure == Probe::kList) {
      call.reply.opaque(pattern(in.u32_up_to(1 << 20), xid));
      call.reply.u32(kTrailer);
    } else if (procedure == Probe::kCount) {
      const uint32_t mine = ++counted;
      while (!gate_open_) co_await gate_.wait();
      call.reply.u32(mine);
    } else if (procedure == Probe::kCallBack) {
      call_back(call.connection().shared_from_this(), ~xid);
    } else if (procedure != Probe::kNull) {
      co_return rpc::Status::kProcedureUnavailable;
    }
    co_return in.ok() ? rpc::Status::kSuccess : rpc::Status::kGarbageArguments;
  }

  void on_closed(rpc::Connection& /*connection*/) override { ++closed; }

  void set_gate(bool open) {
    gate_open_ = open;
    gate_.notify_all();
  }

  uint32_t counted = 0;
  uint32_t closed = 0;
  std::vector<uint32_t> replied_xids;

 private:
  io::Detached call_back(std::shared_ptr<rpc::Connection> client, uint32_t xid) {
    auto calling = client->callbacks()->call(callback_with(xid));
    const auto reply = co_await calling;
    if (reply) replied_xids.push_back(rpc::load_u32(reply->data()));
  }

  bool gate_open_ = true;
  io::Condition gate_;
};

inline rpc::XdrWriter probe_call(uint32_t xid, Probe procedure,
                                 std::optional<size_t> size = std::nullopt) {
  rpc::XdrWriter call;
  rpc::encode_call(call, xid, {kProbeProgram, 3, static_cast<uint32_t>(procedure)});
  if (procedure == Probe::kPut) {
    call.opaque(pattern(size.value_or(0), xid));
    call.u32(kTrailer);
  } else if (size) {
    call.u32(static_cast<uint32_t>(*size));
  }
  return call;
}

// The whole reply that a successful kPut, kGet or kList must get.
inline std::vector<std::byte> probe_reply(uint32_t xid, Probe procedure, size_t size = 0) {
  rpc::XdrWriter reply;
  rpc::encode_reply(reply, xid, rpc::Status::kSuccess);
  if (procedure == Probe::kPut) reply.boolean(true);
  if (procedure == Probe::kPut || procedure == Probe::kCount)
    reply.u32(static_cast<uint32_t>(size));
  if (procedure == Probe::kGet || procedure == Probe::kList) {
    reply.opaque(pattern(size, xid));
    reply.u32(kTrailer);
  }
  return reply.message().flatten();
}

// Quicker than ==, unoptimised, and prints no megabytes.
inline bool same(const std::optional<std::vector<std::byte>>& got, rpc::Bytes expected) {
  return got && rpc::as_text(*got) == rpc::as_text(expected);
}

// Sizes around 1 KiB, 4 KiB and 1 MiB, with every remainder mod 4.
inline constexpr size_t kProbeSizes[] = {0,    1,    2,     3,       900,     1021,    1022,   1023,
                                         1024, 1025, 3999,  4093,    4094,    4095,    4096,   4097,
                                         4098, 5001, 65539, 1048573, 1048574, 1048575, 1048576};

class ProbeServer : public TestServer {
 public:
  explicit ProbeServer(size_t pool_mebibytes = 64, rpc::EndpointSettings settings = {})
      : TestServer(small_pool(pool_mebibytes), std::move(settings)) {
    endpoint.add(program);
  }
  ~ProbeServer() {
    program.set_gate(true);
    stop();
    EXPECT_EQ(pool->stats().in_use_bytes, 0);
    EXPECT_TRUE(memory->stats().clients.empty());
  }

  ProbeProgram program;
};

}  // namespace testing_rpc
