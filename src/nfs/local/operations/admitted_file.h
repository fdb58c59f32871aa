// From a caller and a handle to a file: admission, the choice of a thread, and finding the file.
//
// An operation's steps are plain functions. Each is first called on the worker's thread. One that
// comes to something that needs_thread() gives kWouldBlock, having changed nothing, and is called
// again on a blocking thread. Steps start and end with the server's own credentials.
//
// A call leaves the worker's thread only with a Turn. If its export is stuck it may get none, and
// then gives kTryLater without having run the step.
#pragma once

#include "io/blocking_pool.h"
#include "io/idle_priority.h"
#include "nfs/fs/file_system.h"
#include "nfs/local/export_resources.h"
#include "nfs/local/identity/permission_cache.h"
#include "nfs/local/worker_thread.h"

namespace nfs::local {

enum class Work : uint8_t {
  kStatus,   // stat of a file that the server holds open, or a look at the kernel's caches.
  kOpen,     // Finding a file by its handle, opening it, or loading its ACL.
  kBrief,    // Any short operation, done as the user.
  kLong,     // One that may take long even in memory: freeing a file, or renaming one.
  kListing,  // Like kLong, and it keeps a core busy.
};

template <class T>
bool would_block(const fs::Result<T>& result) {
  return !result && result.error() == kWouldBlock;
}

// One caller, admitted to one export.
struct Admission {
  Volume& volume() const { return *shared_volume(); }
  const std::shared_ptr<Volume>& shared_volume() const {
    return demanded_volume ? demanded_volume : served->volume;
  }
  bool crosses_mounts() const { return served->settings.crossmnt; }
  bool is_read_only() const { return terms.read_only; }
  // Whether a reply must wait for stable storage.
  bool must_sync() const { return served->settings.sync && !volume().quirks().in_memory; }

  // False too while an export that is opened on demand is closed.
  bool is_plain() const { return shared_volume() && volume().is_plain(); }

  // Whether `work` must leave this thread, because it could block a worker or change its user.
  bool needs_thread(Work work) const {
    if (!on_worker_thread()) return false;
    if (work == Work::kStatus) return !volume().quirks().quick_status;
    const bool opens_at_once = volume().quirks().in_memory && kernel_opens_handle;
    return !opens_at_once || work >= Work::kLong || (work == Work::kBrief && user.needs_switch());
  }

  // Not yet taken. `bytes` are those that the work moves, if any.
  Turn turn(size_t bytes = 0, TurnFor purpose = TurnFor::kDisk) const {
    return {*served->queue, client, std::max(bytes, held_bytes), purpose};
  }
  // For a call that has its turn.
  io::BlockingPool& threads() const { return resources.disks.threads(); }

  ExportResources& resources;
  PermissionCache& permissions;
  std::shared_ptr<const ServedExport> served;  // Its settings are the caller's rule.
  access::Terms terms;                         // Of that rule, for the caller's flavor.
  User user;
  bool kernel_opens_handle = false;  // If not, the file may have to be searched for.
  io::Host client{};
  size_t held_bytes = 0;                    // Of the pool, by the call, when it was admitted.
  std::shared_ptr<Volume> demanded_volume;  // Of an export that is opened on demand.
};

// Runs `step`, which gives an fs::Result, on a blocking thread.
template <class Step>
io::Task<std::invoke_result_t<Step&>> run_off_loop(const Admission& admission, Step& step,
                                                   TurnFor purpose = TurnFor::kDisk) {
  Turn turn = admission.turn(0, purpose);
  const bool granted = co_await turn.take();
  if (!granted) co_return fs::Failure::kTryLater;
  auto work = [&] {
    const io::IdlePriority priority(turn.is_part_of_flood());
    const QuickSwitching switching(admission.resources.server, admission.is_plain());
    return step();
  };
  auto result = co_await io::offload(admission.threads(), work);
  co_return std::move(result);
}

// Runs `step`, which does at least `work`, on the worker's thread if it can.
template <class Step>
io::Task<std::invoke_result_t<Step&>> run(const Admission& admission, Work work, Step step) {
  if (!admission.needs_thread(work)) {
    auto here = step();
    if (!would_block(here)) co_return std::move(here);
  }
  const TurnFor purpose = work == Work::kListing ? TurnFor::kListing : TurnFor::kDisk;
  auto result = co_await run_off_loop(admission, step, purpose);
  co_return std::move(result);
}

// What an fs::FileRef is to this back end.
class AdmittedFile final : public fs::File {
 public:
  // `whole` is in `table`. kAccessDenied unless its rules let the caller in, and
  // kWrongSecurity unless with its flavor.
  static fs::Result<std::unique_ptr<AdmittedFile>> admit(
      ExportResources& resources, PermissionCache& permissions,
      const std::shared_ptr<const ExportTable>& table, const ServedExport& whole,
      const access::Caller& caller, const fs::Handle& handle);
  static AdmittedFile& of(const fs::FileRef& file) { return static_cast<AdmittedFile&>(*file); }

  const fs::Handle& handle() const { return handle_; }

  // These two steps fill in found(), with the attributes as they are now.
  fs::Result<void> find();
  fs::Result<void> find_directory();
  // Makes those take the file that `open` pins, even if it has no name.
  void keep_alive(const fs::OpenFile& open);
  const FoundFile& found() const { return found_; }

  // Whether found() is the file that `open` pins, as it is when this very call has opened it.
  bool has_found(const fs::OpenFile& open) const {
    return !kept_alive_ && open.pin().get() == found_.cached.get();
  }
  // Fills in found() from `open`, whether or not the file still has a name.
  io::Task<fs::Result<void>> find_through(const fs::OpenFile& open);
  // Whether the server has changed the file since it was found.
  bool is_outdated() const;
  // Of the file that was found. It leaves found() as it is.
  io::Task<fs::Result<fs::Attributes>> attributes_now() const;
  // The same, for a call that has its turn.
  io::Task<fs::Result<fs::Attributes>> attributes_in_turn() const;

  Admission admission;
  access::Caller caller;  // For admitting it to a neighbouring export.
  // Null unless something is mounted on this file. It then cannot be found, only described.
  const MountPoint* covered_by = nullptr;

 private:
  AdmittedFile(Admission admitted, const fs::Handle& handle)
      : admission(std::move(admitted)), handle_(handle) {}

  fs::Result<void> locate_anew();

  const fs::Handle handle_;
  FoundFile found_;
  bool kept_alive_ = false;
};

fs::Result<void> check_directory(const fs::Attributes& file);

// With their change id. It blocks only without FileSystemQuirks::quick_status.
fs::Result<fs::Attributes> attributes_of(const Admission& admission, const CachedFile& file);

}  // namespace nfs::local
