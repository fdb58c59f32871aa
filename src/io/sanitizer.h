// Whether this build runs under a sanitizer.
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IO_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define IO_SANITIZED
#endif
#endif

namespace io {

// Reusing an object's memory would hide a use after free from a sanitizer.
#ifdef IO_SANITIZED
inline constexpr bool kRecyclesMemory = false;
#else
inline constexpr bool kRecyclesMemory = true;
#endif

}  // namespace io
