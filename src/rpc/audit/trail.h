// The audit log, as those who add to it see it. Like the ordinary log, the process has one.
// Thread-safe, and nothing here waits for a disk.
#pragma once

#include <atomic>

#include "rpc/audit/event.h"

namespace rpc::audit {

class Queue;

namespace detail {
inline constinit std::atomic<bool> is_on = false;
}

// Ask this before making an event on a path that calls take.
inline bool is_on() { return detail::is_on.load(std::memory_order_relaxed); }

// These do nothing while it is off. A failure always counts as repeating: see Queue.
void record(Event event);
void record_repeating(Event event);
// Of a connection or a credential, before any export is known.
void record_refusal(const io::Address& client, std::string_view operation, std::string_view reason);

// For whoever writes the file. The queue lasts for ever.
Queue& queue();
inline void set_on(bool on) { detail::is_on = on; }

}  // namespace rpc::audit
