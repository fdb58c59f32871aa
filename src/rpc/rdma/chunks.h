// Turns a call's chunks into work requests: reads for its arguments, and writes and a Send for
// its reply (RFC 8166, sections 3.4 and 3.5).
#pragma once

#include "rpc/dispatch/call.h"
#include "rpc/dispatch/counters.h"
#include "rpc/rdma/receive_queue.h"
#include "rpc/rdma/send_queue.h"
#include "rpc/rdma/wire.h"

namespace rpc::rdma {

struct RdmaCall : Call {
  // What is kept must stay within HeapBudget::kRdmaCallBytes.
  void reset() {
    constexpr size_t kKeptSegments = 64;
    if (transport.segments.capacity() > kKeptSegments) transport.segments = std::vector<Segment>();
    transfer.trim();
    reply_header.clear();
    received.release();
    Call::reset();
  }

  ReceiveQueue::Received received;
  TransportHeader transport;
  Transfer transfer;
  std::vector<Bulk> stream_bulk;  // Those of the reply's items that go to no write chunk.
  XdrWriter reply_header;
};

// What a connection agreed on, and what its device can do.
struct SendRules {
  DeviceTraits device;
  size_t inline_bytes = 0;
  size_t max_copied_bytes = 0;
  bool invalidate = false;
};

// Sets call.message, and a transfer that reads its chunks into the call's argument memory, which
// has room for them all.
void plan_reads(RdmaCall& call, const SendRules& rules);

void describe_room(RdmaCall& call, const SendRules& rules);

// Sets a transfer for call.reply. False, before anything is written, if it does not fit what the
// client offered.
bool plan_reply(RdmaCall& call, const SendRules& rules, uint32_t credits, Counters& counters);

void plan_error(RdmaCall& call, HeaderCheck verdict, uint32_t credits);

}  // namespace rpc::rdma
