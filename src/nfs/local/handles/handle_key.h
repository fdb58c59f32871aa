// The secret that signs handles, and its file. docs/internals/stored-formats.md has the format.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "io/result.h"

namespace nfs::local {

class HandleKey {
 public:
  using Bytes = std::array<unsigned char, 16>;

  explicit HandleKey(const Bytes& bytes, std::string state_dir = "")
      : bytes_(bytes), state_dir_(std::move(state_dir)) {}

  // Makes the folder and the key if they are missing. A damaged file is left as it is.
  static io::Result<HandleKey> load_or_create(const std::string& state_dir);
  // Takes the key file away from group and others. Gives a line to log, or nothing if they had no
  // access.
  static std::string make_private(const std::string& state_dir);

  // Where the key is kept, and so all else that handles depend on. Empty if it is not kept.
  const std::string& state_dir() const { return state_dir_; }

  // SipHash-2-4.
  uint64_t hash(std::span<const std::byte> message) const;
  uint64_t hash(std::string_view message) const { return hash(std::as_bytes(std::span(message))); }

 private:
  Bytes bytes_;
  std::string state_dir_;
};

}  // namespace nfs::local
