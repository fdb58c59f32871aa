// A proxy with a cache, before an upstream that serves files from memory with NFS 3 and 4.1.
#pragma once

#include <map>

#include "tests/nfs/proxy/fixture.h"

namespace testing_upstream {

inline constexpr uint32_t kBlock = 64 << 10;
inline constexpr uint32_t kAccessDenied = 13;

struct ModelFile {
  Wire data;
  uint32_t changed_seconds = 0;
  uint32_t changes = 0;  // Stands in for the nanoseconds.
  std::optional<uint32_t> only_reader;
};

struct Reading {
  ChunkedCall* call = nullptr;
  uint32_t version = 3;
};

struct ReadResult {
  uint32_t status = 0;
  Wire data;
  bool at_end = false;
};

class CachingProxy : public ProxyTest {
 protected:
  explicit CachingProxy(size_t pool_mebibytes = 64) : ProxyTest(pool_mebibytes) {
    settings.cache.size_bytes = 32 * kBlock;
  }

  static uint32_t seconds_ago(uint32_t seconds) {
    return static_cast<uint32_t>(time(nullptr)) - seconds;
  }

  // It was last changed an hour ago.
  ModelFile& add_file(uint32_t number, size_t bytes) {
    Wire data = noise(bytes + number);
    data.resize(bytes);
    return files[number] = {std::move(data), seconds_ago(3600)};
  }

  static void change(ModelFile& file, size_t offset) {
    file.data[offset] = ~file.data[offset];
    file.changed_seconds = seconds_ago(0);
    ++file.changes;
  }

  Builder call_on(uint32_t file, nfs::Procedure3 procedure) {
    return Builder::call(++last_xid_, nfs3(procedure), &user).words({4, file});
  }

  Reading begin_read(uint32_t version, uint32_t file, uint32_t offset, uint32_t bytes) {
    Builder head = version == 3 ? call_on(file, nfs::Procedure3::kRead)
                                : Builder::call(++last_xid_, kCompound, &user)
                                      .words({0, 1, 3})
                                      .operation(Operation4::kSequence)
                                      .fixed(28)
                                      .words({0})
                                      .operation(Operation4::kPutHandle)
                                      .words({4, file})
                                      .operation(Operation4::kRead)
                                      .fixed(16);
    return {&submit(std::move(head).words({0, offset, bytes}).wire(), {bytes}), version};
  }

  // Takes one call, if the proxy has sent any, and gives its answer as of now.
  std::optional<Wire> take_call() {
    if (stats().forwarded_calls == calls_taken) return std::nullopt;
    ++calls_taken;
    return answer_to(link().receive().value());
  }

  // Waits for the next call.
  Wire answer_to_hold_back() {
    EXPECT_TRUE(count_reaches(&nfs::proxy::Stats::forwarded_calls, calls_taken + 1));
    return take_call().value();
  }

  Wire finish(ChunkedCall& call) {
    while (!call.answered) {
      EXPECT_TRUE(
          server.run_until([&] { return call.answered || stats().forwarded_calls > calls_taken; }));
      if (const auto answer = take_call()) link().send(*answer);
    }
    Wire reply = call.reply();
    call.call.reset();
    return reply;
  }

  ReadResult finish(const Reading& reading) {
    const Wire reply = finish(*reading.call);
    rpc::XdrReader in(reply);
    EXPECT_EQ(rpc::decode_reply(in), rpc::Status::kSuccess);
    ReadResult result{in.u32()};
    if (result.status != 0) return result;
    if (reading.version == 3) {
      in.fixed(4 + nfs::kAttributes3Bytes + 4);
    } else {
      EXPECT_EQ(in.u64(), 3U) << "an empty tag, and the client's own three results";
      in.fixed(44 + 8 + 8);
    }
    result.at_end = in.boolean();
    const rpc::Bytes data = in.opaque(SIZE_MAX);
    result.data.assign(data.begin(), data.end());
    EXPECT_TRUE(in.ok() && in.remaining() == 0);
    return result;
  }

  // As a client does, it asks for the rest after a short reply.
  Wire read(uint32_t version, uint32_t file, uint32_t offset = 0, uint32_t bytes = UINT32_MAX) {
    Wire all;
    for (bool at_end = false; !at_end && all.size() < bytes;) {
      const auto done = static_cast<uint32_t>(all.size());
      const ReadResult part =
          finish(begin_read(version, file, offset + done, std::min(bytes - done, kBlock)));
      if (part.status != 0 || (part.data.empty() && !part.at_end))
        throw std::runtime_error("a READ failed");
      all.insert(all.end(), part.data.begin(), part.data.end());
      at_end = part.at_end;
    }
    return all;
  }

  // In blocks, rounded down.
  size_t cost_of_reading(uint32_t file, uint32_t version = 3) {
    const size_t before = sent_bytes;
    EXPECT_TRUE(read(version, file) == files.at(file).data);
    return (sent_bytes - before) / kBlock;
  }

  std::map<uint32_t, ModelFile> files;
  rpc::AuthSys user = kAlice;
  size_t sent_bytes = 0;  // Of file data.
  uint64_t calls_taken = 0;
  std::map<uint32_t, ModelFile> file_when_answered;  // By XID, if `keeps_history`.
  bool keeps_history = false;

 private:
  static Builder with_attributes(Builder&& out, const ModelFile& file) {
    return std::move(out)
        .words({1, 0644, 1, 0, 0, 0, static_cast<uint32_t>(file.data.size())})
        .fixed(40)
        .words({file.changed_seconds, file.changes, file.changed_seconds, file.changes});
  }

  Wire answer_to(const Wire& call) {
    const rpc::CallHeader header = header_of(call);
    const bool is_compound = header.procedure == kCompound;
    rpc::XdrReader in(rpc::Message{call}, header.size);
    in.fixed(is_compound ? 12 + 36 + 8 : 4);
    ModelFile& file = files.at(in.u32());
    if (keeps_history) file_when_answered[header.xid] = file;
    Builder out = Builder::reply(header.xid);
    if (header.procedure == kGetattr)
      return with_attributes(std::move(out).words({0}), file).wire();
    if (header.procedure == kWrite) {
      file.data[in.u32()] ^= std::byte{1};  // Its version lags.
      return std::move(out).words({0, 0, 0}).wire();
    }
    if (file.only_reader.value_or(header.sys.uid) != header.sys.uid) {
      return std::move(out).words({kAccessDenied, 0}).wire();
    }

    in.fixed(is_compound ? 20 : 0);
    const size_t offset = std::min<size_t>(in.u64(), file.data.size());
    const auto bytes = static_cast<uint32_t>(std::min<size_t>(in.u32(), file.data.size() - offset));
    const Wire data(file.data.data() + offset, file.data.data() + offset + bytes);
    const bool at_end = offset + bytes == file.data.size();
    sent_bytes += bytes;
    if (!is_compound) {
      return with_attributes(std::move(out).words({0, 1}), file)
          .words({bytes, at_end})
          .opaque(data)
          .wire();
    }
    const bool wants_version = in.remaining() > 0;
    Builder read = std::move(out)
                       .words({0, 0, wants_version ? 4U : 3U})
                       .result(Operation4::kSequence)
                       .fixed(36)
                       .result(Operation4::kPutHandle)
                       .result(Operation4::kRead)
                       .words({at_end})
                       .opaque(data);
    if (!wants_version) return read.wire();
    return std::move(read)
        .result(Operation4::kGetAttributes)
        .words({2, 0x18, 1 << 20, 28, 0, file.changes, 0, static_cast<uint32_t>(file.data.size()),
                0, file.changed_seconds, 0})
        .wire();
  }

  uint32_t last_xid_ = 0;
};

}  // namespace testing_upstream
