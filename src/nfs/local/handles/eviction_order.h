// Which of the remembered names goes when their room is full.
#pragma once

#include <cstddef>

#include "io/list.h"

namespace nfs::local {

// The longest unused entry goes first. Entries that no client has used push out the others only
// until they have a quarter of the room, so that one large listing or search cannot take it all.
//
// An Entry is an io::ListNode with bytes() and in_use, which change only while it is not in here.
// This owns nothing and takes no lock.
template <class Entry>
class EvictionOrder {
 public:
  explicit EvictionOrder(size_t max_bytes) : max_bytes_(max_bytes) {}

  size_t used_bytes() const { return in_use_.bytes + unused_.bytes; }

  void add(Entry& entry) {
    refresh(entry);
    queue_of(entry).bytes += entry.bytes();
  }

  void remove(Entry& entry) {
    entry.unlink();
    queue_of(entry).bytes -= entry.bytes();
  }

  void refresh(Entry& entry) { queue_of(entry).by_age.push_back(entry); }

  void use(Entry& entry) {
    remove(entry);
    entry.in_use = true;
    add(entry);
  }

  // Null while all fit.
  Entry* next_to_go() {
    if (used_bytes() <= max_bytes_) return nullptr;
    return &(unused_.bytes > max_bytes_ / 4 ? unused_ : in_use_).by_age.front();
  }

 private:
  struct Queue {
    io::List<Entry> by_age;
    size_t bytes = 0;
  };

  Queue& queue_of(const Entry& entry) { return entry.in_use ? in_use_ : unused_; }

  const size_t max_bytes_;
  Queue in_use_;
  Queue unused_;
};

}  // namespace nfs::local
