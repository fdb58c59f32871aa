#include "tests/picture/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace picture {
namespace {

constexpr double kBytesInMebibyte = 1 << 20;
constexpr double kWidth = 820, kMargin = 18, kRowHeight = 56, kRegionHeight = 24;
constexpr double kWidthOfMebibyte = 91, kRegionGap = 8;

// The picture has a background of its own, so that it can be read on a page of any colour.
constexpr std::string_view kStyle = R"(<style>
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.figures { fill: #59636e; text-anchor: end }
.card { fill: #ffffff; stroke: #d1d9e0 }
.region { fill: #e6ebf0; stroke: #6e7781 }
.released { fill: none; stroke: #8c959f; stroke-dasharray: 3 3 }
.buffer { fill: #2f6fbd }
.large { fill: #e0821e }
@media (prefers-color-scheme: dark) {
text { fill: #e6edf3 }
.figures { fill: #9ea7b3 }
.card { fill: #0d1117; stroke: #3d444d }
.region { fill: #262c36; stroke: #848d97 }
.buffer { fill: #58a6ff }
.large { fill: #f0a04b }
}
</style>
)";

double width_of(size_t bytes) {
  return static_cast<double>(bytes) / kBytesInMebibyte * kWidthOfMebibyte;
}

std::string box(const char* style, double left, double top, double width, double height) {
  return fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)"
                     "\n",
                     style, left, top, width, height);
}

std::string label(const char* style, double left, double baseline, std::string_view words) {
  return fmt::format("<text class=\"{}\" x=\"{}\" y=\"{}\">{}</text>\n", style, left, baseline,
                     words);
}

std::string legend(double top) {
  constexpr std::array<std::pair<const char*, const char*>, 4> kKeys{
      {{"buffer", "a buffer in use"},
       {"large", "a large buffer"},
       {"region", "free, and still registered"},
       {"released", "given back"}}};
  constexpr std::array<double, 4> kOffsets{0, 170, 335, 570};
  std::string shapes;
  for (size_t key = 0; key < kKeys.size(); ++key) {
    const double left = kMargin + kOffsets[key];
    shapes += box(kKeys[key].first, left, top, 22, 13);
    shapes += label("key", left + 29, top + 11, kKeys[key].second);
  }
  return shapes;
}

}  // namespace

void Drawing::add_row(std::string_view caption, const rdmapool::Pool& pool,
                      std::span<const rdmapool::Buffer> buffers,
                      std::span<const rdmapool::Buffer> large) {
  const std::vector<rdmapool::RegionInfo> regions = pool.regions();
  const rdmapool::PoolStats stats = pool.stats();
  const double baseline = kMargin + 10 + rows_ * kRowHeight;
  const double top = baseline + 8;
  shapes_ += label("caption", kMargin, baseline, fmt::format("{}. {}", ++rows_, caption));
  shapes_ += label("figures", kWidth - kMargin, baseline,
                   fmt::format("{:.1f} of {:.0f} MiB in use",
                               static_cast<double>(stats.in_use_bytes) / kBytesInMebibyte,
                               static_cast<double>(stats.registered_bytes) / kBytesInMebibyte));
  for (const rdmapool::RegionInfo& region : regions) give_place(region);
  for (const Place& place : places_) {
    const bool held =
        std::ranges::count(regions, place.address, &rdmapool::RegionInfo::address) > 0;
    shapes_ += box(held ? "region" : "released", place.left - 1, top,
                   width_of(place.size_bytes) + 2, kRegionHeight);
  }
  draw_buffers(buffers, "buffer", top);
  draw_buffers(large, "large", top);
}

std::string Drawing::svg() const {
  const double legend_top = kMargin + 6 + rows_ * kRowHeight;
  const double height = legend_top + 13 + kMargin;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
      "\n<title>A pool's regions and buffers, at {2} moments</title>\n{3}{4}{5}{6}</svg>\n",
      kWidth, height, rows_, kStyle, box("card", 0.5, 0.5, kWidth - 1, height - 1), shapes_,
      legend(legend_top));
}

void Drawing::give_place(const rdmapool::RegionInfo& region) {
  if (std::ranges::count(places_, region.address, &Place::address) > 0) return;
  const double left = places_.empty()
                          ? kMargin
                          : places_.back().left + width_of(places_.back().size_bytes) + kRegionGap;
  places_.push_back({region.address, region.size_bytes, left});
}

void Drawing::draw_buffers(std::span<const rdmapool::Buffer> buffers, const char* style,
                           double top) {
  for (const Place& place : places_) {
    for (const rdmapool::Buffer& buffer : buffers) {
      if (std::less{}(buffer.data(), place.address)) continue;
      if (!std::less{}(buffer.data(), place.address + place.size_bytes)) continue;
      // A little narrower than it is, so that neighbours can be told apart.
      shapes_ += box(style, place.left + width_of(buffer.data() - place.address) + 0.6, top + 2,
                     width_of(buffer.size()) - 1.2, kRegionHeight - 4);
    }
  }
}

}  // namespace picture
