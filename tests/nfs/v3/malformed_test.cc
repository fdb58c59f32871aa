#include <random>

#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

struct Example {
  Procedure procedure;
  Words arguments;
};

class Malformed : public Served {
 protected:
  // A call of each procedure that succeeds, in this order.
  std::vector<Example> examples() {
    EXPECT_EQ(symlink("file", scratch.path("data/symlink").c_str()), 0);
    const Words set_times = {0, 0, 0, 0, 2, 10, 20, 2, 30, 40};
    const uint64_t zero = 0;
    return {{Procedure::kGetattr, words_of(file)},
            {Procedure::kSetattr, words_of(file, set_times, 0U)},
            {Procedure::kLookup, words_of(root, "file")},
            {Procedure::kAccess, words_of(file, 0x3fU)},
            {Procedure::kReadlink, words_of(client.look_up(root, "symlink"))},
            {Procedure::kRead, words_of(file, zero, 4U)},
            {Procedure::kWrite, words_of(file, zero, 5U, kUnstable, "fives")},
            {Procedure::kCreate, words_of(root, "new", kGuarded, set_mode(0600))},
            {Procedure::kMkdir, words_of(root, "folder", kSetNothing)},
            {Procedure::kSymlink, words_of(root, "pointer", kSetNothing, "target")},
            {Procedure::kMknod, words_of(root, "fifo", 7U, kSetNothing)},
            {Procedure::kRemove, words_of(root, "fifo")},
            {Procedure::kRmdir, words_of(root, "folder")},
            {Procedure::kRename, words_of(root, "new", root, "moved")},
            {Procedure::kLink, words_of(file, root, "link")},
            {Procedure::kReaddir, words_of(root, zero, zero, 4096U)},
            {Procedure::kReaddirplus, words_of(root, zero, zero, 4096U, 4096U)},
            {Procedure::kFsstat, words_of(root)},
            {Procedure::kFsinfo, words_of(root)},
            {Procedure::kPathconf, words_of(root)},
            {Procedure::kCommit, words_of(file, zero, 0U)}};
  }

  template <class... Fields>
  bool is_garbage(Procedure procedure, const Fields&... fields) {
    return client.call(procedure, fields...).rpc_status == rpc::Status::kGarbageArguments;
  }

  const Handle file = make_file("file", "data");
};

TEST_F(Malformed, EveryTruncationOfEveryCallIsGarbage) {
  for (const auto& [procedure, arguments] : examples()) {
    SCOPED_TRACE(nfs::kNfs3ProcedureNames.at(static_cast<size_t>(procedure)));
    for (auto end = arguments.begin(); end != arguments.end(); ++end) {
      EXPECT_TRUE(is_garbage(procedure, Words(arguments.begin(), end))) << end - arguments.begin();
    }
    EXPECT_EQ(client.status_of(procedure, arguments), Status::kOk);
  }
}

TEST_F(Malformed, EveryCallToAWithdrawnExportGetsAWholeFailure) {
  using enum Procedure;
  const std::vector<Example> calls = examples();
  testing_rpc::must(store->reload({}));
  for (const auto& [procedure, arguments] : calls) {
    SCOPED_TRACE(nfs::kNfs3ProcedureNames.at(static_cast<size_t>(procedure)));
    Reply reply = client.call(procedure, arguments);
    EXPECT_EQ(reply.status(), Status::kStale);
    const bool changes = nfs::is_non_idempotent(procedure) || procedure == kCommit;
    if ((!changes && procedure != kGetattr) || procedure == kLink) {
      EXPECT_FALSE(reply.post_op());
    }
    if (changes) reply.cache_data();
    if (procedure == kRename) reply.cache_data();
    EXPECT_TRUE(reply.is_finished());
  }
}

TEST_F(Malformed, LengthsAndEnumerationsAreBounded) {
  const uint64_t zero = 0;
  const std::string too_much((1 << 20) + 1, 'x');
  EXPECT_TRUE(is_garbage(Procedure::kGetattr, std::string(65, 'h')));
  EXPECT_TRUE(is_garbage(Procedure::kLookup, root, UINT32_MAX, "name"));
  EXPECT_TRUE(is_garbage(Procedure::kLookup, root, std::string(10'000, 'n')));
  EXPECT_TRUE(is_garbage(Procedure::kWrite, file, zero, 5U, kUnstable, "four"));
  EXPECT_TRUE(is_garbage(Procedure::kWrite, file, zero, 3U, kUnstable, "four"));
  EXPECT_TRUE(is_garbage(Procedure::kWrite, file, zero, 4U, kFileSync + 1, "four"));
  EXPECT_TRUE(is_garbage(Procedure::kWrite, file, zero, (1U << 20) + 1, kUnstable, too_much));
  EXPECT_TRUE(is_garbage(Procedure::kCreate, root, "new", kExclusive + 1, kSetNothing));
  EXPECT_TRUE(is_garbage(Procedure::kMknod, root, "new", 0U, kSetNothing));
  EXPECT_TRUE(is_garbage(Procedure::kMknod, root, "new", 8U, kSetNothing));
  EXPECT_TRUE(is_garbage(Procedure::kSetattr, file, Words{0, 0, 0, 0, 0, 2, 1, UTIME_NOW}, 0U));
  EXPECT_EQ(client.call(Procedure{22}).rpc_status, rpc::Status::kProcedureUnavailable);
  EXPECT_EQ(scratch.get("data/file"), "data");
  EXPECT_FALSE(scratch.has("data/new"));
}

TEST_F(Malformed, DamagedCallsAreAllAnswered) {
  constexpr uint32_t kAwkward[] = {0, 1, 2, 64, 255, 4096, INT32_MAX, 1U << 31, UINT32_MAX};
  std::mt19937 random(1);
  for (const auto& [procedure, arguments] : examples()) {
    for (int round = 0; round < 30; ++round) {
      Words damaged = arguments;
      damaged[random() % damaged.size()] = kAwkward[random() % std::size(kAwkward)];
      const rpc::Status status = client.call(procedure, damaged).rpc_status;
      ASSERT_TRUE(status == rpc::Status::kSuccess || status == rpc::Status::kGarbageArguments);
    }
  }
}

}  // namespace
}  // namespace testing_nfs
