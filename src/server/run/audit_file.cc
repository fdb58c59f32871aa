#include "server/run/audit_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <future>

#include "io/background_thread.h"
#include "io/log.h"
#include "rpc/audit/queue.h"
#include "rpc/audit/trail.h"
#include "server/report/audit_line.h"

namespace server::run {
namespace {

constexpr auto kAuditFlushPatience = std::chrono::seconds(5);
constexpr size_t kAuditBlockBytes = 64 << 10;

}  // namespace

class AuditFile::Writer {
 public:
  void hand_over(io::Fd file) {
    const std::lock_guard lock(mutex_);
    next_file_.emplace(std::move(file));
    rpc::audit::queue().flush();
  }

  bool stop() {
    is_stopping_ = true;
    rpc::audit::queue().flush();
    return ended_.get_future().wait_for(kAuditFlushPatience) == std::future_status::ready;
  }

  void run() {
    while (!is_stopping_) write_next();
    rpc::audit::queue().flush();
    write_next();
    ended_.set_value();
  }

 private:
  void write_next() {
    const rpc::audit::Queue::Batch batch = rpc::audit::queue().take();
    std::unique_lock lock(mutex_);
    std::optional<io::Fd> next = std::exchange(next_file_, std::nullopt);
    lock.unlock();
    const bool is_last = next && !*next;
    if (next && !is_last) file_ = std::move(*next);
    if (!file_) return;

    if (unwritten_ > 0) add(loss_of(std::exchange(unwritten_, 0), "the file could not be written"));
    for (const rpc::audit::Event& event : batch.events) add(event);
    if (batch.lost > 0) {
      add(loss_of(batch.lost, "the queue was full"));
      io::log(io::LogLevel::kWarning,
              "the audit log has lost {} call(s), which came faster than it could be written; put "
              "audit_log on a faster disk",
              batch.lost);
    }
    write_block();
    if (is_last) file_ = io::Fd();
  }

  static rpc::audit::Event loss_of(uint64_t calls, const char* reason) {
    return {.operation = "lost", .details = {{"reason", reason}}, .result = {}, .count = calls};
  }

  void add(const rpc::audit::Event& event) {
    if (block_.empty() && ends_inside_line_) block_ = "\n";
    block_ += report::audit_line(event);
    line_ends_.emplace_back(block_.size(), event.count);
    if (block_.size() >= kAuditBlockBytes) write_block();
  }

  void write_block() {
    size_t done = 0;
    while (done < block_.size()) {
      const ssize_t count = ::write(file_.get(), block_.data() + done, block_.size() - done);
      if (count <= 0) break;
      done += static_cast<size_t>(count);
    }
    if (done < block_.size()) {
      io::log(io::LogLevel::kError, "{}; calls go unrecorded until there is room, or a reload",
              io::system_error("cannot write the audit log").message());
    }
    if (done > 0) ends_inside_line_ = block_[done - 1] != '\n';
    for (const auto& [end, calls] : line_ends_) unwritten_ += end > done ? calls : 0;
    block_.clear();
    line_ends_.clear();
  }

  std::mutex mutex_;
  std::optional<io::Fd> next_file_;
  std::atomic<bool> is_stopping_ = false;
  std::promise<void> ended_;

  // The rest is the thread's.
  io::Fd file_;
  std::string block_;
  std::vector<std::pair<size_t, uint64_t>> line_ends_;  // Each with the calls that it stands for.
  bool ends_inside_line_ = false;
  uint64_t unwritten_ = 0;
};

AuditFile::AuditFile() = default;

AuditFile::~AuditFile() {
  if (!writer_) return;
  rpc::audit::set_on(false);
  if (writer_->stop()) {
    thread_.join();
  } else {
    thread_.detach();
    io::log(io::LogLevel::kError, "the end of the audit log is lost: its file does not answer");
  }
}

io::Result<io::Fd> AuditFile::open(const std::string& path) {
  if (path.empty()) return io::Fd();
  // A pipe with no reader must be an error, and not a wait.
  io::Fd file(::open(path.c_str(),
                     O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC,
                     S_IRUSR | S_IWUSR));
  if (file && fcntl(file.get(), F_SETFL, O_APPEND) == 0) return file;
  const int code = errno;
  return io::Error(code, fmt::format("cannot open the audit log {}: {}; set audit_log to a file in "
                                     "a directory that exists and that this user can write",
                                     path, io::describe_errno(code)));
}

io::Result<void> AuditFile::use(io::Fd file) {
  const bool is_on = static_cast<bool>(file);
  if (!writer_ && !is_on) return {};
  if (!writer_) {
    auto writer = std::make_shared<Writer>();
    try {
      thread_ = io::start_background_thread("audit", [writer] { writer->run(); });
    } catch (const std::system_error& error) {
      return io::system_error("cannot start the audit log's thread", error.code().value());
    }
    writer_ = std::move(writer);
  }
  if (!is_on) rpc::audit::set_on(false);
  writer_->hand_over(std::move(file));
  rpc::audit::set_on(is_on);
  return {};
}

}  // namespace server::run
