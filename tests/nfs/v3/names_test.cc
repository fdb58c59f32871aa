#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

using Names = Served;

TEST_F(Names, CreateGivesAHandleAndTheDirectorysChange) {
  const FileAttributes before = client.attributes_of(root);
  Reply reply = client.call(Procedure::kCreate, root, "file", kGuarded, set_mode(0666));
  ASSERT_EQ(reply.status(), Status::kOk);
  ASSERT_TRUE(reply.in.boolean());
  EXPECT_EQ(reply.handle(), client.look_up(root, "file"));
  EXPECT_EQ(reply.post_op().value().mode, 0666U);
  const CacheData change = reply.cache_data();
  EXPECT_EQ(change.before.value().modified, before.modified);
  EXPECT_EQ(change.after.value().modified, client.attributes_of(root).modified);
  EXPECT_TRUE(reply.is_finished());
}

TEST_F(Names, OnlyAnUncheckedCreateTakesAnExistingFile) {
  make_file("file", "kept");
  const auto create = [&](uint32_t how, const Words& rest) {
    return client.status_of(Procedure::kCreate, root, "file", how, rest);
  };
  EXPECT_EQ(create(kGuarded, set_size(0)), Status::kExist);
  EXPECT_EQ(create(kExclusive, {1, 2}), Status::kExist);
  EXPECT_EQ(create(kUnchecked, set_mode(0600)), Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "kept");
  EXPECT_EQ(scratch.status_of("data/file").st_mode & 0200, 0200U);
  EXPECT_EQ(create(kUnchecked, set_size(0)), Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "");
}

TEST_F(Names, AnExclusiveCreateRepeatsOnlyWithItsVerifier) {
  const auto create = [&](const Words& verifier) {
    return client.status_of(Procedure::kCreate, root, "file", kExclusive, verifier);
  };
  EXPECT_EQ(create({0xfedcba98, 0x87654321}), Status::kOk);
  EXPECT_EQ(create({0xfedcba98, 0x87654321}), Status::kOk);
  EXPECT_EQ(create({0xfedcba98, 0x87654320}), Status::kExist);
  EXPECT_EQ(create({0xfedcba99, 0x87654321}), Status::kExist);
}

TEST_F(Names, MknodMakesOnlySpecialFiles) {
  constexpr uint32_t kRegular = 1, kDirectory = 2, kSymlink = 5, kSocket = 6;
  for (const uint32_t type : {kRegular, kDirectory, kSymlink}) {
    Reply reply = client.call(Procedure::kMknod, root, "node", type);
    EXPECT_EQ(reply.status(), Status::kBadType);
    reply.cache_data();
    EXPECT_TRUE(reply.is_finished());
  }
  EXPECT_EQ(client.status_of(Procedure::kMknod, root, "node", kSocket, set_mode(0600)),
            Status::kOk);
  EXPECT_EQ(client.attributes_of(client.look_up(root, "node")).type, kSocket);
}

TEST_F(Names, AGuardedSetattrNeedsTheTimeOfLastChange) {
  const Handle file = make_file("file", "kept");
  const uint64_t changed = client.attributes_of(file).changed;
  EXPECT_EQ(client.status_of(Procedure::kSetattr, file, set_size(0), 1U, changed ^ 1),
            Status::kNotSync);
  EXPECT_EQ(scratch.get("data/file"), "kept");
  EXPECT_EQ(client.status_of(Procedure::kSetattr, file, set_size(1), 1U, changed), Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "k");
}

TEST_F(Names, BadNamesAndWrongTypesGetVersion3sNearestStatus) {
  ASSERT_EQ(symlink(".", scratch.path("data/symlink").c_str()), 0);
  ASSERT_EQ(mkfifo(scratch.path("data/fifo").c_str(), 0600), 0);
  const Handle link = client.look_up(root, "symlink");
  const Handle fifo = client.look_up(root, "fifo");
  EXPECT_EQ(client.status_of(Procedure::kLookup, root, "a/b"), Status::kAcces);
  EXPECT_EQ(client.status_of(nfs::v3::mount::Procedure::kMount, std::string("/data/a\0b", 9)),
            Status::kAcces);
  EXPECT_EQ(client.status_of(Procedure::kLookup, link, "fifo"), Status::kNotDir);
  EXPECT_EQ(client.status_of(Procedure::kRead, link, uint64_t{0}, 1U), Status::kInval);
  EXPECT_EQ(client.status_of(Procedure::kRead, fifo, uint64_t{0}, 1U), Status::kInval);
  EXPECT_EQ(client.status_of(Procedure::kReadlink, fifo), Status::kInval);
}

TEST_F(Names, RenamesAndLinksDoNotReachAnExportThatIsClosedToTheCaller) {
  const Handle file = make_file("file", "");
  std::vector exports{export_of("/data", scratch.path("data")),
                      export_of("/other", scratch.make_folder("other"))};
  testing_rpc::must(store->reload(exports));
  const Handle other = client.mount("/other");
  exports.back().clients.this_machine = false;
  testing_rpc::must(store->reload(exports));
  EXPECT_EQ(client.status_of(Procedure::kRename, root, "file", other, "file"), Status::kXDev);
  EXPECT_EQ(client.status_of(Procedure::kLink, file, other, "file"), Status::kAcces);
  EXPECT_FALSE(scratch.has("other/file"));
}

TEST_F(Names, AReadOnlyExportSaysSoBeforeTheSecondHandleIsLookedAt) {
  make_file("file", "");
  std::vector exports{export_of("/data", scratch.path("data")),
                      export_of("/other", scratch.make_folder("other"))};
  testing_rpc::must(store->reload(exports));
  const Handle other = client.mount("/other");
  exports.front().read_only = true;
  exports.back().clients.this_machine = false;
  testing_rpc::must(store->reload(exports));
  EXPECT_EQ(client.status_of(Procedure::kRename, root, "file", other, "file"), Status::kRoFs);
  EXPECT_EQ(client.status_of(Procedure::kLink, other, root, "name"), Status::kRoFs);
}

TEST_F(Names, LongNamesAndTargetsAreRefusedWhole) {
  const std::string long_name(256, 'n');
  EXPECT_EQ(client.status_of(Procedure::kLookup, root, long_name), Status::kNameTooLong);
  EXPECT_EQ(client.status_of(Procedure::kMkdir, root, long_name, kSetNothing),
            Status::kNameTooLong);
  EXPECT_EQ(
      client.status_of(Procedure::kSymlink, root, "link", kSetNothing, std::string(4096, 't')),
      Status::kNameTooLong);
  EXPECT_NE(
      client.status_of(Procedure::kSymlink, root, "link", kSetNothing, std::string("a\0b", 3)),
      Status::kOk);
  EXPECT_FALSE(scratch.has("data/link"));
}

TEST_F(Names, ACallThatIsSentAgainGetsItsFirstReply) {
  const Handle file = make_file("file", "");
  const auto expect_replayed = [&](const auto&... call) {
    Reply first = client.call(call...);
    EXPECT_EQ(first.status(), Status::kOk);
    EXPECT_EQ(Client(server.address).send(client.last_call).bytes, first.bytes);
  };
  expect_replayed(Procedure::kWrite, file, uint64_t{0}, 4U, kUnstable, "data");
  expect_replayed(Procedure::kSetattr, file, set_size(1), 0U);
  expect_replayed(Procedure::kCreate, root, "new", kGuarded, kSetNothing);
  expect_replayed(Procedure::kMkdir, root, "folder", kSetNothing);
  expect_replayed(Procedure::kSymlink, root, "symlink", kSetNothing, "target");
  expect_replayed(Procedure::kMknod, root, "fifo", 7U, kSetNothing);
  expect_replayed(Procedure::kLink, file, root, "link");
  expect_replayed(Procedure::kRename, root, "link", root, "moved");
  expect_replayed(Procedure::kRemove, root, "moved");
  expect_replayed(Procedure::kRmdir, root, "folder");
}

}  // namespace
}  // namespace testing_nfs
