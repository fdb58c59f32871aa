#pragma once

#include "io/wakeup.h"

namespace rpc {

// Ends waits when a connection closes.
struct Cancellation {
  bool cancelled = false;
  io::Condition changed;
};

}  // namespace rpc
