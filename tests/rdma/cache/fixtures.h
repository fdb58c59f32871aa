// What the cache's tests share.
#pragma once

#include <gtest/gtest.h>
#include <rdmapool/registration_cache.h>
#include <rdmapool/verbs.h>

#include <functional>
#include <random>

#include "tests/rdma/cache/memory.h"
#include "tests/rdma/cache/stub_device.h"

// The C library's allocator, which the sanitizers leave in place under these names.
extern "C" void* __libc_malloc(size_t bytes);
extern "C" void __libc_free(void* memory);

namespace rdmapool::testing {

// Has a watchdog, which ends a test that hangs with SIGALRM. Skips, saying so, only where the
// system call itself is forbidden; the lab runs these tests too.
class UserfaultTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

class CacheTest : public UserfaultTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  void open(const CacheSettings& settings);
  Lease lease(const void* address, size_t bytes, Access access = Access::kLocalWrite);
  uint32_t key(const void* address, size_t bytes, Access access = Access::kLocalWrite) {
    return raw(lease(address, bytes, access).lkey());
  }
  uint32_t key(const Mapping& mapping) { return key(mapping.data(), mapping.size()); }

  StubDevice device;
  std::unique_ptr<RegistrationCache> cache;
};

// Whether `body` ran to its end in a forked child with no failed expectation.
bool passes_in_child(const std::function<void()>& body);

// Whether the kernel shows the page at `address` as enrolled with a userfaultfd.
bool is_enrolled(const void* address);

// As many small sizes as large ones.
size_t random_size(std::mt19937& random, size_t least, size_t most);

}  // namespace rdmapool::testing
