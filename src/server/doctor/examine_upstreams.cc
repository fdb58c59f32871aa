#include "io/socket.h"
#include "nfs/numbers.h"
#include "nfs/proxy/proxy.h"
#include "nfs/proxy/reserved_ports.h"
#include "rpc/portmap/look_up.h"
#include "server/doctor/doctor.h"
#include "server/doctor/upstream_access.h"

namespace server::doctor {
namespace {

// It calls as the proxy would: from its source address and its kind of port, as root.
class UpstreamExam {
 public:
  UpstreamExam(const conf::Upstream& upstream, const nfs::proxy::Target& target)
      : settings_(upstream.proxy),
        target_(target),
        report_{.target = conf::text_of(target), .upstream = upstream.name} {}

  io::Task<UpstreamReport> run() {
    const auto addresses = io::Address::resolve(target_.host, target_.port);
    if (!addresses) {
      report_.problem = addresses.error().message();
      co_return report_;
    }
    for (const io::Address& address : *addresses) {
      const std::string version_3_problem = co_await ping(address, nfs::kNfsProgram, 3);
      report_.problem = co_await ping(address, nfs::kNfsProgram, 4);
      report_.has_version_3 = version_3_problem.empty();
      report_.has_version_4 = report_.problem.empty();
      if (report_.has_version_3) {
        report_.problem.clear();
        report_.mount_problem = co_await find_mount(address);
      }
      if (!report_.problem.empty()) continue;
      report_.access = co_await judge_access(address);
      break;
    }
    co_return report_;
  }

 private:
  rpc::ClientOptions options(bool privileged_port) const {
    return {.timeout = std::chrono::seconds(3),
            .max_reply_bytes = rpc::kMaxMessageBytes,
            .credentials = &root_,
            .source = settings_.source_address,
            .privileged_port = privileged_port};
  }

  // The error's text, or nothing if the program answers.
  io::Task<std::string> ping(io::Address address, uint32_t program, uint32_t version) {
    rpc::ClientOptions anonymous = options(true);
    anonymous.credentials = nullptr;
    rpc::Client client(address, anonymous);
    const rpc::Procedure null_procedure{program, version, 0};
    const auto answer = co_await client.call(null_procedure, rpc::Bytes());
    co_return answer ? std::string() : std::string(answer.error().message());
  }

  io::Task<std::string> find_mount(io::Address host) {
    mount_ = host.with_port(settings_.mount_port);
    if (settings_.mount_port == conf::kAutomatic) {
      const rpc::ClientOptions plain = options(false);
      const io::Address portmapper = host.with_port(settings_.portmap_port);
      const auto found =
          co_await rpc::portmap::look_up(portmapper, nfs::kMountProgram, nfs::kMountVersion, plain);
      if (!found) co_return std::string(found.error().message());
      mount_ = host.with_port(*found);
    }
    std::string problem = co_await ping(mount_, nfs::kMountProgram, nfs::kMountVersion);
    co_return problem;
  }

  io::Task<bool> is_let_in(io::Address address, bool privileged_port) {
    const rpc::ClientOptions as_proxy = options(privileged_port);
    bool is_open = false;
    if (has_mount()) is_open = co_await may_use_version_3(address, mount_, as_proxy);
    if (!is_open && report_.has_version_4) is_open = co_await may_use_version_4(address, as_proxy);
    co_return is_open;
  }

  io::Task<UpstreamAccess> judge_access(io::Address address) {
    const bool can_reserve = nfs::proxy::check_reserved_ports().ok();
    // Each of these is a failure already.
    if ((settings_.reserved_port && !can_reserve) || (!has_mount() && !report_.has_version_4)) {
      co_return UpstreamAccess::kNotRefused;
    }
    bool is_open = co_await is_let_in(address, settings_.reserved_port);
    if (is_open) co_return UpstreamAccess::kNotRefused;
    if (settings_.reserved_port) co_return UpstreamAccess::kNoExport;
    if (!can_reserve) co_return UpstreamAccess::kNoExportOrWrongPort;
    is_open = co_await is_let_in(address, true);
    co_return is_open ? UpstreamAccess::kWrongPort : UpstreamAccess::kNoExport;
  }

  bool has_mount() const { return report_.has_version_3 && report_.mount_problem.empty(); }

  const nfs::proxy::Settings& settings_;
  const nfs::proxy::Target& target_;
  const rpc::AuthSys root_{};
  UpstreamReport report_;
  io::Address mount_;
};

}  // namespace

void examine_upstreams(io::Loop& loop, const conf::Config& config, Facts& facts) {
  for (const conf::Upstream* upstream : config.distinct_upstreams()) {
    if (const auto possible = nfs::proxy::Proxy::check(upstream->proxy); !possible) {
      facts.proxy_problem = possible.error().message();
    }
    const std::optional<io::Address>& source = upstream->proxy.source_address;
    if (source && !io::is_assigned(*source)) {
      facts.upstreams.push_back({.upstream = upstream->name, .lacks_source_address = true});
      continue;
    }
    for (const nfs::proxy::Target& target : upstream->proxy.addresses) {
      UpstreamExam exam(*upstream, target);
      facts.upstreams.push_back(loop.block_on(exam.run()));
    }
  }
}

}  // namespace server::doctor
