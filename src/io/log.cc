#include "io/log.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "io/log_queue.h"
#include "io/time.h"

namespace io {
namespace {

constexpr unsigned kLinesPerWindow = 20;
constexpr auto kLogWindow = std::chrono::seconds(10);
constexpr auto kFlushPatience = std::chrono::seconds(5);

struct LevelNames {
  const char* terminal;
  const char* journal;  // A syslog priority, which journald takes off the line.
};
constexpr std::array<LevelNames, 4> kLevelNames{
    {{"error: ", "<3>"}, {"warning: ", "<4>"}, {"", "<6>"}, {"debug: ", "<7>"}}};

struct LogAllowance {
  Clock::time_point window_end;
  unsigned lines = 0;
  uint64_t dropped = 0;
};

std::atomic<LogLevel> log_level = LogLevel::kInfo;
std::atomic<bool> log_has_times = false;

// Set while there is a BackgroundLog. A queue is never freed, since a thread that has just read
// this, or a signal handler, may still use it.
std::atomic<LogQueue*> background_queue = nullptr;

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f && lead != '\\' ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // Below these are overlong forms and, for two bytes, the C1 controls.
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kSmallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

std::string line_of(LogLevel level, std::string_view message, bool with_time = log_has_times) {
  static const bool journal = stderr_is_journal();
  const LevelNames& names = kLevelNames.at(static_cast<size_t>(level));
  if (journal) return names.journal + printable(message) + '\n';
  const std::string time = with_time ? timestamp_of(std::chrono::system_clock::now()) + ' ' : "";
  return time + names.terminal + printable(message) + '\n';
}

void write_line(LogLevel level, std::string_view message, bool with_time = log_has_times) {
  std::string line = line_of(level, message, with_time);
  if (LogQueue* const queue = background_queue) {
    return queue->push(std::move(line), LogQueue::Urgent{level == LogLevel::kError});
  }
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, line.data(), line.size());
}

// Such a file has no reader or disk to wait for.
bool stderr_is_file_in_memory() {
  struct stat status{};
  struct statfs file_system{};
  return fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
         fstatfs(STDERR_FILENO, &file_system) == 0 && file_system.f_type == TMPFS_MAGIC;
}

std::string describe_dropped_lines(uint64_t lines) {
  return line_of(LogLevel::kWarning,
                 fmt::format("{} log lines were dropped here, because the log was not being read; "
                             "look at what reads standard error",
                             lines));
}

void flush_and_abort(int signal_number) {
  flush_log();
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

}  // namespace

BackgroundLog::BackgroundLog() {
  if (stderr_is_file_in_memory()) return;
  static auto& started = *new std::vector<std::shared_ptr<LogQueue>>;
  background_queue =
      started.emplace_back(LogQueue::start(STDERR_FILENO, describe_dropped_lines)).get();
  std::signal(SIGABRT, flush_and_abort);
}

BackgroundLog::~BackgroundLog() {
  flush_log();
  if (LogQueue* const queue = background_queue.exchange(nullptr)) queue->close();
}

void flush_log() {
  if (const LogQueue* const queue = background_queue) queue->flush(kFlushPatience);
}

void set_log_level(LogLevel level) { log_level.store(level, std::memory_order_relaxed); }

bool logs(LogLevel level) { return level <= log_level.load(std::memory_order_relaxed); }

void set_log_timestamps(bool wanted) { log_has_times = wanted; }

std::string timestamp_of(std::chrono::system_clock::time_point time) {
  using namespace std::chrono;
  const auto day = floor<days>(time);
  const year_month_day date(day);
  const hh_mm_ss clock(floor<milliseconds>(time - day));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_prefix(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

void log_unlimited(LogLevel level, std::string_view message) {
  if (logs(level)) write_line(level, message);
}

void log_without_time(LogLevel level, std::string_view message) {
  if (logs(level)) write_line(level, message, false);
}

void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  static std::mutex mutex;
  static std::unordered_map<const char*, LogAllowance> allowances;

  const std::lock_guard lock(mutex);
  LogAllowance& allowance = allowances[format.data()];
  if (const auto now = Clock::now(); now >= allowance.window_end) {
    allowance.window_end = now + kLogWindow;
    allowance.lines = 0;
  }
  if (allowance.lines == kLinesPerWindow) {
    ++allowance.dropped;
    return;
  }
  ++allowance.lines;

  std::string message = fmt::vformat(format, arguments);
  if (allowance.dropped > 0) {
    message += fmt::format(" ({} like this were left out)", std::exchange(allowance.dropped, 0));
  }
  write_line(level, message);
}

}  // namespace io
