// All that the transport needs of verbs and the connection manager. Tests put a fake fabric here.
#pragma once

#include <infiniband/verbs.h>
#include <rdmapool/keys.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/address.h"
#include "rpc/wire/xdr.h"

namespace rpc::rdma {

// The most local pieces in one work request.
inline constexpr uint32_t kMaxGather = 3;
// Set in the ids of receives only, since a failed completion does not say what it was.
inline constexpr uint64_t kReceiveIdFlag = uint64_t{1} << 63;

// What a device says of itself.
struct DeviceTraits {
  rdmapool::DeviceId keys{};
  bool is_iwarp = false;
  bool can_invalidate = false;  // The kernel's claim, which the provider may not honour.
  // Whether a completion queue may be polled while one of its queue pairs is being disconnected or
  // destroyed, and afterwards. If not, each connection has its own.
  bool shares_completions = false;
  uint32_t max_gather = 1;
  uint32_t max_queue_depth = 0;
  uint32_t max_completions = 0;
  uint32_t max_shared_depth = 0;  // 0: it has no shared receive queues.
  uint32_t max_reads = 0;         // RDMA Reads that it can have in flight on one connection.
};

struct ConnectRequest {
  io::Address peer;
  io::Address local;
  std::vector<std::byte> private_data;
  uint32_t max_reads = 0;  // That the client answers at once. Some iWARP drivers make this up.
  std::string device_name;
  DeviceTraits device;
};

// What a provider's post gives: 0, or an error number, which some of them negate.
class PostStatus {
 public:
  explicit PostStatus(int returned = 0) : code_(std::abs(returned)) {}
  explicit operator bool() const { return code_ == 0; }
  std::string describe() const { return io::describe_errno(code_); }

 private:
  int code_;
};

// A queue pair's own receive queue, or a shared one.
class ReceiveTarget {
 public:
  virtual ~ReceiveTarget() = default;
  // After a failure, those before `refused` have been posted. Null means that none has.
  virtual PostStatus post_receives(ibv_recv_wr& chain, ibv_recv_wr*& refused) = 0;
};

// A completion queue. Threads: the loop that made it.
class CompletionSource {
 public:
  class Events {
   public:
    // A completion has come since the queue was armed, and it is now unarmed.
    virtual void on_notified() = 0;
    virtual void on_failed(std::string_view reason) = 0;

   protected:
    ~Events() = default;
  };

  virtual ~CompletionSource() = default;
  // Gives how many it found, or less than 0 if the queue has failed.
  virtual int poll(std::span<ibv_wc> into) = 0;
  virtual bool arm() = 0;
  // `events` must outlive the queue.
  virtual void watch(Events& events) = 0;
  virtual void stop_watching() = 0;
};

// Called from the loop.
class LinkEvents {
 public:
  virtual void on_completion(const ibv_wc& completion) = 0;
  virtual void on_broken(std::string_view reason) = 0;
  // After disconnect(): the link will take nothing more from its shared receive queue.
  virtual void on_receives_drained() = 0;

 protected:
  ~LinkEvents() = default;
};

struct QueueDepths {
  uint32_t sends = 0;
  uint32_t receives = 0;
  uint32_t inline_send_bytes = 0;  // The most that a work request can carry in itself.
};

struct OpenQueues {
  QueueDepths depths;
  uint32_t queue_pair = 0;  // The number that its completions have.
};

// One connection, from the client's request on.
//
// Threads: one loop, apart from the four calls that can sleep.
// Ownership: the device may use the memory of any posted request until that completes, or the link
// is released.
class Link : public ReceiveTarget {
 public:
  virtual const ConnectRequest& request() const = 0;

  // These four can sleep for seconds, so they are made on another thread, one at a time.

  // `shared` is null or from make_shared_queue(), and `completions` from make_completion_queue().
  // Both must last until the link is released. After a failure it may be called again.
  virtual io::Result<OpenQueues> open(QueueDepths wanted, ReceiveTarget* shared,
                                      CompletionSource& completions) = 0;
  virtual io::Result<void> accept(Bytes private_data, uint32_t max_reads) = 0;
  // Tells the client, and flushes the queues.
  virtual void disconnect() = 0;
  // Frees all that it has on the device, as destroying it would, and rejects the request if it was
  // never accepted. The link must not be watched.
  virtual void release() = 0;

  // For links on the same device and loop. Null if the device gives none.
  virtual std::unique_ptr<ReceiveTarget> make_shared_queue(uint32_t depth) = 0;
  // The same. It is armed.
  virtual io::Result<std::unique_ptr<CompletionSource>> make_completion_queue(uint32_t entries) = 0;

  // After accept(). Delivers all but completions, with what has happened since open().
  virtual void watch(LinkEvents& events) = 0;
  virtual void stop_watching() = 0;

  // After a failure, any part of the chain may have been posted.
  virtual PostStatus post_sends(ibv_send_wr& chain) = 0;

  // Later links on this device do not claim can_invalidate. True for the first that says so.
  virtual bool note_invalidation_refused() = 0;
};

}  // namespace rpc::rdma
