#include "nfs/v3/nlm/restart_notice.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>
#include <map>

#include "io/fd.h"
#include "io/file.h"
#include "nfs/v3/nlm/protocol.h"

namespace nfs::v3::nlm {
namespace {

// sm-notify tells the kernel its state number, which this machine's own lock requests then carry.
// Some servers take a change for a reboot, so the number is put back.
class KernelStateGuard {
 public:
  KernelStateGuard() : saved_(io::read_file(kPath)) {}
  ~KernelStateGuard() {
    const io::Fd fd(saved_ ? open(kPath, O_WRONLY | O_CLOEXEC) : -1);
    if (!fd) return;
    [[maybe_unused]] const ssize_t written = write(fd.get(), saved_->data(), saved_->size());
  }

 private:
  static constexpr const char* kPath = "/proc/sys/fs/nfs/nsm_local_state";
  io::Result<std::string> saved_;
};

// Clients ignore a state number that they have heard last. Starting from the time keeps these
// apart from the system's, which count boots, and from those of a state_dir that was lost.
io::Result<void> seed_state(const std::string& path) {
  if (::access(path.c_str(), F_OK) == 0) return {};
  const auto state = static_cast<int32_t>((std::time(nullptr) / 2) & INT32_MAX) | 1;
  return io::replace_file(path, {reinterpret_cast<const char*>(&state), sizeof state});
}

// As statd would have left it: an unused address, the callback, its cookie, and the two names.
std::string monitor_record(const Route& client) {
  return fmt::format("0100007f {:08x} {:08x} {:08x} {:032x} {} {}\n", kProgram, kVersion,
                     static_cast<uint32_t>(Operation::kNotify), 0, client.peer.host_text(),
                     client.local.host_text());
}

io::Result<void> prepare_directory(const std::string& directory,
                                   const std::vector<Route>& clients) {
  for (const std::string& path : {directory, directory + "/sm", directory + "/sm.bak"}) {
    if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      const int code = errno;
      return io::system_error("cannot create " + path, code);
    }
  }
  // A client has one file, and is sent a notice for each line of it.
  std::map<std::string, std::string> files;
  for (const Route& client : clients) {
    files[directory + "/sm/" + client.peer.host_text()] += monitor_record(client);
  }
  for (const auto& [path, records] : files) {
    auto written = io::replace_file(path, records);
    if (!written) return written;
  }
  return seed_state(directory + "/state");
}

io::Result<void> run_to_end(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  // Other libraries' descriptors, such as a device's, must not live on in it.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t child = 0;
  const int code =
      posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) return io::system_error("cannot run " + command[0], code);

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) return io::Error(EIO, command[0] + " failed, and says why in the system log");
  return {};
}

}  // namespace

io::Result<void> announce_restart(const std::string& sm_notify, const std::string& state_dir,
                                  const std::vector<Route>& clients) {
  // sm-notify changes its working directory.
  const std::unique_ptr<char, decltype(&free)> absolute(realpath(state_dir.c_str(), nullptr), free);
  const std::string directory = (absolute ? absolute.get() : state_dir) + "/sm-notify";
  auto prepared = prepare_directory(directory, clients);
  if (!prepared) return prepared;
  const KernelStateGuard guard;
  return run_to_end({sm_notify, "-f", "-P", directory});
}

}  // namespace nfs::v3::nlm
