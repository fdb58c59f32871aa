#include "server/top/terminal.h"

#include <unistd.h>

#include <cstdlib>

#define NCURSES_NOMACROS  // They would take names like erase and move.
#include <curses.h>

namespace server::top {
namespace {

constexpr short kAlarmColours = 1;

attr_t attributes_of(Style style) {
  switch (style) {
    case Style::kTitle:
      return A_BOLD;
    case Style::kHeading:
      return A_REVERSE;
    case Style::kFaint:
      return A_DIM;
    case Style::kAlarm:
      return A_BOLD | COLOR_PAIR(kAlarmColours);
    case Style::kPlain:
      break;
  }
  return A_NORMAL;
}

// What passes the right edge runs into the next line, so each line clears its own first.
void draw_line(int row, const Line& line) {
  move(row, 0);
  clrtobot();
  attrset(static_cast<int>(attributes_of(line.style)));
  addstr(line.text.c_str());
  attrset(A_NORMAL);
}

}  // namespace

std::unique_ptr<Terminal> Terminal::open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return nullptr;
  SCREEN* const opened = newterm(nullptr, stdout, stdin);
  if (opened == nullptr) return nullptr;
  std::unique_ptr<Terminal> terminal(new Terminal(opened));
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  curs_set(0);
  if (std::getenv("NO_COLOR") == nullptr && has_colors() && start_color() == OK) {
    use_default_colors();
    init_pair(kAlarmColours, COLOR_RED, -1);
  }
  return terminal;
}

Terminal::~Terminal() {
  endwin();
  delscreen(screen_);
}

size_t Terminal::columns() const { return getmaxx(stdscr); }
size_t Terminal::lines() const { return getmaxy(stdscr); }

void Terminal::draw(const std::vector<Line>& page, const Line& footer) {
  const int last = getmaxy(stdscr) - 1;
  for (int row = 0; row < last; ++row) {
    draw_line(row, static_cast<size_t>(row) < page.size() ? page[row] : Line());
  }
  draw_line(last, footer);
  refresh();
}

std::optional<int> Terminal::take_key() {
  const int key = getch();
  return key == ERR ? std::nullopt : std::optional(key);
}

}  // namespace server::top
