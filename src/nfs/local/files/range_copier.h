// Copying a range of one file into another, on any two file systems.
#pragma once

#include <vector>

#include "nfs/fs/types.h"

namespace nfs::local {

// It goes in steps, so that the kernel's locks on the files are never held for long. It blocks.
class RangeCopier {
 public:
  struct End {
    int fd;
    uint64_t offset;
    const fs::Attributes& attributes;  // From just now.
  };

  // The source has `bytes` at its offset, and the two ranges do not overlap.
  RangeCopier(const End& from, const End& to, uint64_t bytes);

  // Gives the bytes copied: all, or as many as a short while allows, but at least one.
  fs::Result<uint64_t> copy_some();

 private:
  // Positions count from the start of the range.
  fs::Result<void> step();
  uint64_t find_in_source(uint64_t position, int whence) const;
  bool punch_hole(uint64_t bytes);
  fs::Result<size_t> move_data(uint64_t position, size_t bytes);

  const End from_;
  const End to_;
  const uint64_t bytes_;
  uint64_t done_bytes_ = 0;
  uint64_t worked_bytes_ = 0;      // Without the holes that cost nothing.
  uint64_t data_end_;              // Up to here, there is no need to look for holes.
  std::vector<std::byte> buffer_;  // Empty while the kernel does the copying.
};

}  // namespace nfs::local
