// A queue whose items can leave from the middle. It never allocates.
#pragma once

namespace rdmapool::cache {

// The base of an item of LinkedQueue<Item>. An item is in at most one queue.
template <class Item>
struct QueueNode {
  Item* earlier = nullptr;
  Item* later = nullptr;

 private:
  friend Item;
  QueueNode() = default;
};

// Threads: one at a time. Ownership: the caller owns the items.
template <class Item>
class LinkedQueue {
 public:
  bool empty() const noexcept { return first_ == nullptr; }
  Item* first() const noexcept { return first_; }

  void push(Item& item) noexcept {
    item.earlier = last_;
    item.later = nullptr;
    (last_ != nullptr ? last_->later : first_) = &item;
    last_ = &item;
  }

  // `item` must be in this queue.
  void erase(Item& item) noexcept {
    (item.earlier != nullptr ? item.earlier->later : first_) = item.later;
    (item.later != nullptr ? item.later->earlier : last_) = item.earlier;
  }

  Item* pop() noexcept {
    Item* item = first_;
    if (item != nullptr) erase(*item);
    return item;
  }

 private:
  Item* first_ = nullptr;
  Item* last_ = nullptr;
};

}  // namespace rdmapool::cache
