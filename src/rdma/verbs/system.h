// What the kernel says about errors and locked memory.
#pragma once

#include <rdmapool/result.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rdmapool::detail {

// "WHAT: the errno's text; REMEDY".
Error system_error(int code, const std::string& what, const std::string& remedy);

// The whole of a small file, such as those in /proc. Empty if it cannot be read.
std::string read_small_file(const std::string& path);

// The number that follows `label` in `text`.
std::optional<size_t> number_after(std::string_view text, std::string_view label);

// RLIMIT_MEMLOCK, unless it is unlimited or does not bind this process.
std::optional<size_t> lock_limit_bytes();

// What the process has pinned for devices and rings.
size_t pinned_bytes();

// ENOMEM, saying that `who` could not lock `bytes` more under `limit_bytes`.
Error lock_limit_error(const char* who, size_t bytes, size_t limit_bytes);

}  // namespace rdmapool::detail
