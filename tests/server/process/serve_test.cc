#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "io/socket.h"
#include "tests/server/process/fixture.h"
#include "tests/server/process/sockets.h"

namespace testing_server {
namespace {

using namespace std::chrono_literals;
constexpr int kMiB = 1 << 20;

TEST_F(Program, StatsAddUpAllWorkers) {
  EXPECT_TRUE(has(run({"stats"}).errors, "no server is running"));
  start();
  const auto first = connect(stats());
  const auto second = connect(stats());
  EXPECT_TRUE(mounts(*first, "/data"));
  EXPECT_TRUE(mounts(*second, "/data"));
  const Json now = stats();
  EXPECT_EQ(now["tcp"]["connections"], 2);
  EXPECT_EQ(now["tcp"]["calls"], 2);
  EXPECT_EQ(now["rdma"].at("read_chunks"), 0);
  EXPECT_EQ(now["procedures"]["mount3"]["MNT"]["calls"], 2);
  EXPECT_GT(now["procedures"]["mount3"]["MNT"]["p99_microseconds"], 0);
  EXPECT_EQ(now["clients"][0]["address"], "127.0.0.1");
  EXPECT_EQ(now["clients"][0]["connections"], 2);
  const Outcome watched = run({"stats", "--watch", "--interval", "0.05", "--count", "2"});
  EXPECT_EQ(watched.status, 0);
  EXPECT_NE(watched.output.find("mount3 MNT"), watched.output.rfind("mount3 MNT"))
      << watched.output;
}

TEST_F(Program, AStateDirOfAnyLengthHasOneServerAndAPrivateSocket) {
  const std::string name = "state/" + std::string(200, 's');
  state_dir_ = scratch_.path(name);
  configure("");
  start();
  EXPECT_EQ(scratch_.status_of(name).st_mode, S_IFDIR | 0700U);
  EXPECT_EQ(scratch_.status_of(name + "/control").st_mode, S_IFSOCK | 0600U);
  const Outcome rival = run({"serve"});
  EXPECT_EQ(rival.status, 1);
  EXPECT_TRUE(has(rival.errors, "another server is running"));
  EXPECT_EQ(stats()["server"]["pid"], server_->pid());

  server_.reset();
  EXPECT_TRUE(has(run({"stats"}).errors, "no server is running"));
  start();
  EXPECT_EQ(stats()["server"]["pid"], server_->pid());
}

TEST_F(Program, SigtermEndsItWithClientsConnected) {
  start();
  const auto client = connect(stats());
  EXPECT_TRUE(mounts(*client, "/data"));
  server_->send(SIGTERM);
  EXPECT_EQ(server_->wait(), 0);
  EXPECT_TRUE(has(server_->errors(), "with an empty pool"));
  EXPECT_FALSE(scratch_.has("state/control"));
}

TEST_F(Program, RaisesItsLimits) {
  start({"prlimit", "--nofile=256:", "--memlock=0:"});
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    ASSERT_EQ(prlimit(server_->pid(), resource, nullptr, &limit), 0);
    EXPECT_EQ(limit.rlim_cur, limit.rlim_max);
  }
}

// For the calling thread and its children, as a container's default profile does.
bool forbid_io_uring() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

TEST_F(Program, SaysSoAndStartsWhereIoUringIsForbidden) {
  std::jthread confined([this] {
    ASSERT_TRUE(forbid_io_uring());
    EXPECT_TRUE(has(run({"doctor"}).output, "warning  io_uring"));
    Child server(command({"serve"}));
    ASSERT_TRUE(server.logs("ready: "));
    EXPECT_TRUE(has(server.errors(), "falls back to threads"));
    const Outcome table = run({"stats"});
    EXPECT_TRUE(has(table.output, "listening"));
  });
}

// A sanitizer's own thread, which has the program's name too, wakes by itself.
std::string context_switches(pid_t pid) {
  std::string counts;
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
    std::ifstream status(task.path() / "status");
    std::string line;
    std::getline(status, line);
    if (line.ends_with("nfs-rdma-proxy") && task.path().filename() != std::to_string(pid)) continue;
    while (std::getline(status, line)) {
      if (has(line, "ctxt_switches")) counts += line;
    }
  }
  return counts;
}

TEST_F(Program, NoThreadWakesWhileItIsIdle) {
  configure("[pool]\ntrim_delay = 40ms\n");
  start();
  const auto client = connect(stats());
  EXPECT_TRUE(mounts(*client, "/data"));
  EXPECT_TRUE(eventually([&] {
    const std::string before = context_switches(server_->pid());
    std::this_thread::sleep_for(500ms);
    return !before.empty() && context_switches(server_->pid()) == before;
  }));
}

TEST_F(Program, AReloadAppliesExportsAndClientsToLiveConnections) {
  start();
  const auto client = connect(stats());
  EXPECT_FALSE(mounts(*client, "/more"));
  configure(fmt::format("[export /more]\npath = {}\n", scratch_.make_folder("more")));
  reload();
  EXPECT_TRUE(mounts(*client, "/more"));
  EXPECT_EQ(stats()["tcp"]["accepted"], 1);

  configure("clients = 192.0.2.7\n");
  reload();
  EXPECT_TRUE(eventually([&] { return stats()["tcp"]["connections"] == 0; }));
  EXPECT_FALSE(mounts("/data"));
}

TEST_F(Program, AReloadAppliesPoolLimitsWithNoTraffic) {
  configure("[pool]\nmax_size = 16M\npreallocate = 8M\n");
  start();
  EXPECT_EQ(stats()["pool"]["registered_bytes"], 8 * kMiB);
  configure("[pool]\nmax_size = 32M\nmax_unused = 0\ntrim_delay = 100ms\nregion_size = 2M\n");
  reload();
  EXPECT_TRUE(has(server_->errors(), "a restart is needed to apply pool.region_size"));
  EXPECT_EQ(stats()["memory"]["queue_budget_bytes"], 8 * kMiB);
  EXPECT_EQ(stats()["pool"]["region_size_bytes"], kMiB);
  EXPECT_TRUE(eventually([&] { return stats()["pool"]["registered_bytes"] == 0; }));
}

TEST_F(Program, ABadFileChangesNothing) {
  configure("[pool]\nmax_size = 16M\n");
  start();
  const std::string changes = "clients = 192.0.2.7\n[pool]\nmax_size = 32M\n";
  const std::pair<std::string, std::string> mistakes[] = {
      {"max_unused = 1,5G\n", "conf:13: max_unused"},
      {"[server]\nexports_file = gone\n", "conf:14: exports_file: cannot read"},
      {"", "neither file handles"}};  // After the pool has changed.
  for (const auto& [mistake, complaint] : mistakes) {
    if (mistake.empty()) data_ = "/proc";
    configure(changes + mistake);
    const Outcome refused = run({"reload"});
    EXPECT_EQ(refused.status, 2);
    EXPECT_TRUE(has(refused.errors, complaint)) << refused.errors;
    EXPECT_TRUE(has(server_->errors(), complaint));
    EXPECT_EQ(stats()["pool"]["max_size_bytes"], 16 * kMiB);
  }
  EXPECT_EQ(stats()["server"]["failed_reloads"], 3);
  EXPECT_TRUE(mounts("/data"));
}

TEST_F(Program, ReloadReportsSuccessAndWhatNeedsARestart) {
  EXPECT_TRUE(has(run({"reload"}).errors, "no server is running"));
  start();
  configure("[pool]\nmax_size = 32M\nregion_size = 2M\n");
  const Outcome reloaded = run({"reload"});
  EXPECT_EQ(reloaded.status, 0);
  EXPECT_EQ(reloaded.errors, "warning: a restart is needed to apply pool.region_size\n");
  EXPECT_EQ(stats()["pool"]["max_size_bytes"], 32 * kMiB);
}

TEST_F(Program, UnderSystemdAReloadArrivesThoughTheStateDirWasEdited) {
  start();
  state_dir_ = scratch_.path("elsewhere");
  configure("");
  const Words systemd{"env", fmt::format("MAINPID={}", server_->pid())};
  const Outcome unseen = outcome_of(command({"reload"}, systemd));
  EXPECT_EQ(unseen.status, 1);
  EXPECT_TRUE(has(unseen.errors, "SIGHUP was sent and the result is unknown"));
  EXPECT_TRUE(server_->logs("a restart is needed to apply server.state_dir"));
}

TEST_F(Program, AReloadLogsEveryError) {
  start();
  std::string mistakes;
  for (int i = 0; i < 30; ++i) mistakes += fmt::format("key{} = 1\n", i);
  configure(mistakes);
  reload();
  EXPECT_TRUE(has(server_->errors(), "unknown key 'key29'"));
}

TEST_F(Program, SigtermWaitsForACallButNotPastItsLimit) {
  const auto silent_upstream = io::listen_tcp(*io::Address::parse("127.0.0.1"));
  const io::Address upstream = io::local_address(silent_upstream->get());
  scratch_.put("conf", fmt::format("{}drain_timeout = 500ms\n[upstream]\naddress = {}\n"
                                   "mount_port = {}\nreserved_port = no\n",
                                   server_section(), upstream.text(), upstream.port()));
  start();
  rpc::XdrWriter call;
  rpc::encode_call(call, 1, {100003, 3, 0}, nullptr);
  rpc::XdrWriter record;
  record.u32(0x80000000 | static_cast<uint32_t>(call.size()));
  record.fixed(call.xdr());
  const io::Fd client = connect_to(listener_in(stats(), "nfs"));
  ASSERT_GT(send(client.get(), record.xdr().data(), record.size(), 0), 0);
  ASSERT_TRUE(eventually([&] { return stats()["upstream"]["calls_in_flight"] == 1; }));

  const auto signalled = io::Clock::now();
  server_->send(SIGTERM);
  EXPECT_EQ(server_->wait(), 0);
  EXPECT_GE(io::Clock::now() - signalled, 500ms);
  EXPECT_TRUE(has(server_->errors(), "with an empty pool"));
}

TEST_F(Program, TheLogLevelSparesReadyAndIsReloaded) {
  configure("[server]\nlog_level = error\n");
  start();
  reload();
  EXPECT_FALSE(has(server_->errors(), "reloaded"));
  configure("");
  reload();
  EXPECT_TRUE(has(server_->errors(), "reloaded"));
}

TEST_F(Program, TellsTheServiceManager) {
  const io::Fd manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  scratch_.path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(manager.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto next_message = [&] {
    std::array<char, 1024> message{};
    eventually([&] { return recv(manager.get(), message.data(), message.size() - 1, 0) > 0; });
    return std::string(message.data());
  };
  start({"env", "NOTIFY_SOCKET=" + scratch_.path("notify")});
  EXPECT_TRUE(has(next_message(), "READY=1\nSTATUS=serving /data on tcp 127.0.0.1:"));
  server_->send(SIGHUP);
  EXPECT_TRUE(has(next_message(), "RELOADING=1\nMONOTONIC_USEC="));
  EXPECT_EQ(next_message(), "READY=1");
  server_->send(SIGTERM);
  EXPECT_EQ(next_message(), "STOPPING=1");
  EXPECT_EQ(server_->wait(), 0);
}

TEST_F(Program, SaysWhenItCannotTellTheServiceManager) {
  start({"env", "NOTIFY_SOCKET=" + scratch_.path("missing")});
  EXPECT_TRUE(server_->logs("cannot notify the service manager"));
}

TEST_F(Program, MetricsAreServedWhateverOtherScrapersDo) {
  configure("[server]\nmetrics = 127.0.0.1:0\n");
  start();
  EXPECT_TRUE(mounts("/data"));
  const io::Address endpoint = listener_in(stats(), "metrics");
  std::vector<io::Fd> silent(50);
  for (io::Fd& fd : silent) fd = connect_to(endpoint);
  EXPECT_EQ(http_exchange(endpoint, std::string(20'000, 'x')), "");

  const std::string response = http_exchange(endpoint, "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n");
  EXPECT_TRUE(has(response, "\nnfs_rdma_proxy_tcp_calls_total 1\n"));
  EXPECT_TRUE(has(response, R"(_bucket{program="mount3",procedure="MNT",le="+Inf"} 1)"));
}

}  // namespace
}  // namespace testing_server
