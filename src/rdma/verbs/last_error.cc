#include "rdma/verbs/last_error.h"

#include <cerrno>
#include <cstring>

namespace rdmapool::detail {
namespace {

// Plain bytes, so that it can be used during a thread's destructors.
constexpr size_t kLongestErrorBytes = 384;
thread_local char last_message[kLongestErrorBytes];

}  // namespace

int report(const Error& error) noexcept {
  const size_t length = strnlen(error.message(), kLongestErrorBytes - 1);
  std::memcpy(last_message, error.message(), length);
  last_message[length] = '\0';
  return error.code();
}

int null_argument() noexcept {
  return report(Error::fixed(EINVAL, "a pointer argument is NULL; pass a valid one"));
}

const char* last_error() noexcept { return last_message; }

}  // namespace rdmapool::detail
