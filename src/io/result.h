// The server's error types.
#pragma once

#include <rdmapool/result.h>

#include <cerrno>
#include <string>
#include <string_view>

namespace io {

using rdmapool::Error;
using rdmapool::Result;

// A bare error number, for paths too hot to format a message.
struct Errno {
  int code;
};

template <class T>
using SysResult = Result<T, Errno>;

std::string describe_errno(int code);

// "<what>: <the system's text for code>".
Error system_error(std::string_view what, int code = errno);

}  // namespace io
