// An exports file and host names, in a server whose /etc/hosts and /etc/netgroup are the test's.
#include "tests/nfs/v3/client.h"
#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

using testing_nfs::Status;

class WithExportsFile : public Program {
 protected:
  void SetUp() override {
    Program::SetUp();
    scratch_.make_folder("etc");
    scratch_.put("etc/nsswitch.conf", "hosts: files\nnetgroup: files\n");
    scratch_.put("etc/hosts", "127.0.0.2 node2.example.net\n127.0.0.3 three.example.org three\n");
    scratch_.put("etc/netgroup", "lab (three,,)\n");
    scratch_.put("conf", server_section() + "exports_file = exports\n");
    ASSERT_EQ(chmod(data_.c_str(), 0777), 0);
    if (outcome_of(with_own_etc({"true"})).status != 0) GTEST_SKIP() << "no mount namespace here";
  }

  Words with_own_etc(const Words& words = {}) const {
    Words all{"unshare",
              geteuid() == 0 ? "-m" : "-rm",
              "sh",
              "-c",
              R"(mount --bind "$0" /etc && exec "$@")",
              scratch_.path("etc")};
    all.insert(all.end(), words.begin(), words.end());
    return all;
  }

  void export_to(const std::string& clients) {
    scratch_.put("exports", fmt::format("{} -insecure {}\n", data_, clients));
  }

  // On a new connection. The data is more than a stranger may send.
  Status write_from(std::string_view source) {
    testing_nfs::Client client(listener_in(stats(), "nfs"), source);
    testing_nfs::Reply mounted = client.call(nfs::v3::mount::Procedure::kMount, data_);
    if (const Status status = mounted.status(); status != Status::kOk) return status;
    const testing_nfs::Handle root = mounted.handle();
    const Status made = client.status_of(testing_nfs::Procedure::kCreate, root, "file",
                                         testing_nfs::kUnchecked, testing_nfs::set_mode(0666));
    if (made != Status::kOk) return made;
    return client.status_of(testing_nfs::Procedure::kWrite, client.look_up(root, "file"),
                            uint64_t{0}, 8192U, testing_nfs::kUnstable, std::string(8192, 'x'));
  }
};

TEST_F(WithExportsFile, PatternsAndNetgroupsApplyFromTheFirstCallAndAReloadReadsItAgain) {
  export_to("*.example.net(rw) @lab");
  start(with_own_etc());
  EXPECT_EQ(write_from("127.0.0.2"), Status::kOk);
  EXPECT_EQ(write_from("127.0.0.3"), Status::kRoFs);
  EXPECT_EQ(write_from("127.0.0.4"), Status::kAcces);

  export_to("*.example.net(rw,xprtsec=tls) @lab(rw) *");
  const Outcome reloaded = run({"reload"});
  EXPECT_EQ(reloaded.status, 0);
  EXPECT_TRUE(has(reloaded.errors, "is refused to *.example.net"));
  EXPECT_EQ(write_from("127.0.0.2"), Status::kAcces);
  EXPECT_EQ(write_from("127.0.0.3"), Status::kOk);
  EXPECT_EQ(write_from("127.0.0.4"), Status::kRoFs);

  export_to("@lab(ro, sync)");
  EXPECT_EQ(run({"reload"}).status, 2);
  EXPECT_EQ(write_from("127.0.0.3"), Status::kOk);
}

TEST_F(WithExportsFile, ARetiredHostStopsNobodyAndIsLetInWhenItsNameIsBack) {
  export_to("retired.example(rw) 127.0.0.2(rw)");
  start(with_own_etc());
  EXPECT_TRUE(has(server_->errors(), "cannot resolve 'retired.example'"));
  EXPECT_EQ(run({"reload"}).status, 0);
  EXPECT_EQ(write_from("127.0.0.2"), Status::kOk);
  EXPECT_EQ(write_from("127.0.0.5"), Status::kAcces);
  export_to("half(edited");
  scratch_.put("etc/hosts", "127.0.0.5 retired.example\n");
  ASSERT_TRUE(server_->logs("the client retired.example can now be resolved"));
  EXPECT_EQ(write_from("127.0.0.5"), Status::kOk);
}

TEST_F(WithExportsFile, CheckExplainsAClient) {
  export_to("@lab(rw) *");
  const Outcome named =
      outcome_of(command({"check", "--client", "127.0.0.3", "--json"}, with_own_etc()));
  const Json json = Json::parse(named.output);
  EXPECT_EQ(json["names"], Json({"three.example.org", "three"}));
  EXPECT_EQ(json["exports"][0]["access"], "read-write");
  EXPECT_EQ(json["exports"][0]["rule"]["squash"], "root");
  const Outcome bad = run({"check", "--client", "127.0.0"});
  EXPECT_EQ(bad.status, 2);
  EXPECT_TRUE(has(bad.errors, "is not an address"));
}

}  // namespace
}  // namespace testing_server
