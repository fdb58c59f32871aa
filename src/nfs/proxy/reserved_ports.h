// Source ports below 1024, which NFS servers take as a sign that root vouches for the calls.
#pragma once

#include "io/address.h"
#include "io/fd.h"

namespace nfs::proxy {

// Each client address has its own fixed order of ports. An upstream's reply cache knows callers by
// address and port, so this lets it know a client again after a reconnection or a restart of the
// proxy, and makes it rare that one client inherits the port of another.
class ReservedPorts {
 public:
  // The range of Linux's own NFS client. Its size is prime, so any stride visits all of it.
  static constexpr uint16_t kFirst = 665;
  static constexpr uint16_t kCount = 359;
  static constexpr uint16_t kPerClient = 320;  // So that no client can take them all.

  explicit ReservedPorts(const io::Host& client);

  // `index` is below kPerClient.
  uint16_t at(unsigned index) const {
    return static_cast<uint16_t>(kFirst + (start_ + index * stride_) % kCount);
  }

 private:
  unsigned start_;
  unsigned stride_;
};

// Connections to different addresses may share the port; connect() refuses one that would not
// differ, with EADDRNOTAVAIL.
io::SysResult<void> bind_source(int fd, const io::Address& source);
io::Address any_address(int family);

// Whether this process may bind such ports.
io::Result<void> check_reserved_ports();

}  // namespace nfs::proxy
