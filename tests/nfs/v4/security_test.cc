// What an export's flavors and a call's principal allow, in versions 3 and 4. The fixture gives
// each call its flavor, and tests/rpc/gss has the cryptography.
#include "nfs/access/id_mapping.h"
#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

using nfs::access::Flavor;
using nfs::access::OwnerKind;
using rpc::Security;
using testing_nfs::Procedure;
using testing_nfs::Protection;

constexpr auto kSecInfo = static_cast<Op>(33);
constexpr auto kSecInfoNoName = static_cast<Op>(52);
constexpr uint32_t kOwnerAttribute = 36;
constexpr uint32_t kGroupAttribute = 37;

Words kerberos_entry(uint32_t service) {
  return words_of(6U, "\x2a\x86\x48\x86\xf7\x12\x01\x02\x02", 0U, service);
}

class Flavors : public Served4 {
 protected:
  Flavors() {
    settings.owners.name_of = [this](OwnerKind kind, uint32_t) -> io::SysResult<std::string> {
      ++look_ups;
      if (kind == OwnerKind::kGroup) return io::Errno{ENOENT};
      return std::string("me@test");
    };
    settings.owners.id_of = [](OwnerKind, const std::string& name) -> io::SysResult<uint32_t> {
      if (name == "me@test") return geteuid();
      return io::Errno{name == "down@test" ? EIO : ENOENT};
    };
  }
  void TearDown() override {
    Protection::current = {};
    Served4::TearDown();
  }

  static void use(Security security, uint64_t principal = 1) {
    Protection::current = {security, {0, security == Security::kSys ? 0 : principal}};
  }
  nfs::access::Export taking(std::vector<Flavor> flavors, const std::string& name = "data") {
    nfs::access::Export rule = export_of("/" + name, scratch.path(name));
    rule.sec = std::move(flavors);
    return rule;
  }

  std::atomic<int> look_ups = 0;
  const Handle file = make_file("file", "text");
};

TEST_F(Flavors, Version3RefusesAnotherFlavorExceptToMount) {
  reload({taking({{Security::kKrb5p}, {Security::kKrb5i}})});
  testing_nfs::Reply mounted = client.call(nfs::v3::mount::Procedure::kMount, "/data");
  mounted.status();
  mounted.handle();
  for (const uint32_t word : {2, 390005, 390004}) EXPECT_EQ(mounted.in.u32(), word);

  for (const Security weak : {Security::kSys, Security::kKrb5}) {
    use(weak);
    for (const Procedure procedure : {Procedure::kGetattr, Procedure::kFsinfo}) {
      EXPECT_EQ(client.status_of(procedure, root), nfs::v3::Status::kOk);
      EXPECT_EQ(client.call(procedure, file).rpc_status, rpc::Status::kAuthTooWeak);
    }
    EXPECT_EQ(client.call(Procedure::kLookup, root, "file").rpc_status, rpc::Status::kAuthTooWeak);
    EXPECT_EQ(client.call(Procedure::kRemove, root, "file").rpc_status, rpc::Status::kAuthTooWeak);
    EXPECT_EQ(client.call(rpc::Procedure{100227, 3, 1}, root, 15U).rpc_status,
              rpc::Status::kAuthTooWeak);
  }
  use(Security::kKrb5i);
  EXPECT_EQ(client.look_up(root, "file"), file);
}

TEST_F(Flavors, EachHasItsOwnTerms) {
  reload({taking({{Security::kKrb5p}, {Security::kSys, true}})});
  EXPECT_EQ(first.write(file, kAnonymous, "sys"), Status::kReadOnly);
  use(Security::kKrb5p);
  EXPECT_EQ(first.write(file, kAnonymous, "krb5p"), Status::kOk);
}

TEST_F(Flavors, Version4SaysWrongSecurityWhereAClientCanRecover) {
  reload({taking({{Security::kKrb5p}, {Security::kKrb5}})});
  const Words expected = words_of(2U, kerberos_entry(3), kerberos_entry(1));
  const auto failing_operation = [&](std::vector<Words> operations) {
    const Reply reply = first.call(std::move(operations));
    EXPECT_EQ(reply.status, Status::kWrongSecurity);
    return reply.count - 1;
  };
  EXPECT_EQ(failing_operation({op(kPutRootFh), op(kLookup, "data")}), 2U);
  EXPECT_EQ(failing_operation({op(kPutFh, file), op(kGetFh)}), 1U);
  EXPECT_EQ(failing_operation({op(kPutFh, root), op(kSaveFh), op(kRemove, "file")}), 1U);
  EXPECT_EQ(failing_operation({op(kPutFh, root), op(kLookup, "absent")}), 2U);
  EXPECT_EQ(failing_operation({op(kPutFh, file), open_op(kForBoth, 0, kNoCreate, kByHandle)}), 1U);
  EXPECT_EQ(failing_operation({op(kPutFh, file), open_op(kForBoth, 0, kNoCreate, kReclaim)}), 1U);
  EXPECT_EQ(
      failing_operation({op(kPutFh, root), open_op(kForBoth, 0, kNoCreate, words_of(0U, "file"))}),
      2U);
  EXPECT_EQ(first.status_of({op(kPutFh, root), op(kLookupP), op(kGetFh)}), Status::kOk);

  const Handle top = first.look_up({});
  EXPECT_EQ(first.on(top, op(kSecInfo, "data")).at(kSecInfo).words(expected.size()), expected);
  EXPECT_EQ(first.on(root, op(kSecInfo, "absent")).at(kSecInfo).words(expected.size()), expected);
  for (const Handle& place : {top, file}) {
    EXPECT_EQ(first.on(place, op(kSecInfoNoName, 0U)).at(kSecInfoNoName).words(expected.size()),
              expected);
  }
  use(Security::kKrb5);
  EXPECT_EQ(first.read(first.look_up({"data", "file"}), kAnonymous), "text");
}

TEST_F(Flavors, ASavedHandleIsJudgedWhereItIsUsed) {
  scratch.make_folder("open");
  reload({taking({{Security::kKrb5p}}), taking({{Security::kSys}}, "open")});
  const Handle open = first.look_up({"open"});
  const auto after_saving = [&](const Handle& barred, std::vector<Words> operations) {
    operations.insert(operations.begin(), {op(kPutFh, barred), op(kSaveFh)});
    const Reply reply = first.call(std::move(operations));
    return std::pair(reply.status, reply.count - 1);
  };
  EXPECT_EQ(after_saving(root, {}), std::pair(Status::kOk, 2U));
  EXPECT_EQ(after_saving(root, {op(kLookup, "file")}), std::pair(Status::kWrongSecurity, 3U));
  EXPECT_EQ(after_saving(root, {op(kPutFh, open), op(kRestoreFh), op(kSecInfoNoName, 0U)}),
            std::pair(Status::kOk, 5U));
  EXPECT_EQ(after_saving(root, {op(kPutFh, open), op(kRestoreFh), op(kRemove, "file")}),
            std::pair(Status::kWrongSecurity, 4U));
  EXPECT_EQ(after_saving(root, {op(kPutFh, open), op(kRename, "file", "taken")}),
            std::pair(Status::kCrossDevice, 4U));
  EXPECT_EQ(after_saving(file, {op(kPutFh, open), op(kLink, "taken")}),
            std::pair(Status::kCrossDevice, 4U));
}

TEST_F(Flavors, AnExportInsideAnotherIsReachedWithItsOwn) {
  scratch.make_folder("data/open");
  reload({taking({{Security::kKrb5p}}), taking({{Security::kSys}}, "data/open")});
  EXPECT_EQ(first.status_of({op(kPutFh, root), op(kLookup, "open"), op(kGetFh)}), Status::kOk);
}

TEST_F(Flavors, AClientAndItsSessionsBelongToItsPrincipal) {
  use(Security::kKrb5i, 1);
  const auto owner = another();
  for (const Security security : {Security::kSys, Security::kKrb5i}) {
    use(security, 2);
    EXPECT_EQ(owner->exchange_id(), Status::kClientIdInUse);
    EXPECT_EQ(owner->create_session(), Status::kClientIdInUse);
    for (const Words& operation :
         {op(kDestroySession, owner->session), op(kDestroyClientId, owner->id),
          op(kBindConn, owner->session, 3U, 0U)}) {
      EXPECT_EQ(owner->bare({operation}).status, Status::kWrongCredentials);
    }
  }
  use(Security::kKrb5i, 1);
  EXPECT_EQ(owner->bare({op(kDestroySession, owner->session)}).status, Status::kOk);
}

TEST_F(Flavors, MachineCredentialsNeedIntegrity) {
  const Words exchange = op(kExchangeId, uint64_t{1}, "machine", 0U, 1U, 0U, 0U, 0U);
  use(Security::kKrb5);
  EXPECT_EQ(first.bare({exchange}).status, Status::kInvalid);
  use(Security::kKrb5i);
  Reply reply = first.bare({exchange});
  reply.at(kExchangeId).words(4);
  EXPECT_EQ(reply.words(5), (Words{1, 2, 0, 0x02001e00, 0}));
}

// It has asked for SP4_MACH_CRED, as Linux does.
class ProtectedClient : public Flavors {
 protected:
  void SetUp() override {
    Flavors::SetUp();
    use(Security::kKrb5i);
    Reply reply = owner.bare({op(kExchangeId, owner.verifier, owner.name, 0U, 1U, 0U, 0U, 0U)});
    ASSERT_EQ(reply.status, Status::kOk);
    owner.id = reply.at(kExchangeId).in.u64();
    owner.create_sequence = reply.in.u32();
    ASSERT_EQ(owner.create_session(), Status::kOk);
  }

  Client owner{server.address, "machine"};
};

TEST_F(ProtectedClient, ItsSessionServesOnlyTheConnectionsThatItHasBound) {
  Client elsewhere(server.address, "");
  const auto status_elsewhere = [&] { return elsewhere.bare({owner.sequence_op(2)}).status; };
  use(Security::kSys);
  EXPECT_EQ(owner.status_of({}), Status::kOk);
  for (const Security security : {Security::kSys, Security::kKrb5p}) {
    use(security, 2);
    EXPECT_EQ(status_elsewhere(), Status::kConnectionNotBound);
  }
  use(Security::kKrb5i);
  EXPECT_EQ(elsewhere.bare({op(kBindConn, owner.session, 1U, 0U)}).status, Status::kOk);
  use(Security::kSys);
  EXPECT_EQ(status_elsewhere(), Status::kOk);
}

TEST_F(ProtectedClient, ItIsNotReplacedByACallWhoseBodyIsUnsigned) {
  ++owner.verifier;
  use(Security::kKrb5);
  EXPECT_EQ(owner.exchange_id(), Status::kClientIdInUse);
  use(Security::kKrb5i);
  EXPECT_EQ(owner.exchange_id(), Status::kOk);
}

TEST_F(Flavors, AClientIsNotPromisedProtectionThatItLacks) {
  use(Security::kKrb5i);
  const auto plain = another();
  Reply reply = plain->bare({op(kExchangeId, plain->verifier, plain->name, 0U, 1U, 0U, 0U, 0U)});
  EXPECT_EQ(reply.at(kExchangeId).words(5).back(), 0U);
}

TEST_F(Flavors, ASlotsReplyIsRepeatedOnlyToItsPrincipalAndFlavor) {
  reload({taking({{Security::kKrb5p}})});
  const std::vector read = {first.sequence_op(++first.sequence, true), op(kPutFh, file),
                            op(kRead, kAnonymous, uint64_t{0}, 4U)};
  use(Security::kKrb5p, 4);
  ASSERT_EQ(first.bare(read).status, Status::kOk);
  // Small numbers, so that a sum of a call's parts would confuse some of them.
  for (uint32_t who = 1; who < 9; ++who) {
    for (const Security security : {Security::kSys, Security::kKrb5i, Security::kKrb5p}) {
      first.uid = who;
      use(security, who);
      const bool is_same = who == 4 && security == Security::kKrb5p;
      EXPECT_EQ(first.bare(read).status, is_same ? Status::kOk : Status::kFalseRetry) << who;
    }
  }
}

TEST_F(Flavors, AnOpenBelongsToItsPrincipal) {
  reload({taking({{Security::kKrb5}, {Security::kSys}})});
  use(Security::kKrb5, 1);
  const Opened opened = first.open(file, kForBoth);
  for (const Security security : {Security::kSys, Security::kKrb5}) {
    use(security, 2);
    EXPECT_EQ(first.close(opened), Status::kWrongCredentials);
    EXPECT_EQ(first.on(file, lock_op(kWriteLock, 0, kToEnd, opened.stateid)).status,
              Status::kWrongCredentials);
  }
  use(Security::kKrb5, 1);
  EXPECT_EQ(first.close(opened), Status::kOk);
}

TEST_F(Flavors, OnlyTheSamePrincipalReclaims) {
  reload({taking({{Security::kKrb5i}})});
  use(Security::kKrb5i, 1);
  const auto owner = another();
  ASSERT_EQ(owner->open(file, kForBoth).status, Status::kOk);
  restart();
  for (const auto& [principal, status] : {std::pair(2, Status::kNoGrace), {1, Status::kOk}}) {
    use(Security::kKrb5i, principal);
    owner->connect();
    EXPECT_EQ(owner->open(file, open_op(kForBoth, 0, kNoCreate, kReclaim)).status, status);
    owner->bare({op(kDestroySession, owner->session)});
  }
}

TEST_F(Flavors, OwnersHaveNamesOnlyUnderKerberos) {
  reload({taking({{Security::kKrb5}, {Security::kSys}})});
  const auto give_to = [&](std::string_view name) {
    return first.on(file, op(kSetAttr, kAnonymous, attributes({kOwnerAttribute}, words_of(name))))
        .status;
  };
  EXPECT_EQ(first.attribute(file, kOwnerAttribute), words_of(std::to_string(geteuid())));
  EXPECT_EQ(give_to("me@test"), Status::kBadOwner);

  use(Security::kKrb5);
  const Reply listing = first.on(
      root, op(kReadDir, uint64_t{0}, uint64_t{0}, 0U, 4096U, bitmap_of({kOwnerAttribute})));
  EXPECT_NE(rpc::as_text(listing.bytes).find("me@test"), std::string_view::npos);
  EXPECT_EQ(first.attribute(file, kOwnerAttribute), words_of("me@test"));
  EXPECT_EQ(look_ups, 1);
  EXPECT_EQ(first.attribute(file, kGroupAttribute), words_of(std::to_string(getegid())));
  EXPECT_EQ(give_to("me@test"), Status::kOk);
  EXPECT_EQ(give_to(std::to_string(geteuid())), Status::kOk);
  EXPECT_EQ(give_to("unknown@test"), Status::kBadOwner);
  EXPECT_EQ(give_to("down@test"), Status::kDelay);
}

TEST(Principals, ThoseOfMachinesAreAnonymous) {
  for (const char* name : {"host/a.example@R", "nfs/a.example@R", "root/a.example@R", "NODE1$@R"}) {
    EXPECT_TRUE(nfs::access::is_machine_principal(name)) << name;
    EXPECT_TRUE(nfs::access::user_of_principal(name)->is_anonymous) << name;
  }
  EXPECT_FALSE(nfs::access::is_machine_principal("root@R"));
}

}  // namespace
}  // namespace testing_nfs4
