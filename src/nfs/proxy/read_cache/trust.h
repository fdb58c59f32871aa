// One NFSv3 call under cache_trust: what may be answered from memory, and what to remember.
#pragma once

#include "nfs/access/export_policy.h"
#include "nfs/proxy/read_cache/block_cache.h"
#include "nfs/proxy/read_cache/trusted_answers.h"
#include "rpc/dispatch/call.h"

namespace nfs::proxy {

// Answers are kept for each user, as the client states it and as it is squashed.
//
// Threads: the call's loop.
// Ownership: all that it is given must outlive it. `scratch` is used only within each function.
class Trust {
 public:
  Trust(TrustedAnswers& answers, BlockCache& blocks, rpc::Call& call,
        const access::IdentityMap& identities, rpc::XdrWriter& scratch)
      : answers_(answers),
        blocks_(blocks),
        call_(call),
        identities_(identities),
        scratch_(scratch) {}

  // GETATTR, LOOKUP and ACCESS.
  bool is_about_metadata() const;
  // Writes the whole reply. False if the upstream must be asked.
  bool answer_metadata();
  // After any forwarded call but READ. A client that has heard of a new version must not be given
  // the old one's data, which it would keep for ever, so this drops that too.
  void learn_from_reply();

  // Writes a READ's reply up to its count, if this user has lately read the file at `version`.
  bool begin_read_reply(const FileVersion& version);
  // This user has read the file. `attributes` is a fattr3.
  void note_read(rpc::Bytes attributes);

 private:
  rpc::Bytes question();
  void notice(rpc::Bytes handle, rpc::Bytes attributes);
  void notice_listing(rpc::XdrReader& in);

  TrustedAnswers& answers_;
  BlockCache& blocks_;
  rpc::Call& call_;
  const access::IdentityMap identities_;
  rpc::XdrWriter& scratch_;
  const io::Clock::time_point asked_ = io::Clock::now();
};

}  // namespace nfs::proxy
