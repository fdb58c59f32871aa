// Programs run as a user would run them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "io/fd.h"

namespace testing_server {

// Polls, for a minute at most.
bool eventually(const std::function<bool()>& condition);

std::string server_program();

class Child {
 public:
  // The first word is looked up in PATH. The child is killed when this is destroyed.
  explicit Child(const std::vector<std::string>& words);
  Child(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void send(int signal_number) const;
  bool has_ended();
  // The exit status, or -1 after a signal or a minute.
  int wait();

  std::string output() const;
  std::string errors() const;
  // False if it ends, or a minute passes, without `text` on its standard error.
  bool logs(const std::string& text);

 private:
  io::Fd output_;
  io::Fd errors_;
  pid_t pid_ = 0;
  bool ended_ = false;
  int status_ = -1;
};

}  // namespace testing_server
