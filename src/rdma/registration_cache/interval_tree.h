// An index of ranges that may overlap. It never allocates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "rdma/registration_cache/address_range.h"

namespace rdmapool::cache {

// The base of an item of IntervalTree<Item>. `range` must not change while it is in a tree.
template <class Item>
struct IntervalNode {
  AddressRange range;
  uintptr_t subtree_end = 0;
  Item* left = nullptr;
  Item* right = nullptr;

 private:
  friend Item;
  IntervalNode() = default;
};

// A treap, ordered by where ranges begin, whose nodes know the highest end below them.
//
// Threads: one at a time. Ownership: the caller owns the items.
template <class Item>
class IntervalTree {
 public:
  void insert(Item& item) noexcept {
    item.left = item.right = nullptr;
    const Halves halves = split(root_, item);
    root_ = join(join(halves.before, refresh(&item)), halves.after);
  }

  // `item` must be in the tree.
  void erase(Item& item) noexcept { root_ = without(root_, item); }

  Item* find_overlapping(AddressRange range) const noexcept {
    Item* node = root_;
    while (node != nullptr && !node->range.overlaps(range)) {
      node = end_of(node->left) > range.begin ? node->left : node->right;
    }
    return node;
  }

  // `visit` must not change the tree.
  template <class Visit>
  void for_each_overlapping(AddressRange range, const Visit& visit) const {
    overlapping(root_, range, visit);
  }

  // An item that contains all of `range` and that `accept` returns true for.
  template <class Accept>
  Item* find_containing(AddressRange range, const Accept& accept) const {
    return containing(root_, range, accept);
  }

 private:
  struct Halves {
    Item* before = nullptr;
    Item* after = nullptr;
  };

  static uintptr_t end_of(const Item* node) noexcept {
    return node == nullptr ? 0 : node->subtree_end;
  }

  static bool precedes(const Item& a, const Item& b) noexcept {
    if (a.range.begin != b.range.begin) return a.range.begin < b.range.begin;
    return std::less<const Item*>()(&a, &b);
  }

  static uint64_t priority(const Item* node) noexcept {
    return scramble(reinterpret_cast<uintptr_t>(node));
  }

  static Item* refresh(Item* node) noexcept {
    node->subtree_end = std::max({node->range.end, end_of(node->left), end_of(node->right)});
    return node;
  }

  static Halves split(Item* node, const Item& pivot) noexcept {
    if (node == nullptr) return {};
    if (precedes(*node, pivot)) {
      const Halves halves = split(node->right, pivot);
      node->right = halves.before;
      return {refresh(node), halves.after};
    }
    const Halves halves = split(node->left, pivot);
    node->left = halves.after;
    return {halves.before, refresh(node)};
  }

  static Item* join(Item* before, Item* after) noexcept {
    if (before == nullptr) return after;
    if (after == nullptr) return before;
    if (priority(before) > priority(after)) {
      before->right = join(before->right, after);
      return refresh(before);
    }
    after->left = join(before, after->left);
    return refresh(after);
  }

  static Item* without(Item* node, const Item& item) noexcept {
    if (node == &item) return join(node->left, node->right);
    Item*& child = precedes(item, *node) ? node->left : node->right;
    child = without(child, item);
    return refresh(node);
  }

  template <class Visit>
  static void overlapping(Item* node, AddressRange range, const Visit& visit) {
    for (; end_of(node) > range.begin; node = node->left) {
      if (node->range.begin >= range.end) continue;
      if (node->range.end > range.begin) visit(*node);
      overlapping(node->right, range, visit);
    }
  }

  template <class Accept>
  static Item* containing(Item* node, AddressRange range, const Accept& accept) {
    for (; end_of(node) >= range.end; node = node->left) {
      if (node->range.begin > range.begin) continue;
      if (node->range.end >= range.end && accept(*node)) return node;
      if (Item* found = containing(node->right, range, accept)) return found;
    }
    return nullptr;
  }

  Item* root_ = nullptr;
};

}  // namespace rdmapool::cache
