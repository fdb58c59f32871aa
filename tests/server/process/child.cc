#include "tests/server/process/child.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <thread>

namespace testing_server {
namespace {

io::Fd capture_file() {
  io::Fd fd(memfd_create("capture", MFD_CLOEXEC));
  fcntl(fd.get(), F_SETFL, O_APPEND);
  return fd;
}

std::string captured(const io::Fd& fd) {
  std::string text(lseek(fd.get(), 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(pread(fd.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::string server_program() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() /
         "bin/nfs-rdma-proxy";
}

Child::Child(const std::vector<std::string>& words)
    : output_(capture_file()), errors_(capture_file()) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  unsetenv("NOTIFY_SOCKET");  // It would be that of whatever runs the tests.
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(errors_.get(), STDERR_FILENO);
  execvp(arguments[0], arguments.data());
  _exit(127);
}

Child::~Child() {
  send(SIGKILL);
  wait();
}

void Child::send(int signal_number) const {
  if (!ended_) kill(pid_, signal_number);
}

bool Child::has_ended() {
  int status = 0;
  if (!ended_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    ended_ = true;
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  return ended_;
}

int Child::wait() {
  eventually([this] { return has_ended(); });
  return status_;
}

std::string Child::output() const { return captured(output_); }
std::string Child::errors() const { return captured(errors_); }

bool Child::logs(const std::string& text) {
  const auto found = [&] { return errors().find(text) != std::string::npos; };
  eventually([&] { return found() || has_ended(); });
  return found();
}

}  // namespace testing_server
