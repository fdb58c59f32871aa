#include <set>

#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

class Listing : public Served, public testing::WithParamInterface<Procedure> {
 protected:
  void add_files(int count) {
    for (int number = 0; number < count; ++number) {
      const std::string name = std::to_string(number) + std::string(number % 7, 'n');
      scratch.put("data/" + name, "");
      names.insert(name);
    }
  }

  std::multiset<std::string> list_all(uint32_t asked_bytes, size_t most_reply_bytes) {
    std::multiset<std::string> seen;
    uint64_t cookie = 0;
    for (bool finished = false; !finished && seen.size() <= names.size();) {
      Reply reply = client.list(GetParam(), root, cookie, asked_bytes);
      EXPECT_LE(reply.bytes.size(), most_reply_bytes);
      const Page page = reply.page(GetParam());
      for (const ListedEntry& entry : page.entries) {
        seen.insert(entry.name);
        cookie = entry.cookie;
      }
      finished = page.is_last;
    }
    return seen;
  }

  std::multiset<std::string> names = {".", ".."};
};

INSTANTIATE_TEST_SUITE_P(, Listing, testing::Values(Procedure::kReaddir, Procedure::kReaddirplus),
                         [](const auto& procedure) {
                           return procedure.param == Procedure::kReaddir ? "Plain" : "Plus";
                         });

// The RPC header and the status, which the client's count leaves out.
constexpr size_t kUncountedBytes = 28;

TEST_P(Listing, AnEmptyDirectoryHasItsDots) { EXPECT_EQ(list_all(4096, 4096), names); }

TEST_P(Listing, PagesKeepToTheCountAndToTheClientsRoom) {
  add_files(60);
  for (const uint32_t bytes : {400, 513, 1022}) {
    EXPECT_EQ(list_all(bytes, bytes + kUncountedBytes), names);
  }
  room.stream_bytes = 600;
  EXPECT_EQ(list_all(UINT32_MAX, 600), names);
}

TEST_P(Listing, ACountWithNoRoomForAnEntryIsTooSmall) {
  for (const uint32_t bytes : {0, 104, 120}) {
    Reply reply = client.list(GetParam(), root, 0, bytes);
    EXPECT_EQ(reply.status(), Status::kTooSmall) << bytes;
    reply.post_op();
    EXPECT_TRUE(reply.is_finished());
  }
}

TEST_P(Listing, EntriesAgreeWithLookup) {
  add_files(3);
  const Page page = client.list(GetParam(), root, 0, 4096).page(GetParam());
  ASSERT_EQ(page.entries.size(), names.size());
  for (const ListedEntry& entry : page.entries) {
    if (entry.name.starts_with('.')) continue;
    const Handle file = client.look_up(root, entry.name);
    EXPECT_EQ(entry.file_id, client.attributes_of(file).file_id);
    if (GetParam() == Procedure::kReaddir) continue;
    EXPECT_EQ(entry.handle, file);
    EXPECT_EQ(entry.attributes.value().file_id, entry.file_id);
  }
}

TEST_P(Listing, AFileHasNone) {
  EXPECT_EQ(client.list(GetParam(), make_file("file", ""), 0, 4096).status(), Status::kNotDir);
}

}  // namespace
}  // namespace testing_nfs
