// A configuration while it is being read: its values, where each was set, and what is wrong.
#pragma once

#include <climits>
#include <map>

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
  static std::string at(const Place& place, std::string_view problem) {
    return fmt::format("{}: {}", place.text, problem);
  }

  // `what` is like "pool", "pool.max_size" or "export /data.path".
  bool is_set(const std::string& what) const { return places.contains(what); }
  const Place& place_of(const std::string& what) const {
    return is_set(what) ? places.at(what) : whole;
  }

  std::function<bool(const std::string& path)> may_look_at;  // See Source.
  Loaded loaded;
  Place whole;
  std::map<std::string, Place> places;
  std::vector<Error> errors;
};

// Adds what no single key shows: contradictions, omissions and obstacles.
void cross_check(Draft& draft, const std::optional<Machine>& machine);

}  // namespace server::conf
