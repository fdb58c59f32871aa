// The READ calls that the cache can answer, and their replies. Pure, and safe on any bytes.
#pragma once

#include "nfs/proxy/read_cache/files.h"
#include "nfs/proxy/reply_edits.h"

namespace nfs::proxy {

// `attributes` is a whole fattr3.
FileVersion version_in(rpc::Bytes attributes);

// What the upstream made of a ReadCall.
struct ReadReply {
  std::optional<FileVersion> version;
  rpc::Bytes attributes3;  // A view of the reply.
  rdmapool::Slice data;
  size_t results_position = 0;  // Of what put_data() replaces.
};

// NFSv3's READ, or a compound of PUTFH and READ, with SEQUENCE before them or not.
class ReadCall {
 public:
  // None for any other call, and for one whose reply its session must keep.
  static std::optional<ReadCall> of(const rpc::Procedure& procedure, rpc::Bytes arguments);

  const ReadRequest& request() const { return request_; }
  ReplyShape shape() const {
    return operation_count_ == 0 ? ReplyShape::kRead3 : ReplyShape::kCompound;
  }

  // Arguments that ask for `bytes`, and for the file's version. They last until the next call.
  rpc::Bytes ask_for(uint32_t bytes);
  // Whether the session had no room for that, so that the upstream ran nothing.
  bool was_too_large(const rpc::XdrWriter& reply) const;
  // Makes the reply to ask_for() one to the client's own call. None unless the READ succeeded.
  std::optional<ReadReply> restore(rpc::XdrWriter& reply) const;
  // `reply` ends where ReadReply::results_position says, or has more to cut off.
  void put_data(rpc::XdrWriter& reply, size_t results_position, const FileVersion& version,
                std::span<const rdmapool::Slice> data) const;

 private:
  static constexpr size_t kMaxArgumentBytes = 320;
  static constexpr size_t kAddedWords = 4;

  std::optional<ReadReply> restore_compound(rpc::XdrWriter& reply) const;

  ReadRequest request_;
  std::array<std::byte, kMaxArgumentBytes + kAddedWords * kWordBytes> arguments_{};
  size_t argument_bytes_ = 0;  // The client's, which end with the count.
  uint32_t operation_count_ = 0;
  size_t operation_count_position_ = 0;
};

}  // namespace nfs::proxy
