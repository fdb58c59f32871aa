// Reads a conf file and the command line's additions to it.
#pragma once

#include "server/conf/sizing.h"
#include "server/conf/values.h"

namespace server::conf {

inline constexpr const char* kDefaultFile = "/etc/nfs-rdma-proxy.conf";

struct NamedText {
  std::string path;
  std::string text;
};

// `path`, and then the files PATH.d/*.exports. Blocks.
io::Result<std::vector<NamedText>> read_exports_files(const std::string& path);

struct Source {
  std::string file;                    // Empty for none.
  std::string directory;               // To export under its own path. Empty for none.
  std::vector<std::string> overrides;  // Each like pool.max_unused=64M.
  std::optional<Machine> machine;      // If given, what `auto` comes to there is checked too.
  // If given, an export's path is looked at only where this allows it.
  std::function<bool(const std::string& path)> may_look_at;
  // Whether a file is inside an export.
  std::function<bool(const nfs::access::Export&, const std::string& file)> holds =
      &nfs::access::Export::holds;
  std::function<io::Result<std::vector<NamedText>>(const std::string& path)> read_exports =
      read_exports_files;
};

// Each message reads "file:line: cause; fix".
struct Loaded {
  Config config;  // Only for use if there are no errors.
  std::vector<std::string> errors;
  // What keeps a correct file from being served here and now, such as too low a lock limit.
  std::vector<std::string> obstacles;
  std::vector<std::string> warnings;
};

io::Result<std::vector<io::Address>> resolve_with_system(std::string_view name);

// Blocks. Finds every error in one pass.
Loaded load(const Source& source, const Resolver& resolve = resolve_with_system);

// Enough to find a running server, whatever else is wrong: it looks up no name, touches no export
// or exports file, and keeps the values that can be read in spite of errors.
Loaded skim(const Source& source);

// As load(), with `text` for the content of the file.
Loaded parse(std::string_view text, const Source& source,
             const Resolver& resolve = resolve_with_system);

}  // namespace server::conf
