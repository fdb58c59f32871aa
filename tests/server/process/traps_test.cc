// Places where an administrator could be misled.
#include <regex>

#include "tests/server/process/clients_fixture.h"

namespace testing_server {
namespace {

using Traps = WithClients;

TEST_F(Traps, ReloadRefusesWhatItCouldNotApply) {
  launch(command({"serve", "--set", "pool.max_unused=8M"}));
  for (const char* assignment : {"export.read_only=yes", "pool.max_unused=9M"}) {
    const Outcome refused = run({"reload", "--set", assignment});
    EXPECT_EQ(refused.status, 2) << assignment;
    EXPECT_TRUE(has(refused.errors, scratch_.path("conf")));
  }
  EXPECT_EQ(stats()["server"]["reloads"], 0);
  const Outcome same =
      run({"reload", "--set", "pool.max_unused = 8M", "--set", "server.state_dir=" + state_dir_});
  EXPECT_EQ(same.status, 0) << same.errors;
}

TEST_F(Traps, NoOtherOptionIsIgnoredInSilence) {
  start();
  EXPECT_TRUE(has(run({"stats", "--set", "pool.max_unused=9M"}).errors, "cannot change a running"));
  EXPECT_TRUE(has(run({"selftest", "--device", "none", "--set", "pool.max_unused=9M"}).errors,
                  "has no effect"));
  for (const char* option : {"--release", "--client"}) {
    EXPECT_TRUE(has(run({"locks", option, ""}).errors, "its value is empty")) << option;
  }
}

// A server in a container knows its files by other paths.
TEST_F(Traps, ReloadOnlyWarnsOfAnotherFileOrDirectory) {
  start();
  scratch_.put("other", scratch_.get("conf") + "read_only = yes\n");
  for (const Words& words : {command({"reload", scratch_.make_folder("more")}),
                             Words{server_program(), "reload", "-c", scratch_.path("other")}}) {
    const Outcome warned = outcome_of(words);
    EXPECT_EQ(warned.status, 0) << warned.errors;
    EXPECT_TRUE(has(warned.errors, "warning: "));
    EXPECT_TRUE(has(warned.errors, scratch_.path("conf")));
  }
  EXPECT_EQ(stats()["server"]["reloads"], 2);
}

TEST_F(Traps, ReloadTakesTheServersOwnOptionsInAnyBytes) {
  const std::string assignment = "export.path=" + scratch_.make_folder("caf\xe9");
  launch(command({"serve", "--set", assignment}));
  const Outcome same = run({"reload", "--set", assignment});
  EXPECT_EQ(same.status, 0) << same.errors;
}

TEST_F(Traps, AScriptsUnsetVariableCountsAsNoOption) {
  launch(command({"serve", ""}));
  for (const Words& words :
       {Words{"stats", ""}, Words{"reload", ""}, Words{"check", "--client", ""}}) {
    EXPECT_EQ(run(words).status, 0) << words[0];
  }
}

TEST_F(Traps, NoSuggestionInvertsWhatWasMeant) {
  const std::pair<const char*, const char*> cases[] = {
      {"insecure = yes", "write secure = no"},
      {"insecure = no", "write secure = yes"},
      {"insecur = yes", "write secure = no"},
      {"rw = yes", "write read_only = no"},
      {"async = yes", "write sync = no"},
      {"no_root_squash = yes", "write squash = none"},
      {"secure_locks = yes", "write insecure_locks = no"},
      {"nocrossmnt = yes", "write crossmnt = no"},
      {"no_subtree_check = yes", "leave it out"},
      {"no_sync = yes", "sync, but it means the opposite"},
      {"no_manage_gids = yes", "manage_gids, but it means the opposite"},
      {"write_only = yes", "read_only, but it means the opposite"},
      {"anonuid = 1", "did you mean anon_uid?"},
      {"[pool]\nmin_size = 1G", "max_size, but it means the opposite"},
      {"[pool]\nmax_used = 1G", "max_unused, but it means the opposite"},
      {"[pool]\nmax_unsued = 1G", "did you mean max_unused?"}};
  for (const auto& [line, advice] : cases) {
    configure(line);
    EXPECT_TRUE(has(run({"check"}).errors, advice));
  }
}

TEST_F(Traps, ARefusedVersion4MountIsLogged) {
  using namespace nfs4;
  configure(
      fmt::format("[export /port]\npath = {0}\nsecure = yes\n[export /krb]\npath = {0}\n"
                  "sec = krb5\n",
                  data_));
  start();
  const auto client = client4("client");
  for (const char* name : {"port", "krb"}) client->call({op(kPutRootFh), op(kLookup, name)});
  for (int count = 0; count < 100; ++count) client->call({op(kPutRootFh), op(kLookup, "no\nne")});
  stop();
  const std::string log = server_->errors();
  EXPECT_TRUE(has(log, "127.0.0.1 cannot mount /port by NFSv4: its port is not below 1024"));
  EXPECT_TRUE(has(log, "127.0.0.1 cannot mount /krb with sec=sys"));
  EXPECT_TRUE(has(log, R"(127.0.0.1 cannot mount /no\x0ane by NFSv4: there is no such export)"));
  EXPECT_LT(std::ranges::count(log, '\n'), 60);

  start();
  Client old(address_of("nfs"), "old");
  old.minor_version = 0;
  old.exchange_id();
  stop();
  EXPECT_TRUE(has(server_->errors(), "mount with vers=4.2"));
}

TEST_F(Traps, AMountThatTheUpstreamRefusesIsLogged) {
  using namespace nfs4;
  start();
  put_proxy_in_front("");
  EXPECT_FALSE(mounts("/three"));
  const auto client = client4("client");
  const Handle root = client->look_up({});
  for (const char* name : {"four", "later"}) client->on(root, op(kLookup, name));
  stop();
  const std::string log = server_->errors();
  EXPECT_TRUE(has(log, "127.0.0.1 cannot mount /three: the server behind [upstream] refuses"));
  EXPECT_TRUE(has(log, "127.0.0.1 cannot reach /four, in a mount or just after one"));
  EXPECT_FALSE(has(log, "later"));
}

TEST_F(Traps, LogLinesHaveTheTimeButForTheReadyLine) {
  start();
  mounts("/data");
  configure("[server]\nlog_timestamps = no\n");
  reload();
  stop();
  const std::string log = '\n' + server_->errors();
  EXPECT_TRUE(has(log, "\nready: "));
  EXPECT_TRUE(std::regex_search(
      log, std::regex(R"(\n\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z 127.0.0.1 mounts /data\n)")))
      << log;
  EXPECT_TRUE(has(log, "\nstopped"));
}

}  // namespace
}  // namespace testing_server
