// Finds READ and READLINK data in a reply while it arrives. Pure, and safe on any bytes.
#pragma once

#include <optional>

#include "rpc/wire/xdr.h"

namespace nfs::proxy {

enum class ReplyShape { kOpaque, kRead3, kReadLink3, kCompound };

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

  explicit ReplyScanner(ReplyShape shape)
      : shape_(shape), phase_(shape == ReplyShape::kOpaque ? Phase::kEnd : Phase::kHeader) {}

  // `stream` is the reply from its XID. It starts empty, and grows only as the steps say.
  Step next(rpc::Bytes stream);

 private:
  enum class Phase { kHeader, kResults3, kCompoundHeader, kOperation, kEnd };
  class Cursor;

  Phase scan_header(Cursor& in) const;
  Phase scan_results3(Cursor& in) const;
  Phase scan_compound_header(Cursor& in);
  Phase scan_operation(Cursor& in);

  const ReplyShape shape_;
  Phase phase_;
  size_t phase_position_ = 0;  // A phase that runs out of bytes starts again here.
  uint32_t operations_left_ = 0;
};

// Lowers the transfer sizes in a whole NFSv3 FSINFO reply to what the transports carry.
void limit_transfer_sizes(rpc::XdrWriter& reply);

}  // namespace nfs::proxy
