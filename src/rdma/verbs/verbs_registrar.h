#pragma once

#include <rdmapool/registrar.h>

namespace rdmapool::detail {

// Whether it came from make_verbs_registrar, so that each Registration's handle is an ibv_mr.
bool handles_are_memory_regions(const std::shared_ptr<Registrar>& registrar) noexcept;

}  // namespace rdmapool::detail
