// Hears from the kernel that a program on this machine is changing a file.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <thread>

#include "io/fd.h"
#include "nfs/fs/types.h"

namespace nfs::local {

// A kernel lease holds up whoever opens the file for writing or truncates it. inotify tells
// afterwards of what leases do not cover: names, links and attributes.
//
// Threads: any. One of its own takes the notices, and sleeps without a timer. The kernel's signals
// go to that thread alone, which blocks them, so they need no handler and cannot end the process.
class LocalChangeMonitor {
 public:
  struct Watch {
    int fd = -1;
    int number = -1;  // inotify's.
  };

  // Called on the monitor's thread. A notice may be about a watch that has ended.
  class Listener {
   public:
    // These two ask for a look at is_breaking().
    virtual void on_lease_signal(int fd) = 0;
    virtual void on_lease_signals_lost() = 0;
    virtual void on_file_changed(int watch_number) = 0;
    virtual void on_file_changes_lost() = 0;

   protected:
    ~Listener() = default;
  };

  static fs::Result<std::unique_ptr<LocalChangeMonitor>> start(Listener& listener);
  ~LocalChangeMonitor();

  // `fd` is open for reading only, and lasts until unwatch(). A file takes one watch at a time.
  // These do not block if the kernel has the file's ACL in memory.
  fs::Result<Watch> watch(int fd);
  void unwatch(const Watch& watch);
  // Whether somebody has tried to open the file for writing.
  static bool is_breaking(const Watch& watch);

 private:
  explicit LocalChangeMonitor(Listener& listener);

  void keep_listening();
  void read_signals();
  void read_file_events();

  Listener& listener_;
  const io::Fd signals_;
  const io::Fd file_events_;
  const io::Fd stop_;
  pid_t thread_id_ = 0;
  std::thread thread_;
};

}  // namespace nfs::local
