// The lifetime of the device contexts that librdmacm opens.
//
// It closes a removed device's context as soon as no id uses it, whatever else does; but never if
// that was the last device. With a driver that cannot take a context away, such as Soft-RoCE, the
// removal then waits for this process to end.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rpc/rdma/verbs_handles.h"

namespace rpc::rdma {

// Keeps a context open. If its device has been removed, the last owner, on any thread, lets the
// kernel finish that. Every object made on the context must be destroyed first.
class Context {
 public:
  explicit Context(ibv_context* context);
  Context(const Context&) = delete;
  ~Context();

  ibv_context* get() const { return context_; }
  bool is_removed() const { return removed_; }

 private:
  friend class Contexts;

  DeviceList pin_;
  ibv_context* const context_;
  std::atomic<bool> removed_ = false;
};

// Threads: one.
class Contexts {
 public:
  std::shared_ptr<Context> track(ibv_context* context);
  // Null if no tracked device has that name.
  std::shared_ptr<Context> named(std::string_view device) const;

  // Tracks every device of the machine, and marks and forgets those that are gone.
  void refresh();

 private:
  std::vector<std::shared_ptr<Context>> tracked_;
};

}  // namespace rpc::rdma
