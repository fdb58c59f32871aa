#include "io/socket.h"
#include "tests/nfs/proxy/messages.h"
#include "tests/rpc/test_server.h"
#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

// A server with /data, whose address 127.0.2.1 leads to a second server with /far.
class BesideAnExport : public Program {
 protected:
  static constexpr const char* kFront = "127.0.2.1";

  void start_origin(const std::string& more = "") {
    state_dir_ = scratch_.path("origin-state");
    scratch_.put("conf", fmt::format("{}[export /far]\npath = {}\n{}", server_section(),
                                     scratch_.make_folder("far"), more));
    start();
    origin_stats_ = stats();
    origin_ = std::move(server_);
    state_dir_ = scratch_.path("state");
  }

  // `more` continues the upstream's section.
  std::string upstream(const std::string& more = "") const {
    return fmt::format(
        "[upstream far]\nlisten = {}\naddress = {}\nmount_port = {}\nreserved_port = no\n{}",
        kFront, listener_in(origin_stats_, "nfs").text(),
        listener_in(origin_stats_, "mount").port(), more);
  }

  void configure_with(const std::string& sections) {
    configure("[server]\nlisten = 127.0.0.1, 127.0.2.1\n" + sections);
  }

  std::unique_ptr<rpc::Client> connect_to_front(const char* source = "127.0.0.1",
                                                bool datagram = false) const {
    uint16_t port = 0;
    const Json now = stats();
    for (const Json& listener : now.at("listeners")) {
      if (listener.at("service") == "mount" && (listener.at("transport") == "udp") == datagram) {
        port = listener.at("port");
      }
    }
    return std::make_unique<rpc::Client>(*io::Address::parse(kFront, port),
                                         rpc::ClientOptions{.timeout = std::chrono::minutes(1),
                                                            .source = io::Address::parse(source),
                                                            .datagram = datagram});
  }

  Json origin_stats_;
  std::unique_ptr<Child> origin_;
};

TEST_F(BesideAnExport, AReloadAddsAndRemovesAnUpstream) {
  start_origin();
  configure_with("");
  start();
  const auto stays = connect(stats());
  ASSERT_TRUE(mounts(*stays, "/data"));
  ASSERT_TRUE(mounts(*connect_to_front(), "/data"));

  configure_with(upstream());
  reload();
  const auto goes = connect_to_front();
  EXPECT_TRUE(mounts(*goes, "/far"));
  EXPECT_FALSE(mounts(*goes, "/data"));
  EXPECT_EQ(stats()["upstreams"][0]["forwarded_calls"], 2);
  EXPECT_TRUE(has(run({"stats"}).output, "\nfar "));

  configure_with("");
  reload();
  EXPECT_TRUE(eventually([&] { return stats()["tcp"]["connections"] == 1; }));
  EXPECT_TRUE(mounts(*stays, "/data"));
  EXPECT_FALSE(mounts(*connect_to_front(), "/far"));
  EXPECT_TRUE(stats()["upstreams"].empty());
  EXPECT_EQ(stats()["upstream"]["forwarded_calls"], 2);
}

TEST_F(BesideAnExport, AnUpstreamThatNeverAnswersCanBeRemoved) {
  const auto silent = io::listen_tcp(*io::Address::parse("127.0.0.1"));
  configure_with(
      fmt::format("[upstream a]\nlisten = {}\naddress = 127.0.0.1:{port}\nmount_port = {port}\n"
                  "reserved_port = no\n",
                  kFront, fmt::arg("port", io::local_address(silent->get()).port())));
  start();
  const auto waiting = connect_to_front();
  ASSERT_TRUE(loop_->block_on(waiting->send({100005, 3, 5}, {})));
  ASSERT_TRUE(eventually([&] { return stats()["upstream"]["calls_in_flight"] == 1; }));
  configure_with("");
  reload();
  EXPECT_TRUE(eventually([&] { return stats()["tcp"]["connections"] == 0; }));
}

TEST_F(BesideAnExport, EachClientGetsItsOwnRule) {
  start_origin();
  configure_with(
      upstream("clients = 127.0.0.0/24\n[upstream far]\nclients = 127.0.0.9\nrefuse = yes\n"));
  start();
  EXPECT_TRUE(mounts(*connect_to_front("127.0.0.8"), "/far"));
  EXPECT_FALSE(mounts(*connect_to_front("127.0.0.9"), "/far"));
}

// Only a server that checks Kerberos itself can say that it does not know a context.
TEST_F(BesideAnExport, KerberosIsCheckedForTheExportAndPassedOnToTheUpstream) {
  start_origin("sec = krb5p\n");
  const auto ask = [this](const char* host) {
    testing_rpc::TestClient client(*io::Address::parse(host, listener_in(stats(), "nfs").port()));
    const auto call = testing_upstream::Builder::gss_call(1, testing_upstream::kGetattr, 3).wire();
    EXPECT_TRUE(client.send({call}));
    const auto reply = client.receive().value_or(testing_upstream::Wire());
    rpc::XdrReader in(reply);
    return rpc::decode_reply(in);
  };
  configure_with(upstream("squash = none\n"));
  start();
  EXPECT_EQ(ask("127.0.0.1"), rpc::Status::kAuthTooWeak);
  EXPECT_EQ(ask(kFront), rpc::Status::kGssCredentialProblem);

  configure_with("[export /data]\npath = " + data_ + "\nclients = 192.0.2.7\nsec = krb5\n" +
                 upstream("squash = none\n"));
  reload();
  EXPECT_EQ(ask("127.0.0.1"), rpc::Status::kGssCredentialProblem);
  EXPECT_EQ(ask(kFront), rpc::Status::kGssCredentialProblem);
  EXPECT_EQ(stats()["kerberos"]["stale_calls"], 1);
  EXPECT_EQ(stats()["upstream"]["forwarded_calls"], 2);
}

TEST_F(BesideAnExport, APatternAdmitsToAnUpstream) {
  start_origin();
  configure_with(upstream("clients = localh*\n"));
  start();
  EXPECT_TRUE(mounts(*connect_to_front(), "/far"));
  configure_with(upstream("clients = other*\n"));
  reload();
  EXPECT_FALSE(mounts(*connect_to_front(), "/far"));
}

TEST_F(BesideAnExport, ALongListOfExportsComesWholeOverUdp) {
  const std::string name(200, 'n');
  std::string more;
  for (int i = 0; i < 12; ++i) {
    more += fmt::format("[export /{}{}]\npath = {}\n", name, i,
                        scratch_.make_folder(std::to_string(i)));
  }
  start_origin(more);
  configure_with(upstream());
  start();
  const auto over_tcp = loop_->block_on(connect_to_front()->call({100005, 3, 5}, {}));
  const auto over_udp =
      loop_->block_on(connect_to_front("127.0.0.1", true)->call({100005, 3, 5}, {}));
  ASSERT_TRUE(over_tcp && over_udp);
  EXPECT_GT(over_tcp->size(), 2400U);
  EXPECT_TRUE(*over_udp == *over_tcp);
}

TEST_F(BesideAnExport, DoctorFailsAnUpstreamThatExportsNothingToIt) {
  start_origin("clients = 127.0.0.1\n");
  for (const std::string port : {"", "--set=upstream.mount_port=1"}) {
    const Words doctor = port.empty() ? Words{"doctor"} : Words{"doctor", port};
    configure_with(upstream());
    EXPECT_FALSE(has(run(doctor).output, "FAILED   upstream"));
    configure_with(upstream("source_address = 127.0.0.7\n"));
    EXPECT_TRUE(has(run(doctor).output, "exports nothing to 127.0.0.7"));
  }
}

}  // namespace
}  // namespace testing_server
