#include "tests/nfs/v3/fixture.h"

// Under ASan, coroutine frames are not recycled, so there is no count to hold to.
#ifndef __SANITIZE_ADDRESS__
namespace {

size_t allocations_while_handling = 0;

}  // namespace

void* operator new(size_t bytes) {
  if (testing_nfs::Instrumented::is_handling) ++allocations_while_handling;
  return malloc(bytes);
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(bytes);
}
void operator delete(void* memory) noexcept { free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { free(memory); }
#endif

namespace testing_nfs {
namespace {

struct DataRead {
  std::string data;
  bool at_end = false;
  size_t reply_bytes = 0;
};

class Data : public Served {
 protected:
  DataRead read(const Handle& file, uint64_t offset, uint32_t bytes) {
    Reply reply = client.call(Procedure::kRead, file, offset, bytes);
    EXPECT_EQ(reply.status(), Status::kOk);
    EXPECT_TRUE(reply.post_op());
    const uint32_t count = reply.in.u32();
    DataRead got{.at_end = reply.in.boolean(), .reply_bytes = reply.bytes.size()};
    got.data = reply.text();
    EXPECT_EQ(got.data.size(), count);
    EXPECT_TRUE(reply.is_finished());
    return got;
  }

  Reply write(const Handle& file, uint64_t offset, std::string_view data, uint32_t stability) {
    const auto count = static_cast<uint32_t>(data.size());
    return client.call(Procedure::kWrite, file, offset, count, stability, data);
  }
};

TEST_F(Data, ReadSaysWhereTheFileEnds) {
  const Handle file = make_file("file", "abcde");
  EXPECT_FALSE(read(file, 0, 4).at_end);
  EXPECT_FALSE(read(file, 0, 0).at_end);
  EXPECT_TRUE(read(file, 0, 5).at_end);
  EXPECT_EQ(read(file, 3, 100).data, "de");
  for (const uint64_t offset : {uint64_t{5}, uint64_t{6}, uint64_t{INT64_MAX}, UINT64_MAX}) {
    const DataRead got = read(file, offset, 100);
    EXPECT_EQ(got.data, "") << offset;
    EXPECT_TRUE(got.at_end) << offset;
  }
}

TEST_F(Data, ReadGivesAtMostOneMebibyte) {
  const Handle file = make_file("file", std::string((1 << 20) + 1, 'x'));
  const DataRead got = read(file, 0, UINT32_MAX);
  EXPECT_EQ(got.data.size(), 1U << 20);
  EXPECT_FALSE(got.at_end);
}

TEST_F(Data, ReadIsShortenedToTheClientsRoom) {
  const Handle file = make_file("file", std::string(5000, 'x'));
  for (room.stream_bytes = 1020; room.stream_bytes <= 1024; ++room.stream_bytes) {
    EXPECT_EQ(read(file, 0, 5000).reply_bytes, room.stream_bytes / 4 * 4);
  }
  room = {.write_chunk_bytes = {3001}, .stream_bytes = 1024};
  EXPECT_EQ(read(file, 0, 5000).data.size(), 3001U);
  room = {.write_chunk_bytes = {0}, .stream_bytes = 1024};
  EXPECT_EQ(read(file, 0, 5000).reply_bytes, 1024U);
}

TEST_F(Data, WriteGivesAttributesStabilityAndCommitsVerifier) {
  const Handle file = make_file("file", "abc");
  for (uint32_t stability = kUnstable; stability <= kFileSync; ++stability) {
    const FileAttributes before = client.attributes_of(file);
    Reply written = write(file, before.size, "x", stability);
    ASSERT_EQ(written.status(), Status::kOk);
    const CacheData change = written.cache_data();
    ASSERT_TRUE(change.before && change.after);
    EXPECT_EQ(change.before->size, before.size);
    EXPECT_EQ(change.before->modified, before.modified);
    EXPECT_EQ(change.before->changed, before.changed);
    EXPECT_EQ(change.after->size, before.size + 1);
    EXPECT_EQ(written.in.u32(), 1U);
    EXPECT_GE(written.in.u32(), stability);

    Reply committed = client.call(Procedure::kCommit, file, uint64_t{0}, 0U);
    ASSERT_EQ(committed.status(), Status::kOk);
    committed.cache_data();
    EXPECT_EQ(committed.in.u64(), written.in.u64());
    EXPECT_TRUE(written.is_finished() && committed.is_finished());
  }
  EXPECT_EQ(scratch.get("data/file"), "abcxxx");
}

// To io_uring, an offset of -1 means the file's position.
TEST_F(Data, WriteBeyondTheLargestOffsetIsRefused) {
  const Handle file = make_file("file", "kept");
  for (const uint64_t offset : {uint64_t{INT64_MAX}, UINT64_MAX}) {
    EXPECT_EQ(write(file, offset, "lost", kUnstable).status(), Status::kFBig) << offset;
  }
  EXPECT_EQ(write(file, 100, "", kFileSync).status(), Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "kept");
}

TEST_F(Data, OnlyRegularFilesHaveData) {
  ASSERT_EQ(mkfifo(scratch.path("data/fifo").c_str(), 0666), 0);
  const Handle fifo = client.look_up(root, "fifo");
  EXPECT_EQ(client.status_of(Procedure::kRead, root, uint64_t{0}, 1U), Status::kIsDir);
  EXPECT_EQ(client.status_of(Procedure::kRead, fifo, uint64_t{0}, 1U), Status::kInval);
  EXPECT_EQ(write(root, 0, "x", kUnstable).status(), Status::kIsDir);
  EXPECT_EQ(write(fifo, 0, "x", kUnstable).status(), Status::kInval);
  EXPECT_EQ(client.status_of(Procedure::kReadlink, fifo), Status::kInval);
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(Data, WarmCallsAllocateNoHeap) {
  const std::string block(64 << 10, 'x');
  const Handle file = make_file("file", block);
  const auto allocations_of_a_round = [&] {
    allocations_while_handling = 0;
    EXPECT_EQ(write(file, 0, block, kUnstable).status(), Status::kOk);
    EXPECT_EQ(read(file, 0, 64 << 10).data, block);
    client.attributes_of(file);
    return allocations_while_handling;
  };
  // The least of several, since caches also expire with time.
  size_t least = SIZE_MAX;
  for (int round = 0; round < 8; ++round) least = std::min(least, allocations_of_a_round());
  EXPECT_EQ(least, 0U);

  allocations_while_handling = 0;
  client.call(nfs::v3::mount::Procedure::kExport);
  EXPECT_GT(allocations_while_handling, 0U) << "allocations are not being counted";
}
#endif

}  // namespace
}  // namespace testing_nfs
