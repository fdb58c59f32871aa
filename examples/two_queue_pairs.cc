// Moves data between two queue pairs, in buffers from a pool.
//   two_queue_pairs [DEVICE [SETTINGS]]      such as: rxe0 strategy=buddy
#include <rdmapool/pool.h>
#include <rdmapool/verbs.h>

#include <algorithm>
#include <cstdio>

#include "loopback.h"

namespace {

using rdmapool::Access;
using rdmapool::Buffer;

template <class T>
T value_of(rdmapool::Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return std::move(*result);
}

void compare(const Buffer& sent, const Buffer& arrived) {
  if (!std::equal(sent.bytes().begin(), sent.bytes().end(), arrived.data())) {
    throw std::runtime_error("the data changed on its way");
  }
}

void run(const char* device_name, const char* settings) {
  const auto device = value_of(rdmapool::Device::open(device_name));
  const auto domain = value_of(rdmapool::ProtectionDomain::allocate(device));
  const auto pool = value_of(rdmapool::Pool::create(value_of(rdmapool::parse_settings(settings))));
  value_of(pool->attach(domain));
  // A remote key opens a whole region, so what a peer may write has regions of its own.
  const auto writable = value_of(pool->add_partition(Access::kLocalWrite | Access::kRemoteWrite));
  example::Loopback link(domain->get());

  for (const size_t bytes : {100, 4096, 70000, 500000}) {
    const Buffer message = value_of(pool->allocate(bytes));
    unsigned next = 0;
    for (std::byte& byte : message.bytes()) byte = static_cast<std::byte>(++next % 251);

    const Buffer received = value_of(pool->allocate(bytes, {.zeroed = true}));
    link.send(message.sge(), received.sge());
    compare(message, received);

    const Buffer target = value_of(pool->allocate(bytes, {.zeroed = true, .partition = writable}));
    link.write(message.sge(), reinterpret_cast<uintptr_t>(target.data()), raw(target.rkey()));
    compare(message, target);
    std::printf("%zu bytes arrived by Send and by RDMA Write\n", bytes);
  }
  std::printf("12 buffers took %zu registrations on %s\n",
              static_cast<size_t>(pool->stats().registrations), device->name());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "two_queue_pairs: %s\n", error.what());
    return 1;
  }
}
