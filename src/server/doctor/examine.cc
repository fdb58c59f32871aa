#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <set>

#include "io/socket.h"
#include "nfs/local/local_exports.h"
#include "nfs/v3/nlm/service.h"
#include "rpc/portmap/look_up.h"
#include "server/doctor/doctor.h"
#include "server/run/control.h"
#include "server/run/listeners.h"

namespace server::doctor {
namespace {

std::string start_of_file(const char* path) {
  const io::Fd fd(open(path, O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text{};
  const ssize_t count = read(fd.get(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

bool holds_positive_number(const char* path) {
  return std::strtol(start_of_file(path).c_str(), nullptr, 10) > 0;
}

int directory_error(const std::string& path, int access_wanted) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (!S_ISDIR(status.st_mode)) return ENOTDIR;
  return faccessat(AT_FDCWD, path.c_str(), access_wanted, AT_EACCESS) == 0 ? 0 : errno;
}

// A missing one is created, which takes a writable ancestor.
int state_dir_error(const std::string& path) {
  const int error = directory_error(path, W_OK | X_OK);
  if (error != ENOENT) return error;
  return state_dir_error(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
}

// A proxy's socket can be reached by anybody, so a refusal shows that it is there.
bool is_running(const conf::Config& config) {
  const auto answer = run::ask_server(config, run::kStatsRequest);
  return answer || (config.is_only_proxy() && answer.error().code() == EACCES);
}

int bind_error(const io::Address& address) {
  const auto fd = io::listen_tcp(address);
  return fd ? 0 : fd.error().code();
}

void examine_tcp_ports(const conf::ServerSettings& server, Facts& facts) {
  const std::vector<io::Address> hosts = run::addresses_of(server.listen);
  const auto try_port = [&](std::string_view key, const std::vector<io::Address>& where,
                            uint16_t port) {
    for (const io::Address& host : where) {
      const int error = bind_error(host.with_port(port));
      if (error != 0) return facts.busy_ports.push_back({key, port, error});
    }
  };
  try_port("tcp_port", hosts, server.tcp_port);
  try_port("mount_port", hosts, server.mount_port);
  try_port("nlm_port", hosts, server.nlm_port);
  if (server.metrics) try_port("metrics", {*server.metrics}, server.metrics->port());
  if (server.metrics && !io::is_assigned(*server.metrics)) {
    facts.busy_ports.push_back({"metrics", server.metrics->port(), EADDRNOTAVAIL});
  }
  facts.can_publish = server.portmap == conf::AutoOrOff::kAuto &&
                      (bind_error(hosts.front().with_port(rpc::portmap::kPort)) != EACCES ||
                       access(rpc::portmap::PublisherSettings().rpcbind_socket.c_str(), W_OK) == 0);
}

void examine_exports(io::Loop& loop, const conf::Config& config, Facts& facts) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const nfs::access::Export& one : config.exports) {
    if (!seen.emplace(one.path, one.mountpoint).second) continue;
    PathReport& report = facts.exports.emplace_back();
    report = {one.path, directory_error(one.path, R_OK | X_OK)};
    if (report.error != 0) continue;
    if (const auto fit = nfs::local::LocalExports::check(one); !fit)
      report.unsuitable = fit.error().message();
  }
  facts.state_dir_error = state_dir_error(config.server.state_dir);
  if (config.wants_kerberos()) {
    facts.kerberos = examine_kerberos(config.server.keytab, facts.host_name);
  }
  if (!facts.can_publish) return;
  facts.lock_problems = loop.block_on(
      nfs::v3::nlm::check({.state_dir = config.server.state_dir, .port = config.server.nlm_port}));
}

}  // namespace

io::Result<Facts> examine(const conf::Config& config) {
  io::BlockingPool blocking;
  auto loop = io::Loop::create(blocking);
  if (!loop) return loop.error();
  std::array<char, HOST_NAME_MAX + 1> host_name{};
  gethostname(host_name.data(), host_name.size() - 1);
  const std::string transparent = start_of_file("/sys/kernel/mm/transparent_hugepage/enabled");
  Facts facts{.machine = conf::Machine::this_one(),
              .is_root = geteuid() == 0,
              .host_name = host_name.data(),
              .has_free_huge_pages =
                  holds_positive_number("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"),
              .has_transparent_huge_pages =
                  !transparent.empty() && transparent.find("[never]") == std::string::npos,
              .server_is_running = is_running(config),
              .kernel_server_is_running = holds_positive_number("/proc/fs/nfsd/threads")};
  if (const auto& error = (*loop)->ring_error()) facts.io_uring_problem = error->message();
  examine_rdma(config, facts);
  examine_tcp_ports(config.server, facts);
  examine_upstreams(**loop, config, facts);
  if (!config.is_only_proxy()) examine_exports(**loop, config, facts);
  return facts;
}

}  // namespace server::doctor
