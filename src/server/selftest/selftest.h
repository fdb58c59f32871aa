// Runs the real transport against a built-in client, so that a card can be tried before it is
// trusted with data. docs/guide/cards.md describes it.
#pragma once

#include <string_view>

#include "io/address.h"
#include "io/time.h"
#include "rpc/rdma/settings.h"
#include "server/selftest/outcome.h"

namespace server::selftest {

// These block. The thread must have no loop.

// Both ends on this machine, through each device in turn, or only `device` if that is not empty.
// The devices share `duration`.
io::Result<std::vector<Outcome>> test_devices(const rpc::rdma::Settings& settings,
                                              std::string_view device, io::Duration duration);

// The server's end of a test across the fabric. It serves one client.
io::Result<Outcome> serve_one_test(const rpc::rdma::Settings& settings,
                                   const std::vector<io::Address>& addresses);

}  // namespace server::selftest
