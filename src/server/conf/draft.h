// A configuration while it is being read: its values, where each was set, and what is wrong.
#pragma once

#include <climits>
#include <map>
#include <set>
#include <span>

#include "server/conf/load.h"

namespace server::conf {

struct Place {
  static constexpr unsigned kAfterTheFile = UINT_MAX;

  std::string text;  // "file:line", or the argument on the command line.
  unsigned line = kAfterTheFile;
};

struct Draft {
  struct Error {
    unsigned line;
    std::string text;
  };

  void fail(const Place& place, std::string_view problem) {
    errors.push_back({place.line, at(place, problem)});
  }
  void warn(const Place& place, std::string_view problem) {
    loaded.warnings.push_back(at(place, problem));
  }
  // So that what many lines have in common is said once.
  bool is_first_mention(std::string subject) { return mentioned.insert(std::move(subject)).second; }
  static std::string at(const Place& place, std::string_view problem) {
    return fmt::format("{}: {}", place.text, problem);
  }

  // `what` is like "pool", "pool.max_size" or "export 0.path".
  bool is_set(const std::string& what) const { return places.contains(what); }
  const Place& place_of(const std::string& what) const {
    return is_set(what) ? places.at(what) : whole;
  }

  static std::string section_of_rule(size_t index) { return fmt::format("export {}", index); }
  // Where the rule at `index` sets `key`, or else where it begins.
  const Place& place_in_rule(size_t index, std::string_view key = {}) const {
    const std::string section = section_of_rule(index);
    const std::string setting = fmt::format("{}.{}", section, key);
    return place_of(is_set(setting) ? setting : section);
  }

  static std::string section_of_upstream(size_t index) { return fmt::format("upstream {}", index); }
  const Place& place_in_upstream(size_t index, std::string_view key = {}) const {
    const std::string section = section_of_upstream(index);
    const std::string setting = fmt::format("{}.{}", section, key);
    return place_of(is_set(setting) ? setting : section);
  }

  std::function<bool(const std::string& path)> may_look_at;  // See Source.
  decltype(Source::holds) holds;
  Loaded loaded;
  Place whole;
  std::map<std::string, Place> places;
  std::vector<Error> errors;
  std::set<std::string> mentioned;
  std::string version_4_root;  // The export with fsid=0, if any.
};

// Adds the rules of an exports file, in the format of exports(5), and those of its .d folder.
void add_exports_files(Draft& draft, std::span<const NamedText> files, const Resolver& resolve);

// With fsid=0, NFSv4 clients name an export by its path below that root, so it gets that name too.
// Call it last, so that both names have the same rules.
void add_names_below_root(Draft& draft);

// Gives each export's rules its path, and adds what is wrong with them.
void check_rules(Draft& draft);
void check_clients(Draft& draft, const nfs::access::ClientList& clients, const Place& place);

// Gives an upstream's sections the keys that hold for all of them, and adds what is wrong.
void check_upstreams(Draft& draft, const std::optional<Machine>& machine);

// Adds what no single key shows: contradictions, omissions and obstacles.
void cross_check(Draft& draft, const std::optional<Machine>& machine);

}  // namespace server::conf
