// How the C interfaces report a failure: an errno, and a message for rdmapool_last_error.
#pragma once

#include <rdmapool/result.h>

namespace rdmapool::detail {

// Keeps the message for the calling thread, and returns the code.
[[gnu::cold]] int report(const Error& error) noexcept;
[[gnu::cold]] int null_argument() noexcept;
// Stays valid until the thread ends, and shows its later failures too.
const char* last_error() noexcept;

template <class T>
int status_of(const Result<T>& result) noexcept {
  return result ? 0 : report(result.error());
}

}  // namespace rdmapool::detail
