// NFSv3 over loopback TCP, from an address of the caller's choice, which libnfs does not offer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/fd.h"

namespace isolation {

inline constexpr uint16_t kNfsPort = 2049;
inline constexpr uint16_t kMountPort = 20048;

void require(bool done, const std::string& what);

struct Call {
  uint32_t procedure = 0;
  std::string arguments;
  uint32_t program = 100003;
};

Call get_attributes(const std::string& file);
Call look_up(const std::string& directory, const std::string& name);
Call read(const std::string& file, uint32_t bytes);
Call write(const std::string& file, uint32_t bytes);
Call create(const std::string& directory, const std::string& name);
Call list(const std::string& directory, uint32_t page_bytes);

// It blocks, for a few seconds at most.
class Connection {
 public:
  // From 127.0.0.`host`.
  explicit Connection(uint8_t host, uint16_t port = kNfsPort);

  bool send(const Call& call);
  // What follows the status. None unless the next reply comes, and says that its call succeeded.
  std::optional<std::string> receive();
  // Of a MOUNT or a LOOKUP.
  std::string handle_from(const Call& call);

 private:
  bool receive_into(std::string& bytes);

  io::Fd socket_;
  uint32_t xid_ = 0;
};

std::string mount(uint8_t host, const std::string& name);

}  // namespace isolation
