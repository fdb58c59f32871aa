#include "tests/server/libnfs/server_process.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

namespace testing_nfs {
namespace {

// Another process may take a port between our look and the server's bind.
constexpr int kStartAttempts = 3;
constexpr useconds_t kPollMicroseconds = 5000;
constexpr int kMostPolls = 12'000;

// Holds a free port.
struct Reservation {
  Reservation() {
    const io::Address any_port = *io::Address::parse("127.0.0.1");
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    EXPECT_EQ(bind(holder.get(), any_port.raw(), any_port.raw_size()), 0);
    EXPECT_EQ(getsockname(holder.get(), reinterpret_cast<sockaddr*>(&bound), &size), 0);
    address = io::Address(reinterpret_cast<sockaddr*>(&bound));
  }

  io::Fd holder{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  io::Address address;
};

std::string server_program() {
  char self[PATH_MAX] = {};
  EXPECT_GT(readlink("/proc/self/exe", self, sizeof self - 1), 0);
  const std::string path = self;
  return path.substr(0, path.rfind('/')) + "/../bin/nfs-rdma-proxy";
}

}  // namespace

ServerProcess::~ServerProcess() {
  if (pid_ == 0) return;
  EXPECT_EQ(end_with(SIGTERM), 0);
  if (testing::Test::HasFailure()) fmt::print("The server's log:\n{}", scratch_.get("log"));
}

void ServerProcess::start(const std::string& sections) {
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    write_conf(sections);
    launch();
    if (await_ready()) return;
  }
  throw std::runtime_error("the server did not start: " + scratch_.get("log"));
}

void ServerProcess::crash() { end_with(SIGKILL); }

void ServerProcess::write_conf(const std::string& sections) {
  const Reservation nfs;
  const Reservation mount;
  const Reservation locks;
  nfs_address = nfs.address;
  mount_address = mount.address;
  scratch_.put("conf", fmt::format("[server]\nlisten = 127.0.0.1\nrdma = off\nportmap = off\n"
                                   "workers = 2\ntcp_port = {}\nmount_port = {}\nnlm_port = {}\n"
                                   "state_dir = {}\n{}",
                                   nfs.address.port(), mount.address.port(), locks.address.port(),
                                   scratch_.path("state"), sections));
}

void ServerProcess::launch() {
  const std::string program = server_program();
  const std::string conf = scratch_.path("conf");
  const io::Fd log(
      open(scratch_.path("log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log.get(), STDERR_FILENO);
    execl(program.c_str(), program.c_str(), "serve", "--config", conf.c_str(), nullptr);
    _exit(1);
  }
  pid_ = child;
}

bool ServerProcess::await_ready() {
  for (int poll = 0; poll < kMostPolls; ++poll) {
    if (scratch_.get("log").find("ready:") != std::string::npos) return true;
    if (waitpid(pid_, nullptr, WNOHANG) == pid_) {
      pid_ = 0;
      return false;
    }
    usleep(kPollMicroseconds);
  }
  crash();
  return false;
}

int ServerProcess::end_with(int signal_number) {
  int status = -1;
  if (pid_ > 0 && kill(pid_, signal_number) == 0) waitpid(pid_, &status, 0);
  pid_ = 0;
  return status;
}

}  // namespace testing_nfs
