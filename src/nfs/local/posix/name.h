// The name of a directory's entry.
#pragma once

#include <array>
#include <string_view>

#include "nfs/fs/types.h"

namespace nfs::local {

// One path component from the wire, checked and terminated.
class Name {
 public:
  static fs::Result<Name> from(std::string_view text);

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return c_str(); }

 private:
  std::array<char, fs::kMaxNameBytes + 1> text_{};
};

inline bool is_dot_or_dot_dot(std::string_view name) { return name == "." || name == ".."; }

}  // namespace nfs::local
