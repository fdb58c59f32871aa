// Draws a pool's regions and buffers to scale, one row for each moment, as SVG.
#pragma once

#include <rdmapool/pool.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace picture {

class Drawing {
 public:
  // Adds a row with the pool as it is now. `large` buffers get a colour of their own.
  void add_row(std::string_view caption, const rdmapool::Pool& pool,
               std::span<const rdmapool::Buffer> buffers,
               std::span<const rdmapool::Buffer> large = {});
  std::string svg() const;

 private:
  // A region keeps its place in later rows, even once it has been released.
  struct Place {
    const std::byte* address;
    size_t size_bytes;
    double left;
  };

  void give_place(const rdmapool::RegionInfo& region);
  void draw_buffers(std::span<const rdmapool::Buffer> buffers, const char* style, double top);

  std::vector<Place> places_;
  std::string shapes_;
  int rows_ = 0;
};

}  // namespace picture
