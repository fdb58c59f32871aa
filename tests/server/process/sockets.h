// Plain blocking sockets to a server on loopback.
#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>

#include "io/address.h"
#include "io/fd.h"

namespace testing_server {

inline io::Fd connect_to(const io::Address& address) {
  io::Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(fd.get(), address.raw(), address.raw_size()), 0);
  return fd;
}

inline std::string http_exchange(const io::Address& address, const std::string& request) {
  const io::Fd fd = connect_to(address);
  send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string response;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = recv(fd.get(), block.data(), block.size(), 0)) > 0;) {
    response.append(block.data(), count);
  }
  return response;
}

}  // namespace testing_server
