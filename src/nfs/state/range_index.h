// Finds which of many byte ranges overlap a given one, without looking at the rest.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>

#include "nfs/state/lock_ranges.h"

namespace nfs::state {

// The entries that this thread's lock calls have looked at, so that their cost can be tested.
inline thread_local uint64_t entries_visited = 0;

// An AVL tree in order of first byte, whose nodes know how far the ranges below them reach. Ranges
// may overlap, but no two entries have both the same range and the same value.
template <class Value>
class RangeIndex {
 public:
  void insert(ByteRange range, Value value) { insert_under(root_, range, value); }
  // The entry must be there.
  void erase(ByteRange range, Value value) { erase_under(root_, range, value); }

  // Calls `accepts(range, value)` for the entries that overlap `range`, in order, until it gives
  // true. Those with the value `ignored` are passed over in bulk.
  template <class Predicate>
  bool any_of(ByteRange range, std::optional<Value> ignored, const Predicate& accepts) const {
    return any_under(root_.get(), range, ignored, accepts);
  }

  // The last byte of the range that goes furthest, among those that have `byte`.
  std::optional<uint64_t> reach_from(uint64_t byte) const {
    std::optional<uint64_t> reach;
    for (const Node* node = root_.get(); node != nullptr; node = next_toward(*node, byte)) {
      if (node->range.first > byte) continue;
      const Link& left = node->children[kLeft];
      reach = std::max({reach.value_or(0), node->range.last, left ? left->reach : 0});
    }
    return reach >= byte ? reach : std::nullopt;
  }

  // The last byte before any range that begins after `byte`.
  uint64_t last_before_next(uint64_t byte) const {
    uint64_t last = ByteRange::kEnd;
    for (const Node* node = root_.get(); node != nullptr; node = next_toward(*node, byte)) {
      if (node->range.first > byte) last = node->range.first - 1;
    }
    return last;
  }

 private:
  struct Node;
  using Link = std::unique_ptr<Node>;
  static constexpr size_t kLeft = 0;
  static constexpr size_t kRight = 1;

  struct Node {
    ByteRange range;
    Value value;
    std::array<Link, 2> children;
    // Of this node and all below it.
    uint64_t reach = 0;
    int height = 0;
    bool has_one_value = true;
  };

  static const Node* next_toward(const Node& node, uint64_t byte) {
    ++entries_visited;
    return node.children[node.range.first > byte ? kLeft : kRight].get();
  }

  static size_t side_for(const Node& node, ByteRange range, Value value) {
    ++entries_visited;
    if (range != node.range) return range < node.range ? kLeft : kRight;
    return std::less<Value>()(value, node.value) ? kLeft : kRight;
  }

  static int height_of(const Link& link) { return link ? link->height : 0; }

  static void summarise(Node& node) {
    node.reach = node.range.last;
    node.height = 1;
    node.has_one_value = true;
    for (const Link& child : node.children) {
      if (!child) continue;
      node.reach = std::max(node.reach, child->reach);
      node.height = std::max(node.height, child->height + 1);
      node.has_one_value = node.has_one_value && child->has_one_value && child->value == node.value;
    }
  }

  static void lift_child(Link& top, size_t side) {
    Link lifted = std::move(top->children[side]);
    top->children[side] = std::move(lifted->children[1 - side]);
    summarise(*top);
    lifted->children[1 - side] = std::move(top);
    summarise(*lifted);
    top = std::move(lifted);
  }

  static void rebalance(Link& top) {
    summarise(*top);
    for (const size_t side : {kLeft, kRight}) {
      Link& child = top->children[side];
      if (height_of(child) <= height_of(top->children[1 - side]) + 1) continue;
      if (height_of(child->children[1 - side]) > height_of(child->children[side])) {
        lift_child(child, 1 - side);
      }
      return lift_child(top, side);
    }
  }

  static void insert_under(Link& top, ByteRange range, Value value) {
    if (top) {
      insert_under(top->children[side_for(*top, range, value)], range, value);
    } else {
      top = std::make_unique<Node>(Node{range, value});
    }
    rebalance(top);
  }

  static void erase_under(Link& top, ByteRange range, Value value) {
    auto& [left, right] = top->children;
    if (top->range != range || top->value != value) {
      erase_under(top->children[side_for(*top, range, value)], range, value);
    } else if (left && right) {
      const Node* next = right.get();
      while (next->children[kLeft]) next = next->children[kLeft].get();
      top->range = next->range;
      top->value = next->value;
      erase_under(right, top->range, top->value);
    } else {
      Link only_child = std::move(left ? left : right);
      top = std::move(only_child);
      return;
    }
    rebalance(top);
  }

  template <class Predicate>
  static bool any_under(const Node* node, ByteRange range, const std::optional<Value>& ignored,
                        const Predicate& accepts) {
    if (node == nullptr || node->reach < range.first) return false;
    ++entries_visited;
    const bool is_ignored = node->value == ignored;
    if (is_ignored && node->has_one_value) return false;
    if (any_under(node->children[kLeft].get(), range, ignored, accepts)) return true;
    if (node->range.first > range.last) return false;
    if (!is_ignored && node->range.overlaps(range) && accepts(node->range, node->value))
      return true;
    return any_under(node->children[kRight].get(), range, ignored, accepts);
  }

  Link root_;
};

}  // namespace nfs::state
