#include "server/doctor/doctor.h"

#include "server/run/listeners.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

class Doctor : public testing::Test {
 protected:
  std::string report(std::vector<std::string> overrides = {}) const {
    const conf::Config config =
        conf::resolve_auto(config_of(text, std::move(overrides)), facts.machine);
    return text_of(doctor::diagnose(config, facts)) + doctor::mount_instructions(config, facts);
  }

  std::string text = "[server]\nlisten = 192.0.2.1\nrdma = required\n[export /data]\npath = /srv\n";
  doctor::Facts facts{.machine = kMachine,
                      .host_name = "store1",
                      .kernel_has_devices = true,
                      .has_connection_manager = true,
                      .rdma_ports = {{"mlx5_0", 1, true, true}},
                      .addresses = {{address("198.51.100.1"), "eth0"},
                                    {address("192.0.2.1"), "ib0", "mlx5_0"},
                                    {address("2001:db8::1"), "ib0", "mlx5_0"}},
                      .exports = {{"/srv"}}};
};

TEST_F(Doctor, AHealthyMachineEndsWithHowToMount) {
  EXPECT_FALSE(has(report(), "fix:"));
  EXPECT_TRUE(report().ends_with(
      "  sudo mount -t nfs -o vers=4.2,proto=rdma,port=20049 192.0.2.1:/data /mnt\n"
      "Or in its /etc/fstab:\n"
      "  192.0.2.1:/data /mnt nfs vers=4.2,proto=rdma,port=20049,_netdev 0 0\n"))
      << report();
}

TEST_F(Doctor, TheMountCommandFitsTheConfiguration) {
  EXPECT_TRUE(has(report({"server.listen=*"}), "port=20049 192.0.2.1:/data"));
  EXPECT_TRUE(
      has(report({"server.listen=2001:db8::1"}), "proto=rdma6,port=20049 '[2001:db8::1]:/data'"));
  EXPECT_TRUE(
      has(report({"server.listen=*", "server.rdma=off"}), "proto=tcp,port=2049 store1:/data"));
  facts.can_publish = false;
  text = replaced(text, "/data", "/it's here");
  EXPECT_TRUE(has(report({"server.versions=3"}),
                  R"(mountport=20048,mountproto=tcp,nolock '192.0.2.1:/it'"'"'s here')"));
  EXPECT_TRUE(has(report(), "192.0.2.1:/it's\\040here /mnt nfs"));
  EXPECT_TRUE(has(report({"server.versions=3"}), "does not keep other machines out"));
}

TEST_F(Doctor, WarnsOfAPoolThatMayOutgrowTheMemory) {
  EXPECT_TRUE(has(report({"pool.max_size=24G"}), "may grow to 24G, and only 8G is available"));
  EXPECT_FALSE(has(report({"pool.max_size=8G"}), "may grow"));
  facts.server_is_running = true;
  EXPECT_FALSE(has(report({"pool.max_size=24G"}), "may grow"));
}

TEST_F(Doctor, SaysWhatIsWrongWithTheDevice) {
  facts.rdma_ports[0].active = false;
  EXPECT_TRUE(has(report(), "FAILED   RDMA device  mlx5_0 port 1 is down"));
  EXPECT_TRUE(has(report(), "opensm"));
  facts.has_connection_manager = false;
  EXPECT_TRUE(has(report(), "modprobe rdma_ucm"));
  facts.rdma_ports.clear();
  EXPECT_TRUE(has(report(), "ibverbs-providers"));
  facts.kernel_has_devices = false;
  EXPECT_TRUE(has(report(), "rdma link add rxe_ib0 type rxe netdev ib0"));
  EXPECT_FALSE(has(report({"server.rdma=auto"}), "FAILED"));
}

TEST_F(Doctor, NamesABetterListenAddress) {
  EXPECT_TRUE(has(report({"server.listen=127.0.0.1"}), "set listen = 192.0.2.1 (for mlx5_0)"));
  EXPECT_TRUE(has(report({"server.listen=198.51.100.1"}),
                  "FAILED   listen       198.51.100.1 is on no RDMA"));
  EXPECT_TRUE(has(report({"server.listen=192.0.2.1 198.51.100.1"}),
                  "FAILED   listen       198.51.100.1 is on no RDMA"));
  EXPECT_TRUE(has(report({"server.listen=203.0.113.1"}), "is not an address of this machine"));
}

TEST_F(Doctor, EachShortageComesWithItsCommand) {
  facts.machine.memory.lockable_bytes = 8 * kMiB;
  EXPECT_FALSE(has(report(), "FAILED"));
  EXPECT_TRUE(has(report({"pool.max_size=56M"}), "prlimit --pid $$ --memlock=116391936"));
  EXPECT_TRUE(has(report({"pool.region_size=2M"}), "transparent_hugepage/enabled"));
  facts.io_uring_problem = "forbidden";
  EXPECT_TRUE(has(report(), "kernel.io_uring_disabled=0"));
  facts.busy_ports = {{"tcp_port", 2049, EADDRINUSE}};
  EXPECT_TRUE(has(report(), "ss -ltnp sport = :2049"));
  facts.kernel_server_is_running = true;
  EXPECT_TRUE(has(report(), "systemctl disable --now nfs-server"));
  facts.server_is_running = true;
  EXPECT_FALSE(has(report(), "FAILED"));
  facts.exports = {{"/srv/my data", ENOENT}};
  EXPECT_TRUE(has(report(), "mkdir -p '/srv/my data'"));
  facts.lock_problems = {"statd is not running; start it"};
  EXPECT_TRUE(has(report(), "statd is not running; start it"));
  EXPECT_FALSE(has(report(), ",nolock"));
  EXPECT_FALSE(has(report({"server.versions=3"}), ",nolock"));
  EXPECT_TRUE(has(report({"server.versions=3"}), "File locks will not work until"));
  facts.can_publish = false;
  EXPECT_FALSE(has(report({"server.versions=3"}), "nolock,_netdev"));
  EXPECT_TRUE(has(report({"server.versions=3", "server.portmap=off"}), "nolock,_netdev"));
}

TEST_F(Doctor, CountsTheCardsQueuesAgainstTheLockLimit) {
  facts.machine.memory.lockable_bytes = 64 * kMiB;
  EXPECT_TRUE(has(report({"pool.max_size=56M"}), "64M is enough for a pool of 56M and 60 conn"));
  EXPECT_TRUE(has(report({"pool.max_size=64M"}), "FAILED   lock limit"));
  EXPECT_TRUE(has(report({"pool.max_size=80G", "pool.preallocate=80G"}), "does not fit in memory"));
}

TEST_F(Doctor, KnowsWhatDiffersBetweenFabrics) {
  EXPECT_FALSE(has(report({"rdma.tos=104"}), "RoCE"));
  facts.rdma_ports[0].is_infiniband = false;
  EXPECT_TRUE(has(report({"rdma.tos=104"}), "echo 104 | sudo tee DEVICE/ports/1/default_roce_tos"));
  facts.rdma_ports[0].is_iwarp = true;
  EXPECT_FALSE(has(report({"rdma.tos=104"}), "fix:"));
  EXPECT_TRUE(has(report(), "ok       iWARP        it runs on TCP port 20049"));
  EXPECT_TRUE(has(report({"server.rdma_port=2049"}), "FAILED   iWARP"));
  EXPECT_TRUE(has(report({"rdma.ack_timeout=14"}), "ack_timeout has no effect"));
  facts.has_port_mapper = true;
  EXPECT_TRUE(has(report(), "UDP 3935"));
  facts.refused_ipv6 = {address("2001:db8::1")};
  EXPECT_TRUE(has(report({"server.listen=*"}), "2001:db8::1 does not take IPv6"));
  EXPECT_TRUE(has(report({"server.listen=2001:db8::1"}), "FAILED   listen"));
}

TEST_F(Doctor, AnUpstreamFailsOnlyIfNoneOfItsAddressesAnswers) {
  text = "[server]\nlisten = 192.0.2.1\n[upstream]\naddress = a, b\n";
  facts.upstreams = {{"a:2049", "a refused"}, {"b:2049", "", true, true}};
  EXPECT_TRUE(has(report(), "warning  upstream     a refused"));
  EXPECT_TRUE(has(report(), "vers=4,proto=rdma,port=20049 192.0.2.1:/EXPORT"));
  facts.upstreams.pop_back();
  EXPECT_TRUE(has(report(), "FAILED   upstream     a refused"));
}

TEST(Listen, AWildcardCoversTheAddressesOfItsFamily) {
  const conf::Config config = config_of("[server]\nlisten = 127.0.0.1, 0.0.0.0, ::1\n");
  EXPECT_EQ(run::addresses_of(config.server.listen),
            (std::vector{address("0.0.0.0"), address("::1")}));
}

TEST(RdmaObstacle, IsOneLineWithTheRemedy) {
  const conf::Listen loopback;
  const conf::Listen everywhere{.everywhere = true};
  EXPECT_FALSE(run::rdma_obstacle(everywhere, true));
  EXPECT_TRUE(has(*run::rdma_obstacle(everywhere, false), "rdma link add"));
  EXPECT_TRUE(has(*run::rdma_obstacle(loopback, false), "no RDMA device"));
  EXPECT_TRUE(has(*run::rdma_obstacle(loopback, true), "set listen"));
}

}  // namespace
}  // namespace testing_server
