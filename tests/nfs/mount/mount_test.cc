#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

using Call = nfs::v3::mount::Procedure;
using Lines = std::vector<std::string>;
using Mounts = Served;

Lines mounts_seen_by(Client& client) {
  Reply reply = client.call(Call::kDump);
  Lines lines;
  while (reply.in.boolean()) {
    const std::string host = reply.text();
    lines.push_back(host + ":" + reply.text());
  }
  EXPECT_TRUE(reply.is_finished());
  return lines;
}

Lines exports_seen_by(Client& client) {
  Reply reply = client.call(Call::kExport);
  Lines lines;
  while (reply.in.boolean()) {
    lines.push_back(reply.text());
    while (reply.in.boolean()) lines.back() += " " + reply.text();
  }
  EXPECT_TRUE(reply.is_finished());
  return lines;
}

TEST_F(Mounts, MountGivesTheDirectoryAndAuthSys) {
  scratch.make_folder("data/below");
  Reply reply = client.call(Call::kMount, "/data/below");
  ASSERT_EQ(reply.status(), Status::kOk);
  EXPECT_EQ(reply.handle(), client.look_up(root, "below"));
  EXPECT_EQ(reply.in.u32(), 1U);
  EXPECT_EQ(reply.in.u32(), 1U);
  EXPECT_TRUE(reply.is_finished());
}

TEST_F(Mounts, ARefusalIsNotRecorded) {
  EXPECT_EQ(client.status_of(Call::kMount, "/data/missing"), Status::kNoEnt);
  EXPECT_NE(client.status_of(Call::kMount, "/database"), Status::kOk);
  EXPECT_EQ(client.call(Call::kMount, std::string(1025, '/')).rpc_status,
            rpc::Status::kGarbageArguments);
  EXPECT_EQ(client.call(Call::kMount).rpc_status, rpc::Status::kGarbageArguments);
  EXPECT_EQ(mounts_seen_by(client), Lines{"127.0.0.1:/data"});
}

TEST_F(Mounts, AHostUnmountsOnlyItsOwn) {
  scratch.make_folder("data/below");
  Client other(server.address, "127.0.0.2");
  client.mount("/data");
  other.mount("/data");
  other.mount("/data/below");
  EXPECT_EQ(mounts_seen_by(client),
            (Lines{"127.0.0.1:/data", "127.0.0.2:/data", "127.0.0.2:/data/below"}));
  other.call(Call::kUnmount, "/data");
  EXPECT_EQ(mounts_seen_by(client), (Lines{"127.0.0.1:/data", "127.0.0.2:/data/below"}));
  other.call(Call::kUnmountAll);
  EXPECT_EQ(mounts_seen_by(client), Lines{"127.0.0.1:/data"});
}

TEST_F(Mounts, ADumpEndsWhereTheClientsRoomDoes) {
  for (int number = 0; number < 100; ++number) table.add({std::to_string(number), "/data"});
  room.stream_bytes = 500;
  EXPECT_LE(client.call(Call::kDump).bytes.size(), 500U);
  EXPECT_GT(mounts_seen_by(client).size(), 10U);
}

TEST_F(Mounts, ExportListsNamesAndClients) {
  EXPECT_EQ(exports_seen_by(client), Lines{"/data localhost"});
  nfs::access::Export shared = export_of("/shared", scratch.path("data"));
  shared.clients = {.this_machine = false, .spelling = {"192.0.2.0/24", "alpha"}};
  testing_rpc::must(store->reload({shared}));
  EXPECT_EQ(exports_seen_by(client), Lines{"/shared 192.0.2.0/24 alpha"});
}

TEST_F(Mounts, Version1HasTheSameListsAndMountsNothing) {
  const auto in_version_1 = [](Call procedure) {
    return rpc::Procedure{100005, 1, static_cast<uint32_t>(procedure)};
  };
  Reply refusal = client.call(in_version_1(Call::kMount), "/data");
  EXPECT_EQ(refusal.status(), Status::kAcces);
  EXPECT_TRUE(refusal.is_finished());
  for (const Call list : {Call::kExport, Call::kDump}) {
    Reply old = client.call(in_version_1(list));
    Reply current = client.call(list);
    EXPECT_GT(old.in.remaining(), 4U);
    EXPECT_EQ(rpc::as_text(old.in.fixed(old.in.remaining())),
              rpc::as_text(current.in.fixed(current.in.remaining())));
  }
}

TEST(MountTable, ForgetsTheOldestWhenFull) {
  nfs::v3::mount::MountTable table(2);
  for (const char* host : {"a", "b", "a", "c"}) table.add({host, "/data"});
  EXPECT_EQ(table.list(), (std::vector<nfs::v3::mount::Mount>{{"a", "/data"}, {"c", "/data"}}));
}

}  // namespace
}  // namespace testing_nfs
