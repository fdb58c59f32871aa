// Taking turns at a file system. A call needs a turn before it leaves its loop to wait for a disk.
//
// Exports take turns within a file system, and client addresses within an export. A call past a
// share waits for as long as the calls before it keep ending. It is refused only when overdue calls
// alone fill the share, since it would then hold its memory and its credit for nothing.
#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/address.h"
#include "io/loop.h"
#include "io/time.h"
#include "nfs/local/turns/shares.h"

namespace nfs::local {

class DiskScheduler;
class ExportQueue;
class FileSystemQueue;
class Turn;

// A listing of cached names waits for nothing, so it is cores that a flood of them would take.
enum class TurnFor : bool { kDisk, kListing };

struct DiskUse {
  DiskLoad running;
  DiskLoad overdue;  // Of those.
};

// One address's calls of one kind to one export, while it has any.
struct ClientQueue : io::ListNode {
  using Key = std::pair<io::Host, TurnFor>;

  AtomicDiskLoad* everywhere = nullptr;  // The address's load on all exports.
  DiskUse use;
  bool is_slow = false;  // Its calls are seen to wait for the disk.
  io::List<Turn> waiting;
  size_t waiting_calls = 0;
};

// Threads: one loop's.
// Ownership: destroying it ends the turn. Its export's queue must outlive it.
class Turn : public io::ListNode {
 public:
  struct [[nodiscard]] Taking {
    bool await_ready() const { return turn->begin(); }
    void await_suspend(std::coroutine_handle<> task) const { turn->resume_.task = task; }
    bool await_resume() const { return turn->granted_; }

    Turn* turn;
  };

  Turn(ExportQueue& queue, const io::Host& client, size_t held_bytes,
       TurnFor purpose = TurnFor::kDisk)
      : export_(queue), key_(client, purpose), load_{1, held_bytes} {}
  ~Turn();

  // Await it once. False if the export does not answer: change nothing, and give kTryLater.
  Taking take() { return {this}; }
  // Once it is granted: whether it is a quick listing with many more of its client's behind it.
  bool is_part_of_flood() const { return part_of_flood_; }

 private:
  friend class FileSystemQueue;

  struct Resume final : io::Job {
    void run() override { task.resume(); }
    std::coroutine_handle<> task;
  };

  bool begin();

  ExportQueue& export_;
  const ClientQueue::Key key_;
  const DiskLoad load_;
  io::Loop& loop_ = io::Loop::current();
  Resume resume_;
  // The file system's mutex guards these.
  ClientQueue* client_ = nullptr;
  unsigned age_ticks_ = 0;
  bool granted_ = false;
  bool part_of_flood_ = false;
};

struct ExportActivity {
  DiskLoad running;
  size_t waiting_calls = 0;
  std::optional<io::Duration> stuck_for;
};

// Thread-safe.
class ExportQueue : public io::ListNode {
 public:
  ExportQueue(std::string name, std::shared_ptr<FileSystemQueue> file_system)
      : name_(std::move(name)), file_system_(std::move(file_system)) {}

  dev_t device() const;
  ExportActivity activity() const;

 private:
  friend class FileSystemQueue;
  friend class Turn;
  using Clients = std::map<ClientQueue::Key, ClientQueue>;

  ClientQueue& queue_of(const ClientQueue::Key& key, DiskScheduler& scheduler);
  void forget_if_idle(const ClientQueue::Key& key, ClientQueue& client);

  const std::string name_;
  const std::shared_ptr<FileSystemQueue> file_system_;
  // The file system's mutex guards these.
  DiskUse use_;
  Clients clients_;
  std::vector<Clients::node_type> spare_clients_;  // So that a warm call allocates nothing.
  io::List<ClientQueue> waiting_clients_;
  size_t waiting_calls_ = 0;
  std::optional<io::Clock::time_point> stuck_since_;
  uint64_t trusted_until_tick_ = 0;  // An overdue call has just ended, so it is merely slow.
};

// Thread-safe. `scheduler` must outlive it.
class FileSystemQueue {
 public:
  // A call that has had its turn for more ticks than this is overdue.
  static constexpr unsigned kPatienceTicks = 12;

  FileSystemQueue(DiskScheduler& scheduler, dev_t device)
      : scheduler_(scheduler), device_(device) {}

  // Ages the turns, logs the exports that have become stuck, and refuses the calls behind them.
  void tick();

 private:
  friend class ExportQueue;
  friend class Turn;

  bool enter(Turn& turn);
  void leave(Turn& turn);

  DiskShares shares() const;
  static DiskLoad share_of_client(const Turn& turn, const DiskShares& shares);
  bool client_has_room(const Turn& turn, const DiskShares& shares) const;
  bool is_hopeless(const Turn& turn, const DiskShares& shares) const;
  Turn* next_in_line();
  void grant(Turn& turn);
  static void stop_waiting(Turn& turn);
  void grant_waiting(const Turn* awake = nullptr);
  void refuse_hopeless();

  DiskScheduler& scheduler_;
  const dev_t device_;
  std::mutex mutex_;
  DiskUse use_;
  io::List<Turn> running_;
  io::List<ExportQueue> waiting_exports_;
  uint64_t ticks_ = 0;
};

}  // namespace nfs::local
