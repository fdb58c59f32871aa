// Which of a server's programs a call is for, or how to refuse it.
#pragma once

#include <algorithm>

#include "rpc/wire/header.h"

namespace rpc {

// Show it each program in turn, until one matches.
class ProgramSearch {
 public:
  explicit ProgramSearch(const Procedure& wanted) : wanted_(wanted) {}

  bool matches(uint32_t program, VersionRange versions) {
    if (program != wanted_.program) return false;
    supported_ = {std::min(supported_.lowest, versions.lowest),
                  std::max(supported_.highest, versions.highest)};
    return wanted_.version >= versions.lowest && wanted_.version <= versions.highest;
  }

  // These two are the answer if none did.
  Status refusal() const {
    return supported_.lowest <= supported_.highest ? Status::kVersionMismatch
                                                   : Status::kProgramUnavailable;
  }
  VersionRange supported() const { return supported_; }

 private:
  const Procedure wanted_;
  VersionRange supported_{UINT32_MAX, 0};
};

}  // namespace rpc
