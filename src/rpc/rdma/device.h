// An RDMA device that clients have come through.
#pragma once

#include <rdmapool/verbs.h>

#include <memory>
#include <mutex>
#include <string>

#include "io/list.h"
#include "rpc/memory/memory.h"
#include "rpc/rdma/contexts.h"
#include "rpc/rdma/link.h"
#include "rpc/rdma/settings.h"

namespace rpc::rdma {

// Hears of a device's asynchronous events, on the thread that reads them. A queue pair's or
// completion queue's context is one of these.
class AsyncListener : public io::ListNode {
 public:
  virtual void on_async_event(ibv_event_type type) = 0;

 protected:
  ~AsyncListener() = default;
};

// Holds a protection domain that is attached to the pool.
//
// Threads: the listening loop, except what is const or says otherwise. Any may destroy it.
class Device {
 public:
  static io::Result<std::shared_ptr<Device>> open(std::shared_ptr<Context> context, Memory& memory,
                                                  const Settings& settings);
  ~Device();

  ibv_context* context() const { return context_->get(); }
  ibv_pd* domain() const { return domain_->get(); }
  DeviceTraits traits() const;
  const std::string& name() const { return name_; }

  // For any thread. True the first time.
  bool note_invalidation_refused() { return !refuses_invalidation_.exchange(true); }

  // For any thread. A listener hears of events that concern the whole device too.
  void add(AsyncListener& listener);
  void remove(AsyncListener& listener);

  // Passes on what context()->async_fd has. False if the device has failed.
  bool read_async_events();
  bool is_removed() const { return context_->is_removed(); }
  // Tells every listener that the device is gone.
  void fail();

 private:
  Device(Memory& memory, std::shared_ptr<Context> context,
         std::shared_ptr<rdmapool::ProtectionDomain> domain, const ibv_device_attr& limits,
         rdmapool::DeviceId keys);
  bool handle(const ibv_async_event& event);

  Memory& memory_;
  std::shared_ptr<Context> context_;
  std::shared_ptr<rdmapool::ProtectionDomain> domain_;
  const DeviceTraits traits_;
  const std::string name_;
  std::atomic<bool> refuses_invalidation_ = false;
  std::mutex mutex_;
  io::List<AsyncListener> listeners_;
  bool failed_ = false;
};

}  // namespace rpc::rdma
