// One call of the self-test's client: how it is laid out in chunks, and what its reply must be.
#pragma once

#include <rdmapool/buffer.h>

#include <array>
#include <string_view>

#include "io/result.h"
#include "rpc/rdma/wire.h"
#include "server/selftest/protocol.h"

namespace server::selftest {

// A way for data to travel (RFC 8166, section 3.5).
struct Form {
  std::string_view name;
  Step step = Step::kNull;
  bool data_in_chunk = false;
  bool call_in_chunk = false;
  bool padded = false;

  bool is_inline() const { return !data_in_chunk && !call_in_chunk && step != Step::kList; }
};

inline constexpr Form kInReadChunk{"read chunk", Step::kPut, true};
inline constexpr Form kInWriteChunk{"write chunk", Step::kGet, true};
inline constexpr std::array kForms{
    Form{"inline call", Step::kPut},
    Form{"inline reply", Step::kGet},
    kInReadChunk,
    Form{"padded read chunk", Step::kPut, true, false, true},
    Form{"position-zero chunk", Step::kPut, false, true},
    Form{"position-zero and read chunk", Step::kPut, true, true},
    kInWriteChunk,
    Form{"reply chunk", Step::kList},
};

// More than the headers and arguments around any call's data.
inline constexpr size_t kOverheadBytes = 512;

struct ExchangePlan {
  Form form;
  size_t bytes = 0;
  size_t segment_bytes = kMaxDataBytes;
  uint64_t seed = 0;  // For kFinish, the wrong bytes so far, and `bytes` is 1 if it passed.
};

class Exchange {
 public:
  struct Answer {
    uint32_t credits = 0;
    size_t wrong_bytes = 0;
  };

  // Unless the form is inline, `memory` has the data's size and kOverheadBytes, and the server may
  // read and write it.
  Exchange(uint32_t xid, const ExchangePlan& plan, rdmapool::Buffer memory);

  const ExchangePlan& plan() const { return plan_; }
  // Fills the memory, and gives the message to send.
  rpc::XdrWriter encode();
  // An error if it is not an answer to this call at all.
  io::Result<Answer> check(rpc::Bytes reply) const;

 private:
  using Segments = std::vector<rpc::rdma::Segment>;

  Segments segments_over(std::span<std::byte> part) const;
  rpc::XdrWriter encode_arguments() const;
  size_t offered_bytes() const;
  size_t wrong_bytes_in(rpc::XdrReader& results, size_t written_bytes) const;

  uint32_t xid_;
  ExchangePlan plan_;
  rdmapool::Buffer memory_;
};

}  // namespace server::selftest
