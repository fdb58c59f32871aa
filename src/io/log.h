// The server's log, on standard error. Thread-safe.
//
// A message is always one line: control characters and bytes that are not UTF-8 are escaped, so
// names from clients can be passed as they are. Each format string is rate-limited by itself.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <string>
#include <string_view>

namespace io {

enum class LogLevel { kError, kWarning, kInfo, kDebug };

void set_log_level(LogLevel level);
bool logs(LogLevel level);
// Whether lines start with the time. They never do under journald, which keeps it itself.
void set_log_timestamps(bool wanted);
// In UTC: 2026-03-14T09:26:53.589Z.
std::string timestamp_of(std::chrono::system_clock::time_point time);

// `text` with backslashes, control characters and bytes that are not UTF-8 as \xNN.
std::string printable(std::string_view text);

// With no rate limit, so only for what no client can cause: the conf file, starting and stopping.
void log_unlimited(LogLevel level, std::string_view message);
// Likewise, for a line that scripts know by how it starts.
void log_without_time(LogLevel level, std::string_view message);

// While it exists, logging never waits for whoever reads standard error: lines go through a
// LogQueue. Its destructor, and abort(), first wait for what is queued. One at a time.
class BackgroundLog {
 public:
  BackgroundLog();
  BackgroundLog(const BackgroundLog&) = delete;
  ~BackgroundLog();
};

// Waits for queued lines for as long as the reader goes on taking them. Call it before _Exit().
void flush_log();

void write_log(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
void log(LogLevel level, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (logs(level)) write_log(level, format, fmt::make_format_args(arguments...));
}

}  // namespace io
