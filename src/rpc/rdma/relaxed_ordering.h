// Registration that lets a card reorder its accesses to memory, which some PCIe hosts need for
// speed.
#pragma once

#include <rdmapool/registrar.h>

#include <memory>

namespace rpc::rdma {

// Asks `registrar` for relaxed ordering too. A driver that lacks it should ignore that; one that
// refuses is not asked again.
//
// It is safe for all of the server's memory, because no byte from a card is read before its own
// completion, which the card does not reorder. It would not be for memory that is polled.
std::shared_ptr<rdmapool::Registrar> with_relaxed_ordering(
    std::shared_ptr<rdmapool::Registrar> registrar);

}  // namespace rpc::rdma
