// The real server, as a child process on loopback.
#pragma once

#include <sys/types.h>

#include "io/address.h"
#include "tests/nfs/v3/scratch.h"

namespace testing_nfs {

class ServerProcess {
 public:
  // Its conf, state and log go in `scratch`.
  explicit ServerProcess(const Scratch& scratch) : scratch_(scratch) {}
  ServerProcess(const ServerProcess&) = delete;
  ~ServerProcess();

  // On free ports, with these sections after [server]. Throws if it does not become ready.
  void start(const std::string& sections);
  // SIGKILL.
  void crash();

  io::Address nfs_address;
  io::Address mount_address;

 private:
  void write_conf(const std::string& sections);
  void launch();
  bool await_ready();
  int end_with(int signal_number);

  const Scratch& scratch_;
  pid_t pid_ = 0;
};

}  // namespace testing_nfs
