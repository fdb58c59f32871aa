#include "nfs/v4/clients/recovery_record.h"

#include "io/blocking_pool.h"
#include "io/file.h"
#include "io/log.h"
#include "io/text.h"
#include "nfs/v4/digest.h"

namespace nfs::v4 {
namespace {

constexpr std::string_view kRecordHeading = "nfs-rdma-proxy v4 clients 1";
constexpr std::string_view kNamePrefix = "v4:";
constexpr size_t kNameDigits = 32;

std::string record_path(const std::string& state_dir) { return state_dir + "/v4-clients"; }

bool is_recorded_name(std::string_view line) {
  return line.size() == kNamePrefix.size() + kNameDigits && line.starts_with(kNamePrefix) &&
         line.find_first_not_of("0123456789abcdef", kNamePrefix.size()) == line.npos;
}

}  // namespace

std::string recorded_name_of(std::string_view owner) {
  const auto [high, low] = digest_of(owner);
  return fmt::format("{}{:016x}{:016x}", kNamePrefix, high, low);
}

RecoveryRecord::Entry::Entry(RecoveryRecord& record, std::string name)
    : record_(record), name_(std::move(name)) {
  const std::lock_guard lock(record_.mutex_);
  record_.present_.insert(name_);
  change_ = record_.note_change();
}

RecoveryRecord::Entry::~Entry() {
  const std::lock_guard lock(record_.mutex_);
  record_.present_.erase(record_.present_.find(name_));
  record_.note_change();
}

io::Result<std::set<std::string>> RecoveryRecord::read(const std::string& state_dir) {
  const std::string path = record_path(state_dir);
  std::set<std::string> names;
  const auto contents = io::read_file(path);
  if (!contents && contents.error().code() == ENOENT) return names;
  if (!contents) return contents.error();

  std::string_view text = *contents;
  bool is_sound = io::take_until(text, '\n') == kRecordHeading;
  while (is_sound && !text.empty()) {
    is_sound = is_recorded_name(*names.emplace(io::take_until(text, '\n')).first);
  }
  if (is_sound) return names;
  return io::Error(EINVAL, fmt::format("{} is damaged, or from a newer version; remove the file to "
                                       "start without it, and NFSv4 clients will not reclaim their "
                                       "locks",
                                       path));
}

RecoveryRecord::RecoveryRecord(const std::string& state_dir, std::set<std::string> earlier,
                               Background& background)
    : path_(record_path(state_dir)), background_(background), earlier_(std::move(earlier)) {}

std::set<std::string> RecoveryRecord::earlier() {
  const std::lock_guard lock(mutex_);
  return earlier_;
}

void RecoveryRecord::forget_earlier(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (earlier_.erase(name) > 0) note_change();
}

void RecoveryRecord::restore_earlier(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (earlier_.insert(name).second) note_change();
}

void RecoveryRecord::forget_all_earlier() {
  const std::lock_guard lock(mutex_);
  if (earlier_.empty()) return;
  earlier_.clear();
  forgetting_ = note_change();
}

io::Task<> RecoveryRecord::await_written(uint64_t change) {
  change = std::max(change, forgetting_.load());
  while (written_ < change) {
    io::Waiter<> waiter(mutex_);
    {
      const std::lock_guard lock(mutex_);
      if (written_ >= change) break;
      waiters_.push(waiter);
    }
    co_await waiter.wait();
  }
}

io::Task<io::Result<void>> RecoveryRecord::write_again() {
  std::unique_lock lock(mutex_);
  const uint64_t change = note_change();
  lock.unlock();
  co_await await_written(change);
  lock.lock();
  if (last_failure_) co_return *last_failure_;
  co_return io::Result<void>();
}

void RecoveryRecord::write_last() {
  if (written_ < changes_) write();
}

// With the mutex held.
uint64_t RecoveryRecord::note_change() {
  if (!std::exchange(writing_, true)) background_.start([this] { return write_changes(); });
  return ++changes_;
}

io::Task<> RecoveryRecord::write_changes() {
  auto write_now = [this] { write(); };
  for (bool more = true; more;) {
    co_await io::offload(write_now);
    const std::lock_guard lock(mutex_);
    more = writing_ = written_ < changes_;
  }
}

void RecoveryRecord::write() {
  std::unique_lock lock(mutex_);
  const uint64_t change = changes_;
  std::set<std::string> names = earlier_;
  names.insert(present_.begin(), present_.end());
  lock.unlock();

  std::string text = fmt::format("{}\n", kRecordHeading);
  for (const std::string& name : names) text += name + '\n';
  // A full state_dir should not stop all work, so calls go on without the record.
  const auto written = io::replace_file(path_, text);
  if (!written) {
    io::log(io::LogLevel::kError,
            "{}; NFSv4 clients may lose their locks at the next restart, so make room in state_dir",
            written.error().message());
  }

  lock.lock();
  written_ = change;
  last_failure_ = written ? std::nullopt : std::optional(written.error());
  waiters_.answer_all();
}

}  // namespace nfs::v4
