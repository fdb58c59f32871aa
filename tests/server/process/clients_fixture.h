// The whole server, with clients of both NFS versions.
#pragma once

#include <sys/stat.h>

#include "tests/nfs/v4/client.h"
#include "tests/server/process/fixture.h"

namespace testing_server {

namespace nfs3 = testing_nfs;
namespace nfs4 = testing_nfs4;

class WithClients : public Program {
 protected:
  static constexpr const char* kOpenToAll = "squash = none\nclients = 127.0.0.0/8\n";

  io::Address address_of(const std::string& service) const { return listener_in(stats(), service); }

  std::unique_ptr<nfs4::Client> client4(const std::string& name,
                                        std::string_view source = "127.0.0.1") const {
    auto client = std::make_unique<nfs4::Client>(address_of("nfs"), name, source);
    client->mount();
    return client;
  }

  nfs3::Handle mount3(std::string_view path) const {
    return nfs3::Client(address_of("mount")).mount(path);
  }

  void stop() {
    server_->send(SIGTERM);
    ASSERT_EQ(server_->wait(), 0) << server_->errors();
  }

  // A second server stands in front of this one, and is then the one that commands go to.
  void put_proxy_in_front(const std::string& more) {
    const std::string upstream = fmt::format(
        "[upstream]\naddress = {}\nmount_port = {}\nreserved_port = no\nsquash = none\n",
        address_of("nfs").text(), address_of("mount").port());
    origin_ = std::move(server_);
    state_dir_ = scratch_.path("proxy-state");
    scratch_.put("conf", server_section() + upstream + more);
    start();
  }

  std::unique_ptr<Child> origin_;
};

}  // namespace testing_server
