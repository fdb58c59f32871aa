// `locks`, and what a reload releases.
#include <filesystem>

#include "tests/server/process/clients_fixture.h"

namespace testing_server {
namespace {

class Locks : public WithClients {
 protected:
  void SetUp() override {
    WithClients::SetUp();
    scratch_.put("data/file", "text");
    configure(kOpenToAll);
    start();
  }

  static nfs4::Opened open(nfs4::Client& client, std::string_view name = "file") {
    return client.open(client.look_up({"data", name}), nfs4::kForBoth);
  }

  static nfs4::Status lock(nfs4::Client& client, const nfs4::Opened& file,
                           uint32_t type = nfs4::kWriteLock) {
    return client.on(file.handle, nfs4::lock_op(type, 10, 5, file.stateid)).status;
  }

  // As Windows opens a file to read, and denies writing.
  uint32_t share(std::string_view source = "127.0.0.1") const {
    constexpr rpc::Procedure kShare{100021, 4, 20};
    const auto file = nfs3::Client(address_of("nfs")).look_up(mount3("/data"), "file");
    auto reply =
        nfs3::Client(address_of("nlm"), source).call(kShare, "c", "pc", file, "o", 2U, 1U, 0U);
    reply.text();
    return reply.in.u32();
  }

  Json listed(Words more = {}) const {
    more.insert(more.begin(), {"locks", "--json"});
    const Outcome outcome = run(more);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return Json::parse(outcome.output);
  }

  void crash_and_restart() {
    server_->send(SIGKILL);
    server_->wait();
    start();
  }
};

TEST_F(Locks, EachKindIsListedWithItsFileAndHolder) {
  EXPECT_TRUE(has(run({"locks"}).output, "No client holds"));
  const auto holder = client4("holder", "127.0.0.2");
  const auto waiter = client4("waiter", "127.0.0.3");
  ASSERT_EQ(lock(*holder, open(*holder)), nfs4::Status::kOk);
  ASSERT_EQ(lock(*waiter, open(*waiter), nfs4::kWaitingWriteLock), nfs4::Status::kDenied);
  std::filesystem::rename(data_ + "/file", data_ + "/moved");
  scratch_.put("data/file", "text");
  ASSERT_EQ(share("127.0.0.4"), 0U);

  const Json now = listed();
  Words seen;
  for (const Json& one : now["held"]) {
    EXPECT_EQ(one["export"], "/data");
    seen.push_back(fmt::format("{} {} {}", one["kind"].get<std::string>(),
                               one["client"]["address"].get<std::string>(),
                               one["path"].get<std::string>().substr(data_.size())));
  }
  std::ranges::sort(seen);
  EXPECT_EQ(seen, (Words{"lock 127.0.0.2 /moved", "open 127.0.0.2 /moved", "open 127.0.0.3 /moved",
                         "share 127.0.0.4 /file", "wait 127.0.0.3 /moved"}));
  const Json one = listed({"--client", "holder"});
  ASSERT_EQ(one["held"].size(), 2);
  EXPECT_EQ(one["held"][0]["mode"], "exclusive");
  EXPECT_EQ(one["held"][0]["first_byte"], 10);
  EXPECT_EQ(one["held"][0]["last_byte"], 14);
  EXPECT_EQ(one["held"][1]["uid"], geteuid());
  const std::string text = run({"locks"}).output;
  EXPECT_TRUE(has(text, "1 lock, 1 open  holder\n"));
  EXPECT_TRUE(has(text, "read, deny write"));
}

TEST_F(Locks, ADelegationIsListed) {
  const auto reader = client4("reader");
  const auto opened =
      reader->open(reader->look_up({"data", "file"}),
                   nfs4::open_op(nfs4::kForReading, 0, nfs4::kNoCreate, nfs4::kByHandle));
  ASSERT_FALSE(opened.delegation.empty());
  const Json first = listed()["held"].at(0);
  EXPECT_EQ(first["kind"], "delegation");
  EXPECT_EQ(first["path"], data_ + "/file");
}

TEST_F(Locks, AReleasedClientsLockGoesToTheWaiterAndCannotBeReclaimed) {
  const auto dead = client4("dead", "127.0.0.2");
  const auto waiter = client4("waiter", "127.0.0.3");
  const nfs4::Opened held = open(*dead);
  const nfs4::Opened wanted = open(*waiter);
  ASSERT_EQ(lock(*dead, held), nfs4::Status::kOk);
  ASSERT_EQ(lock(*waiter, wanted, nfs4::kWaitingWriteLock), nfs4::Status::kDenied);

  const Outcome released = run({"locks", "--release", "127.0.0.2"});
  ASSERT_EQ(released.status, 0) << released.errors;
  EXPECT_TRUE(has(released.output, "1 lock, 1 open  dead"));
  constexpr uint32_t kNotifyLock = 13;
  EXPECT_EQ(waiter->take_callback().operation, kNotifyLock);
  EXPECT_EQ(lock(*waiter, wanted), nfs4::Status::kOk);

  crash_and_restart();
  for (const auto& [name, expected] :
       {std::pair("dead", nfs4::Status::kNoGrace), std::pair("waiter", nfs4::Status::kOk)}) {
    nfs4::Client back(address_of("nfs"), name);
    back.connect();
    const auto reclaim = nfs4::open_op(nfs4::kForBoth, 0, nfs4::kNoCreate, nfs4::kReclaim);
    EXPECT_EQ(back.open(held.handle, reclaim).status, expected) << name;
  }
}

TEST_F(Locks, ReleasingTheLastAwaitedClientEndsTheGracePeriod) {
  const auto dead = client4("dead");
  ASSERT_EQ(open(*dead).status, nfs4::Status::kOk);
  crash_and_restart();
  ASSERT_EQ(stats()["locks"]["in_grace"], 1);
  const Json awaited = listed()["clients"].at(0);
  EXPECT_EQ(awaited["state"], "awaited");
  EXPECT_EQ(run({"locks", "--release", awaited["name"]}).status, 0);
  EXPECT_TRUE(eventually([&] { return stats()["locks"]["in_grace"] == 0; }));
}

TEST_F(Locks, AClientKeepsAllIfItsRecordCannotBeChanged) {
  const auto dead = client4("dead");
  ASSERT_EQ(lock(*dead, open(*dead)), nfs4::Status::kOk);
  const auto fail_to_release = [this](const std::string& name) {
    std::filesystem::remove(state_dir_ + "/v4-clients");
    scratch_.make_folder("state/v4-clients");
    const Outcome refused = run({"locks", "--release", name});
    EXPECT_EQ(refused.status, 1);
    EXPECT_TRUE(has(refused.errors, "make state_dir writable"));
    std::filesystem::remove(state_dir_ + "/v4-clients");
  };
  fail_to_release("dead");
  EXPECT_EQ(listed()["clients"].at(0)["locks"], 1);

  // It keeps its right to reclaim too, when another client has the record written again.
  const auto other = client4("other");
  ASSERT_EQ(open(*other).status, nfs4::Status::kOk);
  crash_and_restart();
  const Json awaited = listed()["clients"];
  EXPECT_EQ(awaited.size(), 2);
  fail_to_release(awaited.at(0)["name"]);
  EXPECT_EQ(listed()["clients"], awaited);
}

TEST_F(Locks, NamesStayTextAndReleaseOnlyWhoIsMeant) {
  const std::string odd = "a\nb\x1b[2J\xff\"";
  const std::string shown = R"(a\x0ab\x1b[2J\xff")";
  scratch_.put("data/" + odd, "");
  std::vector<std::unique_ptr<nfs4::Client>> clients;
  const std::string long_name(300, 'x');
  for (const std::string& name :
       {odd, std::string("127.0.0.1"), long_name + "1", long_name + "2"}) {
    clients.push_back(client4(name, fmt::format("127.0.0.{}", clients.size() + 2)));
    ASSERT_EQ(open(*clients.back(), odd).status, nfs4::Status::kOk);
  }
  const Json now = listed();
  EXPECT_EQ(now["clients"][0]["name"], shown);
  EXPECT_EQ(now["held"][0]["path"], data_ + "/" + shown);
  EXPECT_TRUE(has(run({"locks"}).output, "/" + shown + "\n"));

  const Outcome unknown = run({"locks", "--release", "127.0.0.1"});
  EXPECT_EQ(unknown.status, 1);
  EXPECT_TRUE(has(unknown.errors, "no client '127.0.0.1' holds anything; run `nfs-rdma-proxy"));
  EXPECT_TRUE(
      has(run({"locks", "--release", now["clients"][3]["name"]}).errors, "give the address"));
  EXPECT_EQ(run({"locks", "--release", "\n\n"}).status, 2);
  EXPECT_EQ(run({"locks", "--release", shown}).status, 0);
  EXPECT_EQ(listed()["clients"].size(), 3);
}

TEST_F(Locks, TheListIsBoundedAndLocksComeFirst) {
  const auto client = client4("many");
  const nfs4::Opened file = open(*client);
  for (uint64_t offset = 0; offset < 10; offset += 2) {
    client->on(file.handle, nfs4::lock_op(nfs4::kReadLock, offset, 1, file.stateid));
  }
  const std::string text = run({"locks", "--limit", "3"}).output;
  EXPECT_TRUE(has(text, "5 locks, 1 open"));
  EXPECT_TRUE(text.ends_with("\n3 more are left out; --client narrows the list.\n")) << text;
  EXPECT_EQ(listed({"--limit", "3"})["held"].at(2)["kind"], "lock");
  ASSERT_EQ(open(*client4("other", "127.0.0.2")).status, nfs4::Status::kOk);
  EXPECT_EQ(listed({"--limit", "1"})["clients_left_out"], 1);
  EXPECT_EQ(run({"locks", "--limit", "10001"}).status, 2);
}

TEST_F(Locks, AShareGoesWithItsClient) {
  ASSERT_EQ(share("127.0.0.2"), 0U);
  EXPECT_EQ(run({"locks", "--release", "127.0.0.2"}).status, 0);
  EXPECT_EQ(stats()["locks"]["shares"], 0);
}

TEST_F(Locks, AShareGoesWithItsExport) {
  ASSERT_EQ(share(), 0U);
  reload();
  ASSERT_EQ(stats()["locks"]["shares"], 1);
  scratch_.put("conf", fmt::format("{}[export /other]\npath = {}\n", server_section(),
                                   scratch_.make_folder("other")));
  reload();
  EXPECT_EQ(stats()["locks"]["shares"], 0);
}

TEST_F(Locks, AProxySaysWhereToAsk) {
  put_proxy_in_front("");
  EXPECT_TRUE(has(run({"locks"}).errors, "ask the upstream server"));
}

}  // namespace
}  // namespace testing_server
