// Finds READ and READLINK data in a reply while it arrives. Pure, and safe on any bytes.
#pragma once

#include <optional>

#include "nfs/proxy/protocol.h"
#include "rpc/wire/xdr.h"

namespace nfs::proxy {

enum class ReplyShape {
  kOpaque,
  kRead3,
  kReadLink3,
  kCompound,
  kSmall,  // It has no data, and all of it stays in the stream.
};

// Results carry no length, so the search ends at the first one that it does not know.
class ReplyScanner {
 public:
  struct Step {
    enum class Kind {
      kNeedMore,  // Add `bytes` to the stream. They all come before any data.
      kData,      // The stream ends with the length of an item. Leave it and its padding out.
      kDone,      // There are no more items.
    };
    Kind kind = Kind::kDone;
    size_t bytes = 0;
  };

  // An operation that succeeded, and where its results begin, after its status.
  struct Result {
    Operation4 operation;
    size_t position;
  };

  explicit ReplyScanner(ReplyShape shape)
      : shape_(shape),
        phase_(shape == ReplyShape::kOpaque || shape == ReplyShape::kSmall ? Phase::kEnd
                                                                           : Phase::kHeader) {}

  // `stream` is the reply from its XID. It starts empty, and grows only as the steps say.
  Step next(rpc::Bytes stream);
  // In place of next(), for a compound that has been read by its steps.
  std::optional<Result> next_result(rpc::Bytes stream);

 private:
  enum class Phase { kHeader, kResults3, kCompoundHeader, kOperation, kEnd };
  class Cursor;

  std::optional<Step> scan_phase(rpc::Bytes stream);
  Phase scan_header(Cursor& in) const;
  Phase scan_results3(Cursor& in) const;
  Phase scan_compound_header(Cursor& in);
  Phase scan_operation(Cursor& in);
  static bool skip_delegation(Cursor& in);

  const ReplyShape shape_;
  Phase phase_;
  size_t phase_position_ = 0;  // A phase that runs out of bytes starts again here.
  uint32_t operations_left_ = 0;
  std::optional<Result> last_result_;
};

}  // namespace nfs::proxy
