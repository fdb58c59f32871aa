// One READ through the cache.
#pragma once

#include "nfs/proxy/outgoing_call.h"
#include "nfs/proxy/read_cache/read_messages.h"
#include "nfs/proxy/read_cache/trust.h"
#include "nfs/proxy/upstream_connection.h"

namespace nfs::proxy {

// A hit is forwarded too, cut short, so the upstream checks its user, its stateid and its slot, and
// says whether the file has changed. If it has, the client gets that short answer and asks again.
//
// Threads: the call's loop.
// Ownership: all that it is given must outlive it.
class CachedRead {
 public:
  // `trust` is null unless the upstream need not always be asked.
  CachedRead(BlockCache& cache, Trust* trust, UpstreamConnection& connection, rpc::Call& call,
             const OutgoingCall& outgoing, ReadCall& read)
      : cache_(cache),
        trust_(trust),
        connection_(connection),
        call_(call),
        outgoing_(outgoing),
        read_(read),
        visit_(cache, read.request()) {}

  io::Task<rpc::Status> run();
  bool was_answered_on_trust() const { return answered_on_trust_; }

 private:
  bool can_hold_hit(bool has_buffer);
  io::Task<rpc::Status> confirm_hit();
  io::Task<rpc::Status> ask(uint32_t bytes);
  void keep(const ReadReply& reply);

  BlockCache& cache_;
  Trust* const trust_;
  UpstreamConnection& connection_;
  rpc::Call& call_;
  const OutgoingCall& outgoing_;
  ReadCall& read_;
  BlockCache::Visit visit_;
  Hit hit_;
  std::optional<ReadReply> answer_;  // To the last ask(), if it succeeded and had a version.
  bool answered_on_trust_ = false;
};

}  // namespace nfs::proxy
