// What the system's name service says of a client.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nfs/access/client_list.h"

namespace nfs::access {

// Threads: any. Each function may block.
class NameService {
 public:
  // The C library's, which follows nsswitch.conf.
  static std::shared_ptr<const NameService> of_system();
  virtual ~NameService() = default;

  // The name, and then its aliases. These two fail with EAGAIN if no name server answers.
  virtual io::Result<std::vector<std::string>> names_of(const io::Address& address) const = 0;
  virtual io::Result<std::vector<io::Address>> addresses_of(const std::string& name) const = 0;
  virtual bool is_in_netgroup(const std::string& netgroup, const std::string& host) const = 0;
};

struct NamedClient {
  std::vector<std::string> names;   // Each leads back to the client's address.
  std::vector<std::string> groups;  // Those that it is in, of the ones that were asked about.
  bool is_certain = true;           // If not, no name server answered, and `names` are older.
};

// Whoever owns an address can give it any name, so only a name that leads back to it counts.
// `earlier` stands in if no name server answers. Blocks.
NamedClient look_up_client(const NameService& service, const io::Address& address,
                           const HostGroups& groups, const NamedClient* earlier = nullptr);

}  // namespace nfs::access
