#include <algorithm>
#include <array>

#include "server/conf/text.h"
#include "server/doctor/doctor.h"

namespace server::doctor {
namespace {

using rdmapool::format_size;

constexpr size_t kHugePageBytes = 2 << 20;

class Diagnosis {
 public:
  Diagnosis(const conf::Config& config, const Facts& facts)
      : config_(config), server_(config.server), facts_(facts) {}

  std::vector<Finding> make() && {
    check_devices();
    check_listen();
    diagnose_fabric(config_, facts_, findings_);
    check_lock_limit();
    check_preallocation();
    check_pool_size();
    check_huge_pages();
    check_ports();
    check_portmap();
    diagnose_upstreams(config_, facts_, findings_);
    if (!config_.is_only_proxy()) {
      check_io_uring();
      check_locks();
      check_exports();
      diagnose_kerberos(config_, facts_, findings_);
    }
    return std::move(findings_);
  }

 private:
  void ok(std::string text) { add(Verdict::kOk, std::move(text), ""); }
  void warn(std::string text, std::string fix) {
    add(Verdict::kWarning, std::move(text), std::move(fix));
  }
  void fail(std::string text, std::string fix) {
    add(Verdict::kFailure, std::move(text), std::move(fix));
  }
  // TCP is still served, unless RDMA is required.
  void lose_rdma(std::string text, std::string fix) {
    const bool required = server_.rdma == conf::RdmaMode::kRequired;
    add(required ? Verdict::kFailure : Verdict::kWarning, std::move(text), std::move(fix));
  }
  void add(Verdict verdict, std::string text, std::string fix) {
    findings_.push_back({verdict, topic_, std::move(text), std::move(fix)});
  }

  // An interface to name in a command: the one that has the listen address, or else the first.
  std::string likely_interface() const {
    for (const LocalAddress& local : facts_.addresses) {
      const auto& listen = server_.listen.addresses;
      if (std::count(listen.begin(), listen.end(), local.address) > 0) return local.interface;
    }
    return facts_.addresses.empty() ? "INTERFACE" : facts_.addresses.front().interface;
  }

  std::string soft_roce_command() const {
    return fmt::format("sudo modprobe rdma_rxe && sudo rdma link add rxe_{0} type rxe netdev {0}",
                       shell_word(likely_interface()));
  }

  void check_devices() {
    topic_ = "RDMA device";
    if (server_.rdma == conf::RdmaMode::kOff) return ok("not needed, with rdma = off");
    if (facts_.rdma_ports.empty() && facts_.kernel_has_devices) {
      return lose_rdma("the kernel has a device, but this process cannot open it",
                       "sudo modprobe ib_uverbs && sudo apt-get install ibverbs-providers; in a "
                       "container, pass /dev/infiniband in");
    }
    if (facts_.rdma_ports.empty()) {
      return lose_rdma("no RDMA device was found",
                       "load your card's driver, or for Soft-RoCE: " + soft_roce_command());
    }
    if (!facts_.has_connection_manager) {
      lose_rdma("the connection manager cannot be opened", "sudo modprobe rdma_ucm");
    }
    for (const RdmaPort& port : facts_.rdma_ports) check_port_state(port);
  }

  void check_port_state(const RdmaPort& port) {
    const std::string name = fmt::format("{} port {}", port.device, port.number);
    if (port.active) return ok(name + " is active");
    const std::string fix =
        port.is_infiniband
            ? "check the cable, and that a subnet manager runs: sudo systemctl start opensm"
            : fmt::format(
                  "check the cable, and bring up the interface that `rdma link show {}/{}` "
                  "names: sudo ip link set INTERFACE up",
                  port.device, port.number);
    const auto is_active = [](const RdmaPort& other) { return other.active; };
    if (std::any_of(facts_.rdma_ports.begin(), facts_.rdma_ports.end(), is_active)) {
      return warn(name + " is down", fix);
    }
    lose_rdma(name + " is down", fix);
  }

  std::string better_listen() const {
    std::vector<std::string> choices;
    for (const LocalAddress& local : facts_.addresses) {
      if (local.rdma_device.empty() || local.is_link_local()) continue;
      choices.push_back(
          fmt::format("listen = {} (for {})", local.address.host_text(), local.rdma_device));
    }
    if (!choices.empty()) return "in [server], set " + conf::join(choices, " or ");
    return "give an RDMA interface an address (sudo ip address add ADDRESS/PREFIX dev INTERFACE), "
           "and set listen to it in [server]";
  }

  void check_listen() {
    topic_ = "listen";
    const size_t findings_before = findings_.size();
    for (const io::Address& address : server_.listen.addresses) {
      const auto has_it = [&](const LocalAddress& local) { return local.address == address; };
      if (address.is_loopback() || address.is_wildcard() ||
          std::any_of(facts_.addresses.begin(), facts_.addresses.end(), has_it)) {
        continue;
      }
      fail(address.host_text() + " is not an address of this machine",
           fmt::format("set listen to one that `ip -brief address` shows, or: sudo ip address add "
                       "{}/PREFIX dev {}",
                       address.host_text(), shell_word(likely_interface())));
    }
    if (findings_.size() == findings_before) check_listen_has_rdma();
  }

  void check_listen_has_rdma() {
    const std::string listen = conf::join(server_.listen.spelling);
    if (server_.rdma == conf::RdmaMode::kOff) return ok(listen + ", for TCP");
    if (server_.listen.is_loopback_only()) {
      return lose_rdma(listen + " is a loopback address, on which RDMA cannot listen",
                       better_listen());
    }
    const std::vector<LocalAddress> usable = rdma_addresses(config_, facts_);
    for (const LocalAddress& local : usable) {
      ok(fmt::format("{} is on {}, with the device {}", local.address.host_text(), local.interface,
                     local.rdma_device));
    }
    if (usable.empty()) return lose_rdma(listen + " is on no RDMA interface", better_listen());
    for (const io::Address& address : server_.listen.addresses) {
      const auto has_it = [&](const LocalAddress& local) { return local.address == address; };
      if (address.is_loopback() || address.is_wildcard() ||
          std::any_of(usable.begin(), usable.end(), has_it)) {
        continue;
      }
      lose_rdma(address.host_text() + " is on no RDMA interface",
                "take it out of listen, or set listen = * to serve TCP there too");
    }
  }

  void check_lock_limit() {
    topic_ = "lock limit";
    const auto budget = conf::Budget::of(config_, facts_.machine);
    const size_t needed = budget.lock_limit_bytes;
    const std::optional<size_t> limit = facts_.machine.memory.lockable_bytes;
    if (needed == 0) return ok("no memory is locked, with rdma = off");
    if (!limit) return ok("unlimited");
    const std::string pool = fmt::format(
        "{} and {} connections, which on a card lock about {} each",
        format_size(config_.pool.max_size), std::max(budget.connections, budget.shared_connections),
        format_size(budget.device_queue_bytes));
    if (*limit >= needed) {
      return ok(fmt::format("{} is enough for a pool of {}", format_size(*limit), pool));
    }
    const bool is_in_use = !rdma_addresses(config_, facts_).empty();
    add(is_in_use ? Verdict::kFailure : Verdict::kWarning,
        fmt::format("it is {}, and RDMA needs {} for a pool of {}", format_size(*limit),
                    format_size(needed), pool),
        fmt::format("sudo prlimit --pid $$ --memlock={}; in a systemd unit, LimitMEMLOCK=infinity",
                    needed));
  }

  // A running server has taken that memory already.
  void check_preallocation() {
    topic_ = "preallocate";
    const auto problem = conf::preallocation_problem(config_, facts_.machine);
    if (problem && !facts_.server_is_running) fail(*problem, "");
  }

  // Pinned pages cannot be swapped out, so a full pool would have the kernel end some process.
  void check_pool_size() {
    topic_ = "memory";
    const size_t available = facts_.machine.memory.available_bytes >> 20 << 20;
    if (config_.pool.max_size <= available || facts_.server_is_running) return;
    warn(fmt::format("the pool may grow to {}, and only {} is available",
                     format_size(config_.pool.max_size), format_size(available)),
         "lower max_size, and any cache_size with it");
  }

  void check_huge_pages() {
    topic_ = "huge pages";
    const rdmapool::PoolSettings& pool = config_.pool;
    if (pool.huge_pages == rdmapool::HugePages::kOff) return ok("not used, with huge_pages = off");
    if (facts_.has_free_huge_pages && pool.huge_pages == rdmapool::HugePages::kAuto) {
      return ok("hugetlb pages are free");
    }
    if (facts_.has_transparent_huge_pages) return ok("transparent huge pages are enabled");
    if (pool.region_size % kHugePageBytes != 0)
      return ok("there are none; a large pool would use them");
    warn("there are none, so regions will use small pages",
         "echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled");
  }

  void check_io_uring() {
    topic_ = "io_uring";
    if (server_.io_uring == conf::AutoOrOff::kOff) return ok("not used, with io_uring = off");
    if (facts_.io_uring_problem.empty()) return ok("allowed");
    warn(facts_.io_uring_problem + "; file I/O falls back to threads",
         "sudo sysctl kernel.io_uring_disabled=0; in a container, allow the io_uring system calls "
         "in its seccomp profile");
  }

  void check_ports() {
    topic_ = "ports";
    if (facts_.server_is_running) return ok("held by the server that runs with this conf");
    if (facts_.busy_ports.empty()) return ok("free");
    for (const BusyPort& busy : facts_.busy_ports) {
      const std::string text =
          fmt::format("{} {}: {}", busy.key, busy.port, io::describe_errno(busy.error));
      if (busy.error == EADDRNOTAVAIL) {
        fail(text, fmt::format("set {} to an address that `ip -brief address` shows", busy.key));
      } else if (busy.error != EADDRINUSE) {
        fail(text, fmt::format("run as root, or set {} above 1023", busy.key));
      } else if (facts_.kernel_server_is_running) {
        fail(text + "; the kernel's NFS server is running",
             fmt::format("sudo systemctl disable --now nfs-server, or change {}", busy.key));
      } else if (busy.key == "rdma_port") {
        fail(text, fmt::format("stop the owner that `rdma resource show cm_id` names, or on iWARP "
                               "`sudo ss -ltnp sport = :{}`, or change rdma_port",
                               busy.port));
      } else {
        fail(text,
             fmt::format("stop the owner that `sudo ss -ltnp sport = :{}` names, or change {}",
                         busy.port, busy.key));
      }
    }
  }

  void check_portmap() {
    topic_ = "portmap";
    if (server_.portmap == conf::AutoOrOff::kOff) return ok("off, so clients must name the ports");
    if (facts_.can_publish) return ok("the ports can be published");
    warn("rpcbind is not running, and only root may answer on port 111",
         "sudo systemctl start rpcbind");
  }

  void check_locks() {
    topic_ = "file locks";
    if (!config_.server.versions.v3) return ok("NFSv4 needs no statd and no portmapper");
    if (!facts_.can_publish) {
      return warn("NFSv3 clients find the lock manager only through a portmapper",
                  "set portmap = auto, and: sudo systemctl start rpcbind rpc-statd");
    }
    if (facts_.lock_problems.empty()) return ok("statd is running");
    for (const std::string& problem : facts_.lock_problems) warn(problem, "");
  }

  void check_exports() {
    topic_ = "exports";
    if (facts_.exports.empty()) {
      fail("there is nothing to serve", "add an [export /name] section with a path, or name a DIR");
    }
    for (const auto& [path, error, unsuitable] : facts_.exports) {
      const std::string text = fmt::format("{}: {}", path, io::describe_errno(error));
      if (!unsuitable.empty()) {
        fail(unsuitable, "");
      } else if (error == 0) {
        ok(path + " can be served");
      } else if (error == ENOENT) {
        fail(text, "sudo mkdir -p " + shell_word(path));
      } else if (error == EACCES) {
        fail(text, "run as root, or: sudo setfacl -m \"u:$USER:rwx\" " + shell_word(path));
      } else {
        fail(text, "set path to a directory");
      }
    }
    if (!facts_.is_root) warn("every client will act as this user", "run the server with sudo");
    topic_ = "state_dir";
    if (facts_.state_dir_error == 0) return ok(server_.state_dir + " can be written");
    fail(fmt::format("{}: {}", server_.state_dir, io::describe_errno(facts_.state_dir_error)),
         "sudo install -d -m 700 -o \"$USER\" " + shell_word(server_.state_dir));
  }

  const conf::Config& config_;
  const conf::ServerSettings& server_;
  const Facts& facts_;
  std::string_view topic_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<LocalAddress> rdma_addresses(const conf::Config& config, const Facts& facts) {
  std::vector<LocalAddress> usable;
  if (!config.wants_rdma()) return usable;
  const conf::Listen& listen = config.server.listen;
  for (const LocalAddress& local : facts.addresses) {
    const auto covers = [&](const io::Address& address) {
      return address.is_wildcard() && address.family() == local.address.family();
    };
    const bool is_named =
        std::count(listen.addresses.begin(), listen.addresses.end(), local.address) > 0;
    const bool is_covered =
        listen.everywhere || std::any_of(listen.addresses.begin(), listen.addresses.end(), covers);
    const bool is_refused =
        std::count(facts.refused_ipv6.begin(), facts.refused_ipv6.end(), local.address) > 0;
    if (!local.rdma_device.empty() && !is_refused &&
        (is_named || (is_covered && !local.is_link_local()))) {
      usable.push_back(local);
    }
  }
  return usable;
}

std::vector<Finding> diagnose(const conf::Config& config, const Facts& facts) {
  return Diagnosis(config, facts).make();
}

std::string text_of(const std::vector<Finding>& findings) {
  constexpr std::array<std::string_view, 3> kVerdicts{"ok", "warning", "FAILED"};
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{:<13}{}\n", kVerdicts.at(static_cast<size_t>(finding.verdict)),
                        finding.topic, io::printable(finding.text));
    if (!finding.fix.empty())
      text += fmt::format("{:<22}fix: {}\n", "", io::printable(finding.fix));
  }
  return text;
}

}  // namespace server::doctor
