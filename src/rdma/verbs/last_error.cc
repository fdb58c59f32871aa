#include "rdma/verbs/last_error.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace rdmapool::detail {
namespace {

constexpr size_t kLongestErrorBytes = 384;

[[gnu::tls_model("initial-exec")]] __thread bool last_message_was_lost = false;

// The thread's buffer, or null if there is no memory for one. It is not thread_local: the fast
// path puts all of the library's TLS in the static block, of which dlopen has little to spare.
// Under a key, it can also be made again during the thread's destructors.
char* message_buffer() noexcept {
  static pthread_key_t key;
  static const bool have_key = pthread_key_create(&key, std::free) == 0;
  if (!have_key) return nullptr;
  if (void* kept = pthread_getspecific(key)) return static_cast<char*>(kept);
  void* made = std::calloc(1, kLongestErrorBytes);
  if (pthread_setspecific(key, made) == 0) return static_cast<char*>(made);
  std::free(made);
  return nullptr;
}

}  // namespace

int report(const Error& error) noexcept {
  char* const buffer = message_buffer();
  last_message_was_lost = buffer == nullptr;
  if (buffer != nullptr) {
    const size_t length = strnlen(error.message(), kLongestErrorBytes - 1);
    std::memcpy(buffer, error.message(), length);
    buffer[length] = '\0';
  }
  return error.code();
}

int null_argument() noexcept {
  return report(Error::fixed(EINVAL, "a pointer argument is NULL; pass a valid one"));
}

const char* last_error() noexcept {
  if (last_message_was_lost) {
    return "the process had no memory or thread key left to keep this message; go by the errno "
           "that was returned";
  }
  // Made even before a failure: a call's arguments may be evaluated in any order.
  const char* const buffer = message_buffer();
  return buffer != nullptr ? buffer : "";
}

}  // namespace rdmapool::detail
