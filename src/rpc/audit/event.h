// One line of the audit log. docs/guide/logs.md describes its fields.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "io/address.h"

namespace rpc::audit {

inline constexpr std::string_view kSucceeded = "ok";

// A file or a directory entry, by as much as is known of it. Names may have any bytes.
struct Place {
  std::string path;               // On this machine.
  std::optional<uint64_t> inode;  // In place of a path: the file's, or the entry's directory's.
  std::string handle;             // Likewise, for an upstream. In hexadecimal.
  std::string name;               // As the client sent it.
};

struct Detail {
  std::string_view field;  // A literal.
  std::variant<std::string, uint64_t> value;
};

struct Event {
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
  std::optional<io::Address> client;
  uint32_t version = 0;            // Of NFS. 0 if it is not known.
  std::optional<uint32_t> uid;     // As the client states it, or as its principal maps.
  std::optional<uint32_t> as_uid;  // After squashing.
  std::string principal;
  std::string export_name;
  std::string upstream;
  std::string_view operation;  // A literal.
  Place place;
  Place to;
  std::vector<Detail> details;
  std::string result{kSucceeded};
  std::optional<uint64_t> bytes;
  uint64_t count = 1;
};

}  // namespace rpc::audit
