// A doubly linked list whose links live in its elements, so that queueing never allocates.
#pragma once

namespace io {

// An element is in one list at most, and leaves it when destroyed.
class ListNode {
 public:
  ListNode() = default;
  ListNode(const ListNode&) = delete;
  ListNode& operator=(const ListNode&) = delete;
  ~ListNode() { unlink(); }

  bool linked() const { return next_ != this; }

  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <class T>
  friend class List;

  ListNode* previous_ = this;
  ListNode* next_ = this;
};

// T derives from ListNode. The list owns nothing and takes no lock.
template <class T>
class List {
 public:
  class Iterator {
   public:
    explicit Iterator(ListNode* node) : node_(node) {}
    T& operator*() const { return static_cast<T&>(*node_); }
    void operator++() { node_ = node_->next_; }
    bool operator==(const Iterator&) const = default;

   private:
    ListNode* node_;
  };

  bool empty() const { return !head_.linked(); }
  T& front() { return *begin(); }
  Iterator begin() { return Iterator(head_.next_); }
  Iterator end() { return Iterator(&head_); }

  // Takes `element` out of any list that it is in.
  void push_back(T& element) {
    ListNode& node = element;
    node.unlink();
    node.previous_ = head_.previous_;
    node.next_ = &head_;
    head_.previous_->next_ = &node;
    head_.previous_ = &node;
  }

  // Null if the list is empty.
  T* pop_front() {
    if (empty()) return nullptr;
    T& first = front();
    static_cast<ListNode&>(first).unlink();
    return &first;
  }

  // Moves all of `other` to the end of this list.
  void append(List& other) {
    while (T* element = other.pop_front()) push_back(*element);
  }

 private:
  ListNode head_;
};

}  // namespace io
