// The table and the procedures of the built-in portmapper.
#pragma once

#include <vector>

#include "rpc/portmap/protocol.h"
#include "rpc/udp/small_program.h"

namespace rpc::portmap {

// Other programs of this machine may register too, as its lockd and statd must before it can mount
// anything. They cannot replace the server's own entries. Nothing is ever forwarded.
//
// Threads: one.
class Registry {
 public:
  static constexpr size_t kMaxEntries = 256;

  explicit Registry(std::vector<Entry> own);

  Status handle(udp::SmallCall& call, XdrWriter& results);

 private:
  bool set(Entry entry, const io::Address& peer);
  bool unset(const Entry& pattern, const io::Address& peer);
  void get(const Entry& wanted, const udp::SmallCall& call, XdrWriter& results) const;
  void dump(uint32_t protocol_version, XdrWriter& results) const;

  std::vector<Entry> entries_;  // The server's own come first.
  const size_t own_count_;
};

}  // namespace rpc::portmap
