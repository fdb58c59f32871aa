// Every operation: its number, its name, what it needs, and its handler.
#pragma once

#include <span>
#include <string_view>

#include "io/task.h"
#include "nfs/v4/wire/status.h"

namespace nfs::v4 {

struct Compound;

inline constexpr uint32_t kOperationNumbers = 76;
inline constexpr uint32_t kOpenOperation = 18;
inline constexpr uint32_t kReadOperation = 25;
inline constexpr uint32_t kSaveHandleOperation = 32;
inline constexpr uint32_t kSetAttributesOperation = 34;
inline constexpr uint32_t kWriteOperation = 38;
inline constexpr uint32_t kIllegalOperation = 10044;

// Where in a compound it may stand.
enum class Place : uint8_t { kInSession, kFirst, kInSessionOrAlone, kAlone };
// Which of the current and the saved file handle must be set.
enum class Handles : uint8_t { kNone, kCurrent, kBoth };

struct Operation {
  uint32_t number = kIllegalOperation;
  std::string_view name;
  // A handler decodes the arguments, and appends what follows the status. With neither, the
  // operation is not supported.
  Status (*at_once)(Compound&) = nullptr;
  io::Task<Status> (*waiting)(Compound&) = nullptr;
  Handles handles = Handles::kNone;
  Status in_pseudo_root = Status::kOk;  // kOk leaves it to the handler.
  uint32_t result_bytes = 0;            // The most, if it changes anything.
  Place place = Place::kInSession;
  bool is_timed = true;  // Reading the clock would cost the quickest more than their own work.
  // Putting a handle just before it never fails for the flavor (RFC 8881, 2.6.3.1.1).
  bool judges_flavor = false;
};

// The illegal operation, for a number that the minor version lacks.
const Operation& operation_of(uint32_t number, uint32_t minor_version);
std::span<const Operation> served_operations();

}  // namespace nfs::v4
