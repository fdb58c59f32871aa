#include "nfs/state/file_turns.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "io/log.h"

namespace nfs::state {

FileTurns::Turn::Turn(FileTurns& turns, const fs::Handle& file, std::string client, int fd)
    : turns_(turns),
      client_and_file_(std::move(client), file),
      entry_(turns.find_or_add(file, fd)) {
  if (entry_ == nullptr) return;
  ++entry_->turns;
  turns_.lines_[entry_->device].push_back(*this);
  turns_.clients_in_line_.insert(client_and_file_);
}

FileTurns::Turn::~Turn() {
  if (entry_ == nullptr) return;
  unlink();
  const auto line = turns_.lines_.find(entry_->device);
  if (line->second.empty()) {
    turns_.lines_.erase(line);
  } else {
    line->second.front().at_front_.notify();
  }
  turns_.clients_in_line_.erase(turns_.clients_in_line_.find(client_and_file_));
  const fs::Handle& file = client_and_file_.second;
  if (--entry_->turns == 0 && !turns_.table_.has_file(file)) turns_.files_.erase(file);
  if (turns_.lines_.empty()) turns_.became_idle_.notify_all();
  turns_.on_turn_ended_();
}

io::Task<> FileTurns::Turn::wait() {
  while (entry_ != nullptr && &turns_.lines_.at(entry_->device).front() != this) {
    co_await at_front_.wait();
  }
}

io::Task<> FileTurns::Turn::run(const std::function<void()>& work) {
  if (entry_ == nullptr) {
    work();
    co_return;
  }
  co_await wait();
  io::Timer slow([this] {
    is_slow_ = true;
    io::log(io::LogLevel::kWarning,
            "file locks on device {}:{} wait, because its file system does not answer; `findmnt "
            "-o MAJ:MIN,TARGET` names it",
            entry_->device.first, entry_->device.second);
  });
  slow.start(kSlowTurn);
  co_await io::offload(turns_.threads_, work);
}

FileTurns::FileEntry* FileTurns::find_or_add(const fs::Handle& file, int fd) {
  if (const auto found = files_.find(file); found != files_.end()) return &found->second;
  if (fd < 0) return nullptr;
  // Asked for no attribute and told not to sync, FUSE and NFS answer from the kernel's memory. The
  // files for which it fails share the line of device 0:0.
  struct statx status{};
  statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status);
  const Device device(status.stx_dev_major, status.stx_dev_minor);
  return &files_.emplace(file, FileEntry{device}).first->second;
}

std::set<fs::Handle> FileTurns::files_of(const std::string& client) const {
  std::set<fs::Handle> files = table_.files_of(client);
  for (auto at = clients_in_line_.lower_bound({client, fs::Handle()});
       at != clients_in_line_.end() && at->first == client; ++at) {
    files.insert(at->second);
  }
  return files;
}

bool FileTurns::has_client(const std::string& client) const {
  const auto at = clients_in_line_.lower_bound({client, fs::Handle()});
  return (at != clients_in_line_.end() && at->first == client) || table_.has_client(client);
}

bool FileTurns::is_stuck(const fs::Handle& file) {
  const auto found = files_.find(file);
  const auto line = found == files_.end() ? lines_.end() : lines_.find(found->second.device);
  return line != lines_.end() && line->second.front().is_slow_;
}

io::Task<> FileTurns::until_idle() {
  while (!lines_.empty()) co_await became_idle_.wait();
}

}  // namespace nfs::state
