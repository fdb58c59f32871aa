#pragma once

#include <rdmapool/verbs.h>

namespace rdmapool::detail {

// ibv_reg_mr, with its arguments checked and its refusal explained. The caller deregisters.
Result<ibv_mr*> register_memory_once(const ProtectionDomain* domain, std::span<std::byte> memory,
                                     Access access);

// The same, but while resources are short, the process's idle registrations give way.
Result<ibv_mr*> register_memory(const ProtectionDomain* domain, std::span<std::byte> memory,
                                Access access);

}  // namespace rdmapool::detail
