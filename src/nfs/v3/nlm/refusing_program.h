// The network lock manager, version 4, where no locks are offered. See service.h for where they
// are.
#pragma once

#include <memory>

#include "nfs/numbers.h"
#include "rpc/dispatch/program.h"

namespace nfs::v3::nlm {

inline constexpr uint32_t kProgram = kLockProgram;
inline constexpr uint32_t kVersion = kLockVersion;

// Refuses every lock at once with NLM4_DENIED_NOLOCKS. With no lock manager at all, a client's
// lock would hang. One for each worker.
std::unique_ptr<rpc::Program> make_refusing_program();

}  // namespace nfs::v3::nlm
