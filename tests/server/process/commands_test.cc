#include <rdmapool/verbs.h>

#include "io/socket.h"
#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

TEST_F(Program, HasHelpAndAVersion) {
  EXPECT_EQ(outcome_of({server_program(), "--version"}).output,
            "nfs-rdma-proxy " PROJECT_VERSION "\n");
  const Outcome help = outcome_of({server_program(), "--help"});
  EXPECT_EQ(help.status, 0);
  for (const char* name : {"serve", "check", "stats", "reload", "doctor"})
    EXPECT_TRUE(has(help.output, name));
  EXPECT_EQ(outcome_of({server_program()}).status, 2);
  EXPECT_EQ(run({"check", "--no-such-flag"}).status, 2);
}

TEST_F(Program, CheckPrintsTheEffectiveSettingsAndTouchesNothing) {
  const Outcome outcome =
      run({"check", "--json", "--set", "pool.max_size=1.5G", "--set", "rdma.credits=8"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Json settings = Json::parse(outcome.output);
  EXPECT_EQ(settings["pool"]["max_unused"], 524288000);
  EXPECT_EQ(settings["pool"]["max_size"], 1610612736);
  EXPECT_EQ(settings["rdma"]["credits"], 8);
  EXPECT_EQ(settings["exports"][0]["path"], data_);
  EXPECT_EQ(settings["exports"][0]["read_only"], false);
  EXPECT_FALSE(scratch_.has("state"));
}

TEST_F(Program, ABadConfExitsWith2AndEveryError) {
  std::string mistakes;
  for (int i = 0; i < 30; ++i) mistakes += fmt::format("key{} = 1\n", i);
  configure(mistakes);
  for (const char* name : {"serve", "check", "stats", "reload", "doctor"}) {
    const Outcome outcome = run({name});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(has(outcome.errors, "conf:10: unknown key 'key0'"));
    EXPECT_TRUE(has(outcome.errors, "conf:39: unknown key 'key29'"));
  }
  EXPECT_EQ(outcome_of({server_program(), "check", "--config", scratch_.path("none")}).status, 2);
  scratch_.put("conf", server_section());  // It is correct, and has nothing to serve.
  EXPECT_EQ(run({"serve"}).status, 2);
}

TEST_F(Program, RdmaIsNeverServedOnLoopback) {
  const char* reason = rdmapool::Device::names().empty() ? "no RDMA device" : "loopback";
  const Outcome required = run({"serve", "--set", "server.rdma=required"});
  EXPECT_EQ(required.status, 1);
  EXPECT_TRUE(has(required.errors, reason));
  start();
  EXPECT_TRUE(has(server_->errors(), reason));
  const Json now = stats();
  for (const Json& listener : now["listeners"]) EXPECT_NE(listener["transport"], "rdma");
}

TEST_F(Program, ABusyPortIsNamedByServeAndByDoctor) {
  const auto holder = io::listen_tcp(*io::Address::parse("127.0.0.1"));
  const uint16_t port = io::local_address(holder->get()).port();
  const std::string setting = fmt::format("server.mount_port={}", port);
  const Outcome served = run({"serve", "--set", setting});
  EXPECT_EQ(served.status, 1);
  EXPECT_TRUE(has(served.errors, "change mount_port"));
  const Outcome examined = run({"doctor", "--set", setting});
  EXPECT_EQ(examined.status, 1);
  EXPECT_TRUE(has(examined.output, fmt::format("FAILED   ports        mount_port {}", port)));
}

TEST_F(Program, DoctorFindsAMissingExport) {
  const Outcome healthy = run({"doctor"});
  EXPECT_EQ(healthy.status, 0) << healthy.output;
  EXPECT_TRUE(has(healthy.output, "127.0.0.1:/data /mnt"));
  const Outcome missing = run({"doctor", "--set", "export.path=" + scratch_.path("none")});
  EXPECT_EQ(missing.status, 1);
  EXPECT_TRUE(has(missing.output, "mkdir -p " + scratch_.path("none")));
  const Outcome unfit = run({"doctor", "--set", "export.path=/proc"});
  EXPECT_EQ(unfit.status, 1);
  EXPECT_TRUE(has(unfit.output, "neither file handles")) << unfit.output;
  EXPECT_FALSE(scratch_.has("state"));
}

TEST_F(Program, CheckRefusesAPreallocationBeyondTheAutomaticCap) {
  configure("[pool]\npreallocate = 100000G\n");
  const Outcome outcome = run({"check"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_TRUE(has(outcome.errors, "conf:11: preallocate: it is more than")) << outcome.errors;
}

TEST_F(Program, ServesADirectoryWithNoConfFile) {
  Words words{server_program(), "serve", data_};
  for (const std::string& setting : Words{"tcp_port=0", "mount_port=0", "nlm_port=0", "portmap=off",
                                          "state_dir=" + state_dir_}) {
    words.insert(words.end(), {"--set", "server." + setting});
  }
  launch(words);
  EXPECT_TRUE(mounts(data_));
  EXPECT_FALSE(mounts("/data"));
}

TEST_F(Program, AProxyForwardsAndStoresNothing) {
  start();
  const Json upstream = stats();
  const auto origin = std::move(server_);
  state_dir_ = scratch_.path("proxy-state");
  scratch_.put("conf",
               fmt::format("{}[upstream]\naddress = {}\nmount_port = {}\nreserved_port = no\n",
                           server_section(), listener_in(upstream, "nfs").text(),
                           listener_in(upstream, "mount").port()));
  EXPECT_TRUE(has(run({"doctor"}).output, "answers NFS version 3 and 4\n"));
  start();
  EXPECT_TRUE(mounts("/data"));
  EXPECT_EQ(stats()["upstream"]["forwarded_calls"], 1);
  EXPECT_FALSE(scratch_.has("proxy-state"));

  scratch_.put("conf", scratch_.get("conf") + "clients = 192.0.2.7\n");
  reload();
  EXPECT_FALSE(mounts("/data"));
}

}  // namespace
}  // namespace testing_server
