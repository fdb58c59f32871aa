#include "server/run/control.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstddef>

#include "io/file.h"

namespace server::run {
namespace {

constexpr const char* kSocketName = "control";
constexpr timeval kAskTimeout{.tv_sec = 30};
constexpr size_t kMaxAnswerBytes = 256 << 20;

// FNV-1a, since two versions of the program must agree on it.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

class ControlAddress {
 public:
  explicit ControlAddress(const conf::Config& config) {
    const std::string name =
        config.is_only_proxy() ? abstract_name(config.server) : path_name(config.server);
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) +
                                   name.copy(address_.sun_path, sizeof address_.sun_path - 1));
  }

  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  static std::string abstract_name(const conf::ServerSettings& server) {
    std::string identity = fmt::format("{} {}", server.state_dir, server.tcp_port);
    for (const std::string& host : server.listen.spelling) identity += " " + host;
    return fmt::format("{}nfs-rdma-proxy/{:016x}", '\0', stable_hash(identity));
  }

  // A socket's path is limited to about a hundred bytes, so a longer one goes by a descriptor.
  std::string path_name(const conf::ServerSettings& server) {
    std::string path = fmt::format("{}/{}", server.state_dir, kSocketName);
    if (path.size() < sizeof address_.sun_path) return path;
    directory_ = io::Fd(open(server.state_dir.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    return fmt::format("/proc/self/fd/{}/{}", directory_.get(), kSocketName);
  }

  io::Fd directory_;
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = 0;
};

io::Error not_for_this_user() {
  return io::Error::fixed(
      EACCES, "only the server's owner may ask it; run this as the same user, or as root");
}

io::Error cannot_connect(const conf::Config& config, int code) {
  if (code == EACCES) return not_for_this_user();
  if (code != ENOENT && code != ECONNREFUSED)
    return io::system_error("cannot reach the server", code);
  const std::string which = config.is_only_proxy() ? "this listen, tcp_port and state_dir"
                                                   : "state_dir " + config.server.state_dir;
  return {ESRCH, fmt::format("no server is running with {}; start one with `nfs-rdma-proxy "
                             "serve`, or give the --config and --set that it was given",
                             which)};
}

}  // namespace

io::Result<StateDir> StateDir::claim(const std::string& path) {
  const auto unusable = [&path](int code) {
    return io::Error(code, fmt::format("cannot use the state_dir {}: {}; set state_dir to a "
                                       "directory that this user can write",
                                       path, io::describe_errno(code)));
  };
  if (const auto made = io::make_private_folder(path); !made) return unusable(made.error().code);
  io::Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || faccessat(directory.get(), ".", W_OK, AT_EACCESS) != 0) return unusable(errno);
  if (flock(directory.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return unusable(errno);
    return io::Error(EBUSY, fmt::format("another server is running with the state_dir {}; stop "
                                        "it, or give this one a state_dir of its own",
                                        path));
  }
  unlinkat(directory.get(), kSocketName, 0);  // A server that was killed leaves it behind.
  return StateDir(std::move(directory));
}

StateDir::~StateDir() {
  if (directory_) unlinkat(directory_.get(), kSocketName, 0);
}

io::Result<io::Fd> listen_for_control(const conf::Config& config) {
  const ControlAddress address(config);
  io::Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return io::system_error("cannot open the control socket");
  fchmod(fd.get(), S_IRUSR | S_IWUSR);  // bind() gives the file this mode from its first moment.
  if (bind(fd.get(), address.raw(), address.size()) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return io::system_error("cannot open the control socket");
  }
  return fd;
}

bool peer_is_owner(int connection_fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

io::Result<std::string> ask_server(const conf::Config& config, std::string_view request) {
  const ControlAddress address(config);
  const io::Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(fd.get(), SOL_SOCKET, option, &kAskTimeout, sizeof kAskTimeout);
  }
  if (connect(fd.get(), address.raw(), address.size()) != 0) return cannot_connect(config, errno);
  // An abstract name has no permissions, so any user could have taken it.
  if (config.is_only_proxy() && !peer_is_owner(fd.get())) {
    return io::Error::fixed(
        EACCES, "the proxy's socket belongs to another user; run this as the proxy's user");
  }
  std::string answer;
  std::array<char, 65536> block{};
  ssize_t count = send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL);
  while (count > 0 && answer.size() < kMaxAnswerBytes) {
    count = recv(fd.get(), block.data(), block.size(), 0);
    answer.append(block.data(), std::max<ssize_t>(count, 0));
  }
  if (count < 0)
    return io::system_error("the server did not answer", errno == EAGAIN ? ETIMEDOUT : errno);
  if (answer.empty() && geteuid() != 0) return not_for_this_user();
  if (!answer.ends_with("\n}\n"))
    return io::Error::fixed(EPIPE, "the server's answer was cut short");
  return answer;
}

}  // namespace server::run
