// Several rules for one export, clients that are known by name, and sync = no.
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "nfs/access/admission.h"
#include "nfs/access/client_names.h"
#include "nfs/access/rule_set.h"
#include "tests/nfs/local/fake_names.h"
#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {
namespace {

using namespace std::chrono_literals;
using testing_names::FakeNames;
using Texts = std::vector<std::string>;

io::Address address_of(const std::string& text) { return *io::Address::parse(text); }

TEST(LookingUpAClient, CountsOnlyNamesThatLeadBackToIt) {
  FakeNames service;
  service.add("192.0.2.1", "Node1.example.net");
  service.forward["Node1"] = "192.0.2.1";
  service.reverse["192.0.2.2"] = {"Node1.example.net"};
  service.add("192.0.2.3", "Node1.elsewhere.example");
  service.reverse["192.0.2.4"] = {"192.0.2.4"};
  service.netgroups = {{"lab", "Node1"}};
  const auto groups_of = [&](const char* client) {
    return look_up_client(service, address_of(client), {"node?.example.net", "@lab", "1*"}).groups;
  };
  EXPECT_EQ(groups_of("192.0.2.1"), (Texts{"@lab", "node?.example.net"}));
  for (const char* other : {"192.0.2.2", "192.0.2.3", "192.0.2.4", "192.0.2.5"}) {
    EXPECT_EQ(groups_of(other), Texts()) << other;
  }
}

TEST(LookingUpAClient, FindsANamelessOneInANetgroupThatListsItsAddress) {
  FakeNames service;
  service.netgroups = {{"lab", "192.0.2.1"}, {"users", ""}};
  const auto groups_of = [&](const char* client) {
    return look_up_client(service, address_of(client), {"@lab", "@users"}).groups;
  };
  EXPECT_EQ(groups_of("192.0.2.1"), Texts{"@lab"});
  EXPECT_EQ(groups_of("192.0.2.2"), Texts());
}

TEST(CachedNames, OutlastANameServerThatIsDownButNotOneThatSaysNo) {
  const auto service = std::make_shared<FakeNames>();
  service->add("192.0.2.1", "node1");
  service->netgroups = {{"lab", "node1"}};
  const io::Address peer = address_of("192.0.2.1");
  const auto names = std::make_shared<ClientNames>(HostGroups{"@lab", "node*"}, service,
                                                   NameTimes{0s, 0s, 1h, 1h});
  ASSERT_TRUE(eventually([&] { return names->find(peer) != nullptr; }));
  service->is_down = true;
  ASSERT_TRUE(eventually([&] { return !names->find(peer)->is_certain; }));
  EXPECT_EQ(names->find(peer)->groups, (Texts{"@lab", "node*"}));
  service->has_forgotten = true;
  service->is_down = false;
  EXPECT_TRUE(eventually([&] { return names->find(peer)->groups.empty(); }));
}

TEST(CachedNames, AreBoundedInThreadsQueueAndNumber) {
  const auto service = std::make_shared<FakeNames>();
  service->add("192.0.2.1", "node1");
  const auto names = std::make_shared<ClientNames>(HostGroups{"node*"}, service, NameTimes{1h});
  const auto stranger = [](size_t number) {
    return address_of(fmt::format("2001:db8::{:x}", number));
  };
  const io::Address client = address_of("192.0.2.1");
  service->hangs = true;
  for (size_t number = 0; number < 2000; ++number) names->last_known(stranger(number));
  names->find(client);
  EXPECT_TRUE(eventually([&] { return service->look_ups == ClientNames::kMaxThreads; }));
  service->hangs = false;
  ASSERT_TRUE(eventually([&] { return names->last_known(client) != nullptr; }));
  EXPECT_LE(service->look_ups, ClientNames::kMaxThreads + ClientNames::kMaxQueuedInPassing + 1);

  constexpr size_t kBatch = ClientNames::kMaxQueued / 2;
  for (size_t start = 0; start <= ClientNames::kMaxClients; start += kBatch) {
    for (size_t number = start; number < start + kBatch; ++number) names->find(stranger(number));
    ASSERT_TRUE(eventually([&] { return names->find(stranger(start + kBatch - 1)) != nullptr; }));
  }
  EXPECT_NE(names->find(client), nullptr);
  EXPECT_EQ(names->find(stranger(0)), nullptr);
}

class SeveralRules : public WatchedStoreTest {
 protected:
  void TearDown() override {
    service->hangs = false;
    WatchedStoreTest::TearDown();
  }

  // `client` is an address, a pattern or *.
  Export& add_rule(const std::string& client) {
    Export rule{.name = "/data", .path = top, .clients = {.this_machine = false}};
    if (const auto host = io::Address::parse(client)) {
      rule.clients.networks.push_back({.base = host->host(), .kind = ClientKind::kHost});
    } else if (client == "*") {
      rule.clients.networks.push_back({.prefix_bits = 0, .kind = ClientKind::kEverybody});
    } else {
      rule.clients.groups.insert(client);
    }
    return settings.exports.emplace_back(std::move(rule));
  }

  void restart_with_patience(io::Duration patience) {
    service->add("192.0.2.7", "node7.example.net");
    settings.names =
        std::make_shared<ClientNames>(HostGroups(), service, NameTimes{.patience = patience});
    restart();
  }

  std::optional<Failure> create_from(const std::string& client) {
    caller.peer = address_of(client);
    return failure(create(root, std::to_string(++made)));
  }

  const std::shared_ptr<FakeNames> service = std::make_shared<FakeNames>();
  int made = 0;
};
IN_MODES(SeveralRules, kSearchedOnDisk);

TEST_P(SeveralRules, ApplyEachToItsOwnClients) {
  add_rule("*").read_only = true;
  add_rule("192.0.2.1").identities = {Squash::kAll, 1234, 1234};
  add_rule("192.0.2.2").refuse = true;
  add_rule("192.0.2.3").secure = true;
  reload();
  EXPECT_EQ(store->stats().served, 1U);
  EXPECT_EQ(create_from("192.0.2.1"), std::nullopt);
  EXPECT_EQ(stat_local(path("1")).st_uid, geteuid() == 0 ? 1234 : geteuid());
  EXPECT_EQ(create_from("192.0.2.9"), Failure::kReadOnly);
  EXPECT_EQ(must(mount("/data")), root);
  EXPECT_EQ(create_from("192.0.2.2"), Failure::kAccessDenied);
  EXPECT_EQ(failure(mount("/data")), Failure::kAccessDenied);
  caller.privileged_port = false;
  EXPECT_EQ(create_from("192.0.2.3"), Failure::kAccessDenied);
  EXPECT_EQ(failure(attributes(root)), Failure::kAccessDenied);
}

TEST_P(SeveralRules, AMountPassesOverAnExportWithNoRuleForTheClient) {
  const Handle inner = make_directory(root, "inner");
  add_rule("*");
  for (const char* client : {"192.0.2.1", "192.0.2.2"}) {
    Export& rule = add_rule(client);
    rule.name = "/data/inner";
    rule.path = path("inner");
  }
  settings.exports.back().refuse = true;
  reload();
  caller.peer = address_of("192.0.2.1");
  EXPECT_NE(must(mount("/data/inner")), inner);
  caller.peer = address_of("192.0.2.2");
  EXPECT_EQ(failure(mount("/data/inner")), Failure::kAccessDenied);
  caller.peer = address_of("192.0.2.3");
  EXPECT_EQ(must(mount("/data/inner")), inner);
}

TEST_P(SeveralRules, ACallWaitsForTheNameWhichIsAskedForOnceUntilAReload) {
  add_rule("*.example.net");
  restart_with_patience(1min);
  const size_t before = service->look_ups;
  EXPECT_EQ(create_from("192.0.2.7"), std::nullopt);
  EXPECT_EQ(create_from("192.0.2.7"), std::nullopt);
  EXPECT_EQ(create_from("192.0.2.8"), Failure::kAccessDenied);
  EXPECT_EQ(service->look_ups - before, 2U);

  service->hangs = service->has_forgotten = true;
  reload();
  EXPECT_TRUE(store->admits(address_of("192.0.2.7"), caller.local));  // It stays connected.
  service->hangs = false;
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kAccessDenied);
}

TEST_P(SeveralRules, ANameServerThatHangsDelaysOnlyThoseWhoNeedItAndLoosensNothing) {
  add_rule("*.example.net").read_only = true;
  add_rule("*");
  add_rule("192.0.2.1");
  service->hangs = true;
  restart_with_patience(10ms);
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kTryLater);
  EXPECT_EQ(create_from("192.0.2.1"), std::nullopt);
  service->hangs = false;
  EXPECT_TRUE(eventually([&] { return create_from("192.0.2.7") != Failure::kTryLater; }));
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kReadOnly);
}

TEST_P(SeveralRules, AClientWaitsWhileNoNameServerCanSayWhetherAPatternHasIt) {
  add_rule("*.example.net");
  service->is_down = true;
  restart_with_patience(1min);
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kTryLater);
  EXPECT_EQ(failure(mount("/data")), Failure::kAccessDenied);
  service->is_down = false;
  reload();
  EXPECT_EQ(create_from("192.0.2.7"), std::nullopt);
  EXPECT_EQ(create_from("192.0.2.8"), Failure::kAccessDenied);
}

TEST_P(SeveralRules, AClientWaitsForAHostNameOnlyIfThatMayExist) {
  add_rule("192.0.2.1").clients.unresolved.push_back({"node7", true});
  reload();
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kTryLater);
  settings.exports.back().clients.unresolved.back().may_exist = false;
  reload();
  EXPECT_EQ(create_from("192.0.2.7"), Failure::kAccessDenied);
}

TEST_P(SeveralRules, OnlyThoseWithSyncWaitForTheDisk) {
  add_rule("192.0.2.1").sync = false;
  add_rule("192.0.2.2");
  watch([&] {
    const auto syncs_for = [&](const char* client) {
      size_t syncs = 0;
      const auto judge = [&](const SystemCalls::Call& call) {
        syncs +=
            call.number == SYS_fsync || call.number == SYS_fdatasync || call.number == SYS_syncfs;
        return 0;
      };
      caller.peer = address_of(client);
      judged_by(judge, [&] {
        const Handle file = make_file(client);
        EXPECT_EQ(must(write(file, "data", 0, Stability::kFileSync)).stability,
                  Stability::kFileSync);
        must(write(file, "more", 4));
        must(commit(file));
        must(set(file, {.mode = 0600}));
        must(rename(root, client, root, "moved"));
      });
      return syncs;
    };
    EXPECT_EQ(syncs_for("192.0.2.1"), 0U);
    EXPECT_EQ(read_local(path("moved")), "datamore");
    struct statfs disk{};
    ASSERT_EQ(statfs(top.c_str(), &disk), 0);
    EXPECT_GE(syncs_for("192.0.2.2"), disk.f_type == TMPFS_MAGIC ? 0U : 5U);
  });
}

}  // namespace
}  // namespace testing_local
