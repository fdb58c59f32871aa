#include "server/conf/load.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "io/fd.h"
#include "server/conf/draft.h"
#include "server/conf/ini.h"
#include "server/conf/keys.h"
#include "server/conf/suggestions.h"
#include "server/conf/text.h"

namespace server::conf {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr size_t kMaxErrors = 100;
constexpr std::array<std::string_view, 5> kSectionKinds{"server", "pool", "rdma", "export",
                                                        "upstream"};

std::string working_directory() {
  const std::unique_ptr<char, void (*)(void*)> path(getcwd(nullptr, 0), std::free);
  return path ? path.get() : "/";
}

std::string directory_of(const std::string& file) {
  const std::string path = file.starts_with('/') ? file : working_directory() + "/" + file;
  return path.substr(0, path.rfind('/'));
}

io::Result<std::string> read_file(const std::string& path) {
  const io::Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  std::array<char, 16384> block{};
  ssize_t count = fd ? 1 : -1;
  while (count > 0 && bytes.size() <= kMaxFileBytes) {
    count = read(fd.get(), block.data(), block.size());
    bytes.append(block.data(), std::max<ssize_t>(count, 0));
  }
  if (count == 0) return bytes;
  const std::string cause = count < 0 ? io::describe_errno(errno) : "it is too large";
  return invalid(
      fmt::format("{}: cannot read the conf file: {}; name one with --config", path, cause));
}

// The first other section that has this key.
std::string_view home_of(std::string_view key) {
  static const std::vector<Section> sections = describe_defaults();
  std::string_view home;
  for (const Section& section : sections) {
    for (const Setting& setting : section.settings) {
      if (setting.key == key && (home.empty() || section.kind == "export")) home = section.kind;
    }
  }
  return home == "export" ? "export /name" : home;
}

std::string explain_unknown_key(const std::string& key, std::string_view value,
                                const std::string& section, const std::vector<Key>& keys) {
  const std::string_view home = home_of(key);
  if (section.starts_with("upstream") && key != "path" && home.starts_with("export")) {
    return fmt::format("a proxy cannot enforce {}; set it on the upstream server", key);
  }
  if (!home.empty()) {
    return fmt::format("{} is not a key of [{}]; move it to [{}]", key, section, home);
  }
  std::vector<std::string_view> names;
  names.reserve(keys.size());
  for (const Key& known : keys) names.push_back(known.name);
  const std::string suggestion = suggest_for_key(key, value, names);
  const std::vector<std::string> all(names.begin(), names.end());
  return fmt::format("unknown key '{}' in [{}]; {}", key, section,
                     suggestion.empty() ? "its keys are " + join(all) : suggestion);
}

std::string explain_unknown_section(const std::string& kind) {
  const std::string_view guess = nearest(kind, kSectionKinds);
  if (!guess.empty()) return fmt::format("unknown section [{}]; did you mean [{}]?", kind, guess);
  return fmt::format(
      "unknown section [{}]; write [server], [pool], [rdma], [export /name] or [upstream NAME]",
      kind);
}

// An exports file may name one host on every line, and a name server may be slow to fail.
Resolver once_for_each_name(const Resolver& resolve) {
  using Addresses = io::Result<std::vector<io::Address>>;
  const auto known = std::make_shared<std::map<std::string, Addresses, std::less<>>>();
  return [resolve, known](std::string_view name) -> Addresses {
    auto at = known->find(name);
    if (at == known->end()) at = known->emplace(name, resolve(name)).first;
    if (!at->second) return at->second.error();
    return *at->second;
  };
}

bool sets_export_key(std::string_view assignment) {
  return canonical_name(assignment.substr(0, assignment.find_first_of("./"))) == "export";
}

enum class Depth : bool { kEachKey, kWhole };

class Reader {
 public:
  Reader(const Source& source, const Resolver& resolve)
      : source_(source), resolve_(once_for_each_name(resolve)) {
    draft_.whole.text = source.file.empty() ? "command line" : source.file;
    draft_.may_look_at = source.may_look_at;
    draft_.holds = source.holds;
    config().server.state_dir = default_state_dir();
  }

  Loaded read(std::string_view text, Depth depth) && {
    base_dir_ = directory_of(source_.file);
    for (const IniLine& line : read_ini(text)) {
      if (draft_.errors.size() < kMaxErrors) read_line(line);
    }
    base_dir_ = working_directory();
    if (!source_.directory.empty()) add_directory();
    // One override may name the exports file, and another change the rules in it.
    for (const std::string& assignment : source_.overrides) {
      if (!sets_export_key(assignment)) apply_override(assignment);
    }
    if (depth == Depth::kWhole) add_exports_file();
    for (const std::string& assignment : source_.overrides) {
      if (sets_export_key(assignment)) apply_override(assignment);
    }
    if (depth == Depth::kWhole) cross_check(draft_, source_.machine);
    add_names_below_root(draft_);
    std::stable_sort(draft_.errors.begin(), draft_.errors.end(),
                     [](const auto& one, const auto& other) { return one.line < other.line; });
    for (Draft::Error& error : draft_.errors) draft_.loaded.errors.push_back(std::move(error.text));
    return std::move(draft_.loaded);
  }

 private:
  Config& config() { return draft_.loaded.config; }

  void read_line(const IniLine& line) {
    const Place place{fmt::format("{}:{}", source_.file, line.number), line.number};
    switch (line.kind) {
      case IniLine::Kind::kSection:
        return open_section(line.name, line.value, place);
      case IniLine::Kind::kSetting:
        return set(line.name, line.value, place);
      case IniLine::Kind::kBadSection:
        return refuse_section(place, line.value);
      case IniLine::Kind::kBadLine:
        return draft_.fail(place, line.value);
    }
  }

  // Its keys are then passed over, since each would only repeat the complaint.
  void refuse_section(const Place& place, std::string_view problem) {
    draft_.fail(place, problem);
    section_ = "?";
    keys_.clear();
  }

  template <class Settings>
  void enter(std::string section, Settings& settings, const Place& place) {
    title_ = section_ = std::move(section);
    keys_ = keys_of(settings);
    draft_.places.emplace(section_, place);
  }

  void enter_rule(size_t index, const Place& place) {
    enter(Draft::section_of_rule(index), config().exports[index], place);
    title_ = "export " + config().exports[index].name;
  }

  void open_section(const std::string& kind, std::string_view name, const Place& place) {
    if (kind == "export") return open_export(name, place);
    if (kind == "upstream") return open_upstream(name, place);
    if (std::count(kSectionKinds.begin(), kSectionKinds.end(), kind) == 0) {
      return refuse_section(place,
                            explain_unknown_section(kind.empty() ? std::string(name) : kind));
    }
    if (!name.empty()) {
      draft_.fail(place, fmt::format("[{0}] takes no name; write just [{0}]", kind));
    }
    if (kind == "server") return enter(kind, config().server, place);
    if (kind == "pool") return enter(kind, config().pool, place);
    enter(kind, config().rdma, place);
  }

  void enter_upstream(size_t index, const Place& place) {
    enter(Draft::section_of_upstream(index), config().upstreams[index], place);
    title_ = config().upstreams[index].title();
  }

  void open_upstream(std::string_view text, const Place& place) {
    const auto name = parse_upstream_name(text);
    if (!name) return refuse_section(place, name.error().message());
    std::vector<Upstream>& all = config().upstreams;
    // A bare one that is repeated continues the first, as [server] does.
    for (size_t index = 0; name->empty() && index < all.size(); ++index) {
      if (all[index].name.empty()) return enter_upstream(index, place);
    }
    Upstream& added = all.emplace_back();
    added.name = *name;
    added.proxy.section = added.title();
    added.proxy.policy = {.name = added.title(), .origin = place.text};
    enter_upstream(all.size() - 1, place);
  }

  // In each section of that name, or with no name in every section. One that is missing is added.
  void set_in_upstream(std::string_view text, const std::string& key, std::string_view value,
                       const Place& place) {
    const auto name = parse_upstream_name(text);
    bool exists = false;
    for (size_t index = 0; name && index < config().upstreams.size(); ++index) {
      if (!name->empty() && config().upstreams[index].name != *name) continue;
      exists = true;
      enter_upstream(index, place);
      set(key, value, place);
    }
    if (exists) return;
    open_upstream(text, place);
    set(key, value, place);
  }

  void open_export(std::string_view text, const Place& place) {
    const auto name = parse_export_name(text);
    if (!name) return refuse_section(place, name.error().message());
    config().exports.push_back({.name = *name, .origin = place.text});
    enter_rule(config().exports.size() - 1, place);
  }

  void set(const std::string& name, std::string_view value, const Place& place) {
    if (section_.empty()) {
      const std::string_view home = home_of(name);
      return draft_.fail(place, fmt::format("{} is outside any section; put [{}] above it", name,
                                            home.empty() ? "server" : home));
    }
    if (keys_.empty()) return;
    const auto key = std::find_if(keys_.begin(), keys_.end(),
                                  [&](const Key& known) { return known.name == name; });
    if (key == keys_.end()) {
      return draft_.fail(place, explain_unknown_key(name, value, title_, keys_));
    }
    const std::string full_name = section_ + "." + name;
    if (place.line != Place::kAfterTheFile && draft_.is_set(full_name)) {
      const char* const other_cure =
          title_ == "upstream" ? ", or give the sections names, as in [upstream nas1]" : "";
      return draft_.fail(place, fmt::format("{} is repeated: line {} sets it too; keep one{}", name,
                                            draft_.place_of(full_name).line, other_cure));
    }
    draft_.places[full_name] = place;
    if (trim(value).empty()) {
      return draft_.fail(place, fmt::format("{} has no value; give it one, or leave it out", name));
    }
    const auto done = key->set({value, base_dir_, resolve_});
    if (done) return;
    const std::string_view problem = done.error().message();
    draft_.fail(place, problem.starts_with(name) ? problem : fmt::format("{}: {}", name, problem));
  }

  void add_directory() {
    const Place place{"command line"};
    const std::unique_ptr<char, void (*)(void*)> real(realpath(source_.directory.c_str(), nullptr),
                                                      std::free);
    if (!real) {
      return draft_.fail(place, fmt::format("cannot export {}: {}; name a directory that exists",
                                            source_.directory, io::describe_errno(errno)));
    }
    // Clients mount the path that the user typed, though it may lead through a link.
    auto name = parse_export_name(source_.directory);
    set_in_export(name ? name->c_str() : real.get(), "path", real.get(), place);
  }

  void add_exports_file() {
    const std::string& path = config().server.exports_file;
    if (path.empty()) return;
    const auto files = source_.read_exports(path);
    if (files) return add_exports_files(draft_, *files, resolve_);
    draft_.fail(
        draft_.place_of("server.exports_file"),
        fmt::format("exports_file: {}; correct it, or leave the key out", files.error().message()));
  }

  // In each of its rules. One that does not exist is added.
  void set_in_export(std::string_view text, const std::string& key, std::string_view value,
                     const Place& place) {
    const auto name = parse_export_name(text);
    bool exists = false;
    for (size_t index = 0; name && index < config().exports.size(); ++index) {
      if (config().exports[index].name != *name) continue;
      exists = true;
      enter_rule(index, place);
      set(key, value, place);
    }
    if (exists) return;
    open_export(text, place);
    set(key, value, place);
  }

  // section.key=value, export./name.key=value, or export.key=value for every export. Upstreams go
  // likewise.
  void apply_override(std::string_view assignment) {
    const Place place{fmt::format("--set {}", assignment)};
    const std::string_view target = assignment.substr(0, assignment.find('='));
    const size_t key_dot = target.rfind('.');
    if (target.size() == assignment.size() || key_dot == std::string_view::npos) {
      return draft_.fail(place, "write section.key=value, as in pool.max_unused=64M");
    }
    const std::string key = canonical_name(target.substr(key_dot + 1));
    const std::string_view value = unquote(trim(assignment.substr(target.size() + 1)));
    const size_t kind_end = target.find_first_of("./");
    const std::string kind = canonical_name(target.substr(0, kind_end));
    std::string_view name = target.substr(kind_end, key_dot - kind_end);
    if (name.starts_with('.')) name.remove_prefix(1);
    if (kind == "upstream") return set_in_upstream(name, key, value, place);
    if (kind != "export") {
      open_section(kind, name, place);
      return set(key, value, place);
    }
    if (!name.empty()) return set_in_export(name, key, value, place);
    if (config().exports.empty() && config().server.exports_file.empty()) {
      draft_.fail(place, "there is no export; name a directory too");
    }
    for (size_t index = 0; index < config().exports.size(); ++index) {
      enter_rule(index, place);
      set(key, value, place);
    }
  }

  const Source& source_;
  const Resolver resolve_;
  Draft draft_;
  std::string base_dir_;
  std::string section_;  // As in Draft::places.
  std::string title_;    // As in the file.
  std::vector<Key> keys_;
};

Loaded read_source(const Source& source, const Resolver& resolve, Depth depth) {
  const io::Result<std::string> text = source.file.empty() ? std::string() : read_file(source.file);
  if (!text) return {.errors = {text.error().message()}};
  return Reader(source, resolve).read(*text, depth);
}

}  // namespace

io::Result<std::vector<io::Address>> resolve_with_system(std::string_view name) {
  return io::Address::resolve(name);
}

Loaded load(const Source& source, const Resolver& resolve) {
  return read_source(source, resolve, Depth::kWhole);
}

Loaded skim(const Source& source) {
  const auto skip_look_up = [](std::string_view) -> io::Result<std::vector<io::Address>> {
    return std::vector<io::Address>();
  };
  return read_source(source, skip_look_up, Depth::kEachKey);
}

Loaded parse(std::string_view text, const Source& source, const Resolver& resolve) {
  return Reader(source, resolve).read(text, Depth::kWhole);
}

}  // namespace server::conf
