// Whose rules a nested file system has, where several exports hold it.
#include "tests/nfs/nested/fixture.h"

namespace testing_local {
namespace {

// /data has crossmnt, and is for this machine.
class OuterRules : public MountingTest {
 protected:
  void SetUp() override {
    MountingTest::SetUp();
    policy().crossmnt = true;
    policy().is_from_exports_file = true;
  }

  // A line of an exports file, for this machine.
  Export& add_line(const std::string& below) {
    return settings.exports.emplace_back(
        Export{.name = "/data/" + below, .path = path(below), .is_from_exports_file = true});
  }
  Export& add_line_for_another_host(const std::string& below) {
    Export& rule = add_line(below);
    rule.clients.this_machine = false;
    rule.clients.networks.push_back({another_host.host()});
    rule.read_only = true;
    return rule;
  }
  bool is_shown_empty(const Handle& directory) {
    return failure(look_up(directory, "file")) == Failure::kNotFound;
  }

  const io::Address another_host = *io::Address::parse("192.0.2.7");
};
INSTANTIATE_TEST_SUITE_P(, OuterRules, testing::Values(kModes[0], kModes[1]),
                         testing::PrintToStringParamName());

TEST_P(OuterRules, ApplyWhereTheNearerExportHasNoRuleForTheClient) {
  attach(make_disk("disk"), path("a/inner"));
  add_line_for_another_host("a").crossmnt = true;
  reload();
  const Handle inner = must(look_up(find("a"), "inner")).handle;
  must(create(inner, "new"));
  EXPECT_EQ(must(mount("/data/a/inner")), inner);
  EXPECT_EQ(must(look_up(inner, "..")).handle, find("a"));
  EXPECT_TRUE(store->serves(inner, caller.peer, caller.local));
  caller.peer = another_host;
  EXPECT_EQ(failure(create(inner, "other")), Failure::kReadOnly);
}

TEST_P(OuterRules, DecideTheFlavorsThatAreTakenAndAdvertised) {
  attach(make_disk("disk"), path("inner"));
  policy().sec = {{rpc::Security::kKrb5p}};
  add_line_for_another_host("inner");
  reload();
  const Handle inner = must(mount("/data/inner"));
  EXPECT_EQ(failure(attributes(inner)), Failure::kWrongSecurity);
  EXPECT_EQ(files->securities(caller, inner), nfs::access::Securities{rpc::Security::kKrb5p});
  caller.security = rpc::Security::kKrb5p;
  EXPECT_EQ(text_in(inner), "disk");
}

TEST_P(OuterRules, ApplyToALineForOtherClientsAndToWhatIsMountedInIt) {
  attach(make_disk("one"), path("inner"));
  attach(make_disk("two"), path("inner/deeper"));
  add_line_for_another_host("inner");
  reload();
  const Handle inner = find("inner");
  must(create(inner, "new"));
  EXPECT_EQ(must(mount("/data/inner")), inner);
  EXPECT_EQ(text_in(must(look_up(inner, "deeper")).handle), "two");
  refresh();
  EXPECT_EQ(text_in(inner), "one");

  policy().crossmnt = false;
  reload();
  EXPECT_EQ(failure(attributes(inner)), Failure::kAccessDenied);
}

TEST_P(OuterRules, DoNotApplyToAClientThatANearerRuleRefuses) {
  attach(make_disk("one"), path("a/inner"));
  attach(make_disk("two"), path("own"));
  add_line("own").refuse = true;
  add_line_for_another_host("a");
  Export& rule = add_line("a");
  rule.refuse = rule.crossmnt = true;
  reload();
  EXPECT_TRUE(is_shown_empty(must(look_up(find("a"), "inner")).handle));
  EXPECT_TRUE(is_shown_empty(find("own")));
  EXPECT_EQ(failure(mount("/data/a/inner")), Failure::kAccessDenied);
}

TEST_P(OuterRules, DoNotApplyToWhatALineExportsThroughASymlink) {
  attach(make_disk("disk"), path("inner"));
  std::filesystem::create_symlink(path("inner"), scratch + "/link");
  settings.exports.push_back({.name = "/link",
                              .path = scratch + "/link",
                              .read_only = true,
                              .is_from_exports_file = true});
  reload();
  EXPECT_EQ(failure(create(find("inner"), "new")), Failure::kAccessDenied);
  EXPECT_TRUE(has_notice("has rules of its own as /link"));
}

TEST_P(OuterRules, ASectionForAnUnresolvedHostHoldsUpNoListingAroundIt) {
  attach(make_disk("disk"), path("inner"));
  Export& section = add_line_for_another_host("inner");
  section.is_from_exports_file = false;
  section.clients.unresolved.push_back({"node7", true});
  reload();
  EXPECT_TRUE(is_shown_empty(find("inner")));
}

TEST_P(OuterRules, StopServingAClientWhoseRuleLosesCrossmnt) {
  attach(make_disk("disk"), path("inner"));
  Export& other = add_line_for_another_host("");
  other.name = "/data";
  other.path = top;
  other.crossmnt = true;
  reload();
  const Handle inner = find("inner");
  policy().crossmnt = false;
  reload();
  EXPECT_FALSE(store->serves(inner, caller.peer, caller.local));
  EXPECT_TRUE(store->serves(inner, another_host, caller.local));
}

}  // namespace
}  // namespace testing_local
