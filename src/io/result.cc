#include "io/result.h"

#include <system_error>

namespace io {

std::string describe_errno(int code) { return std::generic_category().message(code); }

Error system_error(std::string_view what, int code) {
  return {code, std::string(what) + ": " + describe_errno(code)};
}

}  // namespace io
