// The whole screen of a terminal, through ncurses.
#pragma once

#include <memory>

#include "server/top/layout.h"

struct screen;

namespace server::top {

// Threads: one. Only one may exist at a time.
// Ownership: destroying it, like SIGINT and SIGTERM, gives the terminal back as it was.
class Terminal {
 public:
  // Null unless standard input and output are a terminal that can move its cursor.
  static std::unique_ptr<Terminal> open();
  Terminal(const Terminal&) = delete;
  ~Terminal();

  size_t columns() const;
  size_t lines() const;

  // `footer` takes the last line.
  void draw(const std::vector<Line>& page, const Line& footer);
  // It does not wait. A change of size is a key too, which is no letter.
  std::optional<int> take_key();

 private:
  explicit Terminal(struct screen* opened) : screen_(opened) {}

  struct screen* const screen_;
};

}  // namespace server::top
