// From a sample to the lines of a screen. It knows no terminal.
#pragma once

#include "server/stats/sample.h"

namespace server::top {

enum class Style : uint8_t { kPlain, kTitle, kHeading, kFaint, kAlarm };

struct Line {
  std::string text;  // Safe to print.
  Style style = Style::kPlain;
};

// In the order of their keys, from 0.
enum class Panel : uint8_t { kAll, kClients, kExports, kUsers, kFiles, kCalls };

struct View {
  size_t columns = 80;
  std::optional<size_t> lines;  // None: as many as the sample needs.
  stats::Order order = stats::Order::kLoad;
  Panel panel = Panel::kAll;
};

// Narrower views get lines of this width.
inline constexpr size_t kFewestColumns = 56;

std::vector<Line> lay_out(const stats::Sample& sample, const View& view);

}  // namespace server::top
