// All that the transport needs of verbs and the connection manager. Tests put a fake fabric here.
#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/keys.h>

#include <memory>
#include <string_view>
#include <vector>

#include "io/address.h"
#include "rpc/wire/xdr.h"

namespace rpc::rdma {

// The most local pieces in one work request.
inline constexpr uint32_t kMaxGather = 3;
// Set in the ids of receives only, since a failed completion does not say what it was.
inline constexpr uint64_t kReceiveIdFlag = uint64_t{1} << 63;

struct DeviceTraits {
  rdmapool::DeviceId keys{};
  bool reads_need_remote_write = false;  // iWARP.
  bool can_invalidate = false;
  uint32_t max_gather = 1;
  uint32_t max_queue_depth = 0;
};

struct ConnectRequest {
  io::Address peer;
  io::Address local;
  std::vector<std::byte> private_data;
  DeviceTraits device;
};

// A queue pair's own receive queue, or a shared one.
class ReceiveTarget {
 public:
  virtual ~ReceiveTarget() = default;
  virtual bool post_receive(uint64_t id, ibv_sge memory) = 0;
};

// Called from the loop, and from Link::poll().
class LinkEvents {
 public:
  virtual void on_completion(const ibv_wc& completion) = 0;
  virtual void on_broken(std::string_view reason) = 0;
  // After disconnect(): the link will take nothing more from its shared receive queue.
  virtual void on_receives_drained() = 0;

 protected:
  ~LinkEvents() = default;
};

// One connection, from the client's request on.
//
// Threads: from open() on, only the loop that called it.
// Ownership: the device may use the memory of any posted request until that completes, or the link
// is destroyed. Destroying a link that was never accepted rejects the request.
class Link : public ReceiveTarget {
 public:
  struct Queues {
    uint32_t send_depth = 0;
    uint32_t receive_depth = 0;
    ReceiveTarget* shared = nullptr;  // From make_shared_queue(); it must outlive the link.
  };

  virtual const ConnectRequest& request() const = 0;

  // For all links on the same device and loop. Null if the device cannot have one that deep.
  virtual std::unique_ptr<ReceiveTarget> make_shared_queue(uint32_t depth) = 0;

  virtual io::Result<void> open(LinkEvents& events, const Queues& queues) = 0;
  virtual io::Result<void> accept(Bytes private_data) = 0;

  // After a failure, any part of the chain may have been posted.
  virtual io::SysResult<void> post_sends(ibv_send_wr& chain) = 0;

  // Delivers every completion that is waiting.
  virtual void poll() = 0;

  // Tells the client, and flushes the queues.
  virtual void disconnect() = 0;
};

}  // namespace rpc::rdma
