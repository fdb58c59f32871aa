// Who may ask for which quota, and how one is sent. The lab has a file system that keeps them.
#include "nfs/v3/rquota/program.h"
#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

namespace rquota = nfs::v3::rquota;
using nfs::fs::QuotaKind;
using rquota::QuotaStatus;

class Quotas : public Served {
 protected:
  Quotas() { server.endpoint.add(*program_); }

  Reply ask(const rpc::AuthSys* user, uint32_t version, rquota::Procedure procedure,
            std::string_view path, const Words& words) {
    rpc::XdrWriter call;
    rpc::encode_call(call, 1, {rquota::kProgram, version, static_cast<uint32_t>(procedure)}, user);
    call.string(path);
    for (const uint32_t word : words) call.u32(word);
    return client.send(call);
  }

  QuotaStatus status_for(const rpc::AuthSys& user, QuotaKind kind, uint32_t id,
                         std::string_view path = "/data") {
    const Words owner{static_cast<uint32_t>(kind), id};
    return QuotaStatus{ask(&user, 2, rquota::Procedure::kGet, path, owner).in.u32()};
  }
  bool is_refused(const rpc::AuthSys& user, QuotaKind kind, uint32_t id) {
    return status_for(user, kind, id) == QuotaStatus::kNotPermitted;
  }

  static Words words_of(const nfs::fs::Quota& quota) {
    rpc::XdrWriter out;
    rquota::encode_quota(out, quota);
    Words words;
    for (rpc::XdrReader in(out.xdr()); in.remaining() > 0;) words.push_back(in.u32());
    return words;
  }

  const rpc::AuthSys root_{};
  const rpc::AuthSys alice_{.uid = 1001, .gid = 100, .group_slots = {200}, .group_count = 1};

 private:
  std::unique_ptr<rpc::Program> program_ = rquota::make_program(*files);
};

TEST_F(Quotas, AUserIsRefusedAllButItsOwnAndItsGroups) {
  if (geteuid() != 0) GTEST_SKIP() << "the kernel refuses an ordinary user's server too";
  EXPECT_FALSE(is_refused(alice_, QuotaKind::kUser, 1001));
  EXPECT_FALSE(is_refused(alice_, QuotaKind::kGroup, 100));
  EXPECT_FALSE(is_refused(alice_, QuotaKind::kGroup, 200));
  EXPECT_FALSE(is_refused(root_, QuotaKind::kUser, 1001));
  EXPECT_TRUE(is_refused(alice_, QuotaKind::kUser, 100));
  EXPECT_TRUE(is_refused(alice_, QuotaKind::kGroup, 1001));
  EXPECT_TRUE(is_refused(alice_, QuotaKind::kProject, 1001));
  EXPECT_EQ(QuotaStatus{ask(&alice_, 1, rquota::Procedure::kGetActive, "/data", {1002}).in.u32()},
            QuotaStatus::kNotPermitted);
}

// A refusal shows that the path led to the export.
TEST_F(Quotas, SquashedRootIsAUserAndSecureDoesNotApply) {
  nfs::access::Export strict = export_of("/data", scratch.path("data"));
  strict.identities.squash = nfs::access::Squash::kRoot;
  strict.secure = true;
  testing_rpc::must(store->reload({strict}));
  EXPECT_TRUE(is_refused(root_, QuotaKind::kUser, 1001));
  EXPECT_EQ(status_for(root_, QuotaKind::kUser, 1001, "data"), QuotaStatus::kNotPermitted);
}

TEST_F(Quotas, WhatIsNotExportedToTheHostHasNone) {
  EXPECT_EQ(status_for(alice_, QuotaKind::kUser, 0, "/etc"), QuotaStatus::kNoQuota);
  nfs::access::Export closed = export_of("/data", scratch.path("data"));
  closed.clients.this_machine = false;
  testing_rpc::must(store->reload({closed}));
  EXPECT_EQ(status_for(alice_, QuotaKind::kUser, 0), QuotaStatus::kNoQuota);
}

TEST_F(Quotas, BadCallsAreRefusedAndNothingCanBeSet) {
  using enum rquota::Procedure;
  EXPECT_EQ(ask(nullptr, 1, kGet, "/data", {0}).rpc_status, rpc::Status::kAuthTooWeak);
  EXPECT_EQ(ask(&root_, 2, kGet, "/data", {0}).rpc_status, rpc::Status::kGarbageArguments);
  EXPECT_EQ(ask(&root_, 2, kGet, "/data", {3, 0}).rpc_status, rpc::Status::kGarbageArguments);
  EXPECT_EQ(ask(&root_, 1, kGet, std::string(1025, '/'), {0}).rpc_status,
            rpc::Status::kGarbageArguments);
  EXPECT_EQ(QuotaStatus{ask(&root_, 2, kSet, "", {}).in.u32()}, QuotaStatus::kNotPermitted);
}

TEST_F(Quotas, FiguresFitThirtyTwoBits) {
  EXPECT_EQ(words_of({.bytes = {5 << 10, 512, 8 << 10, 60}, .files = {1, 2, 3}}),
            (Words{1024, 1, 8, 1, 5, 3, 2, 1, 60, 0}));
  EXPECT_EQ(
      words_of({.bytes = {1 << 20, 0, uint64_t{6} << 40}, .files = {uint64_t{1} << 33, 1, 0, 0}}),
      (Words{2048, 1, 3U << 30, 0, 512, 0, 1, UINT32_MAX, 0, UINT32_MAX}));
}

}  // namespace
}  // namespace testing_nfs
