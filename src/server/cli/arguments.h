// The command line.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace server::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;  // A bad command line or conf file.

inline constexpr unsigned kMaxLockRows = 10000;

enum class Command : unsigned char {
  kServe,
  kCheck,
  kStats,
  kReload,
  kDoctor,
  kSelftest,
  kLocks,
  kTop
};

struct SelftestArguments {
  std::string device;
  std::optional<std::string> listen;  // Empty for every address.
  std::string connect;
  double seconds = 8;
};

struct TopArguments {
  unsigned rows = 20;
  std::string order = "load";
};

struct Arguments {
  Command command = Command::kServe;
  std::string config_file;
  std::string directory;
  std::vector<std::string> overrides;
  std::string client;   // For `check` and `locks`.
  std::string release;  // For `locks`.
  unsigned lock_rows = kMaxLockRows;
  bool json = false;
  bool watch = false;
  double interval_seconds = 1;
  unsigned count = 0;  // Of reports with `watch`, or of samples; 0 for no end.
  SelftestArguments selftest;
  TopArguments top;
};

// An exit status, if it has printed help, the version or an error.
std::variant<Arguments, int> parse_arguments(int count, const char* const* words);

}  // namespace server::cli
