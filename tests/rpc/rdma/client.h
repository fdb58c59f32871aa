// An RPC-over-RDMA client that can also send what a kernel never would. It encodes and decodes
// headers by itself, so that it checks the server's code and does not share it.
#pragma once

#include <list>

#include "rpc/rdma/settings.h"
#include "rpc/rdma/wire.h"
#include "tests/rpc/probe_program.h"

namespace testing_rpc {

using rpc::rdma::Segment;
using Data = std::vector<std::byte>;

// The client's end of a connection, on the fake fabric or on a device. Nothing here waits.
class Peer {
 public:
  virtual ~Peer() = default;

  // Lets the server read and write `memory`, which must outlive the peer.
  virtual Segment expose(std::span<std::byte> memory) = 0;
  virtual void send(rpc::Bytes message) = 0;
  virtual std::optional<Data> try_receive() = 0;
  virtual bool is_connected() = 0;
  // Refused or disconnected.
  virtual bool is_over() = 0;
  virtual Data server_private_data() = 0;
};

// A server, and a way to connect to it.
class Fabric {
 public:
  virtual ~Fabric() = default;
  virtual std::unique_ptr<Peer> connect(rpc::Bytes private_data) = 0;
};

// What a suite runs on.
struct Rig {
  std::string_view card;
  bool shares_receives = false;
};

inline void PrintTo(const Rig& rig, std::ostream* out) {
  *out << rig.card << (rig.shares_receives ? "_shared" : "_own");
}

// Each program that runs the protocol tests defines these.
std::vector<Rig> rigs();
std::unique_ptr<Fabric> make_fabric(ProbeServer& server, const rpc::rdma::Settings& settings,
                                    std::string_view card);

struct WireHeader {
  static constexpr uint32_t kMessage = 0;
  static constexpr uint32_t kNoMessage = 1;
  static constexpr uint32_t kError = 4;

  uint32_t xid = 0;
  uint32_t version = 1;
  uint32_t credits = 128;
  uint32_t type = kMessage;
  std::vector<std::pair<uint32_t, Segment>> reads;  // With their positions.
  std::vector<std::vector<Segment>> writes;
  std::optional<std::vector<Segment>> reply_chunk;
  Data body;  // For kError, all that follows the type.

  Data encode() const {
    rpc::XdrWriter out;
    const auto put_segment = [&](const Segment& segment) {
      out.u32(segment.key);
      out.u32(segment.bytes);
      out.u64(segment.address);
    };
    const auto put_chunk = [&](const std::vector<Segment>& chunk) {
      out.u32(1);
      out.u32(static_cast<uint32_t>(chunk.size()));
      for (const Segment& segment : chunk) put_segment(segment);
    };
    for (const uint32_t word : {xid, version, credits, type}) out.u32(word);
    for (const auto& [position, segment] : reads) {
      out.u32(1);
      out.u32(position);
      put_segment(segment);
    }
    out.u32(0);
    for (const auto& chunk : writes) put_chunk(chunk);
    out.u32(0);
    reply_chunk ? put_chunk(*reply_chunk) : out.u32(0);
    out.fixed(body);
    return out.message().flatten();
  }

  static WireHeader decode(rpc::Bytes bytes) {
    rpc::XdrReader in(bytes);
    const auto get_chunk = [&] {
      std::vector<Segment> chunk(in.u32_up_to(1000));
      for (Segment& segment : chunk) segment = {in.u32(), in.u32(), in.u64()};
      return chunk;
    };
    WireHeader header{in.u32(), in.u32(), in.u32(), in.u32()};
    if (header.type != kError) {
      EXPECT_FALSE(in.boolean()) << "a reply has a read list";
      while (in.boolean()) header.writes.push_back(get_chunk());
      if (in.boolean()) header.reply_chunk = get_chunk();
    }
    EXPECT_TRUE(in.ok());
    header.body.assign(bytes.begin() + static_cast<ptrdiff_t>(in.position()), bytes.end());
    return header;
  }
};

// How a call travels.
struct Shape {
  bool data_chunk = false;  // A read chunk for kPut, a write chunk for kGet.
  bool padded_chunk = false;
  bool position_zero = false;
  size_t reply_chunk_bytes = 0;
  size_t segment_bytes = 131072;
};

class RdmaClient {
 public:
  static constexpr std::byte kUntouched{0};

  RdmaClient(ProbeServer& server, Fabric& fabric, rpc::Bytes private_data = linux_private_data())
      : server_(server), peer_(fabric.connect(private_data)) {
    EXPECT_TRUE(server.run_until([&] { return peer_->is_connected() || peer_->is_over(); }));
  }

  static Data linux_private_data() {
    rpc::XdrWriter out;
    out.u64(0xf6ab0e18'01'00'03'03);
    return out.message().flatten();
  }

  Peer& peer() { return *peer_; }

  // Segments over new memory that holds `content`, and then kUntouched up to `bytes`.
  std::vector<Segment> offer(size_t bytes, size_t segment_bytes, rpc::Bytes content = {}) {
    Data& memory = memory_.emplace_back(bytes + 1, kUntouched);
    std::copy(content.begin(), content.end(), memory.begin());
    const Segment whole = peer_->expose(memory);
    std::vector<Segment> segments;
    size_t done = 0;
    do {
      const size_t length = std::min(segment_bytes, bytes - done);
      segments.push_back({whole.key, static_cast<uint32_t>(length), whole.address + done});
      done += length;
    } while (done < bytes);
    return segments;
  }

  WireHeader prepare(uint32_t xid, Probe procedure, size_t size, const Shape& shape = {}) {
    WireHeader call{.xid = xid, .body = probe_call(xid, procedure, size).message().flatten()};
    std::vector<Segment> data_segments;
    if (procedure == Probe::kPut && shape.data_chunk) {
      const auto data = call.body.begin() + kArgumentsStart + 4;
      data_segments = offer(shape.padded_chunk ? rpc::padded(size) : size, shape.segment_bytes,
                            rpc::Bytes(data, size));
      call.body.erase(data, data + static_cast<ptrdiff_t>(rpc::padded(size)));
    }
    if (shape.position_zero) {
      call.type = WireHeader::kNoMessage;
      const Data whole = std::exchange(call.body, {});
      for (const Segment& segment : offer(whole.size(), shape.segment_bytes, whole)) {
        call.reads.emplace_back(0, segment);
      }
    }
    for (const Segment& segment : data_segments)
      call.reads.emplace_back(kArgumentsStart + 4, segment);
    if (procedure == Probe::kGet && shape.data_chunk) {
      call.writes.push_back(offer(size, shape.segment_bytes));
      if (size % 4 != 0) call.writes.back().push_back(offer(4, 4).front());  // As Linux does.
    }
    if (shape.reply_chunk_bytes > 0) {
      call.reply_chunk = offer(shape.reply_chunk_bytes, shape.segment_bytes);
    }
    return call;
  }

  void send(const WireHeader& call) { peer_->send(call.encode()); }

  // None if the connection is over.
  std::optional<WireHeader> receive() {
    std::optional<Data> message;
    EXPECT_TRUE(server_.run_until([&] {
      message = peer_->try_receive();
      return message || peer_->is_over();
    }));
    return message ? std::optional(WireHeader::decode(*message)) : std::nullopt;
  }

  std::optional<WireHeader> exchange(const WireHeader& call) {
    send(call);
    return receive();
  }

  // The RPC reply, put together from wherever the header says that it is.
  static Data assemble(const WireHeader& reply) {
    Data whole = reply.type == WireHeader::kNoMessage ? written_to(*reply.reply_chunk) : reply.body;
    if (reply.type == WireHeader::kMessage && reply.reply_chunk) {
      EXPECT_TRUE(written_to(*reply.reply_chunk).empty());
    }
    if (!reply.writes.empty() && whole.size() >= kResultsStart + 4) {
      Data data = written_to(reply.writes.front());
      data.resize(rpc::padded(data.size()));
      whole.insert(whole.begin() + kResultsStart + 4, data.begin(), data.end());
    }
    return whole;
  }

  bool round_trip(uint32_t xid, Probe procedure, size_t size, const Shape& shape = {}) {
    const auto reply = exchange(prepare(xid, procedure, size, shape));
    return reply && reply->xid == xid && same(assemble(*reply), probe_reply(xid, procedure, size));
  }

  static rpc::Bytes bytes_of(const Segment& segment) {
    return {reinterpret_cast<const std::byte*>(segment.address), segment.bytes};
  }

 private:
  static constexpr uint32_t kArgumentsStart = 40;
  static constexpr uint32_t kResultsStart = 24;

  static Data written_to(const std::vector<Segment>& chunk) {
    Data data;
    for (const Segment& segment : chunk) {
      const rpc::Bytes bytes = bytes_of(segment);
      data.insert(data.end(), bytes.begin(), bytes.end());
    }
    return data;
  }

  ProbeServer& server_;
  std::list<Data> memory_;
  std::unique_ptr<Peer> peer_;
};

}  // namespace testing_rpc
