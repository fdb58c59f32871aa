#include "tests/rpc/probe_program.h"

namespace testing_rpc {
namespace {

TEST(Xdr, BulkItemsFlattenToTheSameStream) {
  const TestServer server;
  for (size_t size = 0; size < 9; ++size) {
    const auto data = pattern(size, 1);
    rpc::XdrWriter beside;
    rpc::XdrWriter within;
    beside.bulk_opaque(pooled(*server.pool, data));
    within.opaque(data);
    for (rpc::XdrWriter* writer : {&beside, &within}) writer->u64(0x0102030405060708);
    EXPECT_EQ(beside.message().flatten(), within.message().flatten());
    EXPECT_EQ(beside.message().whole_size(), within.size());

    rpc::XdrReader in(beside.message());
    EXPECT_EQ(in.opaque(size).size(), size);
    EXPECT_EQ(in.u64(), 0x0102030405060708);
    EXPECT_TRUE(in.ok());
  }
}

TEST(Xdr, ItemsKeepTheirSlicesAsMoreAreAddedAndLetGoWhenDropped) {
  const TestServer server;
  rpc::XdrWriter beside;
  rpc::XdrWriter within;
  for (uint32_t item = 0; item < 20; ++item) {
    const auto data = pattern(10 + item, item);
    const rdmapool::Slice parts[] = {pooled(*server.pool, rpc::Bytes(data).first(3)),
                                     pooled(*server.pool, rpc::Bytes(data).subspan(3))};
    beside.bulk_opaque(parts);
    within.opaque(data);
  }
  EXPECT_EQ(beside.message().flatten(), within.message().flatten());
  beside.truncate(4);
  within.truncate(4 + rpc::padded(10));
  EXPECT_EQ(beside.message().flatten(), within.message().flatten());
  beside.clear();
  EXPECT_EQ(server.pool->stats().in_use_bytes, 0);
}

TEST(Xdr, WritersShareTheStorageOfListingsAndKeepTheirOwn) {
  constexpr size_t kListingBytes = (64 << 10) + 128;
  rpc::XdrWriter first;
  const std::byte* const small = first.extend(8 << 10).data();
  while (first.size() < kListingBytes) first.u32(0);
  const std::byte* const large = first.xdr().data();
  first.clear();
  const std::vector<std::byte> would_take_freed_memory(72 << 10);
  EXPECT_EQ(first.extend(4).data(), small);
  rpc::XdrWriter second;
  EXPECT_EQ(second.extend(kListingBytes).data(), large);
}

TEST(Xdr, ReusedStorageNeverShowsInPadding) {
  rpc::XdrWriter writer;
  writer.fixed(pattern(64, 0));
  writer.clear();
  writer.string("a");
  EXPECT_EQ(rpc::as_text(writer.xdr()), std::string_view("\0\0\0\1a\0\0\0", 8));
}

TEST(Xdr, ABulkItemMustMatchItsLengthWord) {
  const TestServer server;
  const rdmapool::Slice data = pooled(*server.pool, pattern(12, 0));
  rpc::XdrWriter length;
  length.u32(5);
  for (size_t size = 0; size <= data.size(); ++size) {
    rpc::BulkList bulk;
    bulk.add(4, rpc::MayUseChunk::kYes);
    bulk.extend(rpc::part_of(data, 0, size));
    rpc::XdrReader in(rpc::Message{length.xdr(), bulk.items()});
    in.opaque(100);
    EXPECT_EQ(in.ok(), size >= 5 && size <= 8) << size;
  }
}

TEST(Xdr, AFaultSticks) {
  rpc::XdrWriter writer;
  writer.u32(UINT32_MAX);
  writer.u32(7);
  rpc::XdrReader in(writer.xdr());
  EXPECT_TRUE(in.opaque(SIZE_MAX).empty());
  EXPECT_EQ(in.u32(), 0);
  EXPECT_FALSE(in.ok());
}

TEST(Header, CredentialsRoundTripAndNoPrefixDecodes) {
  const rpc::AuthSys sys{1, "client", 1000, 100, {4, 5}, 2};
  rpc::XdrWriter call;
  rpc::encode_call(call, 9, {100003, 3, 7}, &sys);
  rpc::CallHeader header;
  ASSERT_EQ(rpc::decode_call(call.xdr(), header), rpc::Status::kSuccess);
  EXPECT_EQ(header.procedure, (rpc::Procedure{100003, 3, 7}));
  EXPECT_EQ(header.sys.machine, "client");
  EXPECT_EQ(header.sys.uid, 1000);
  EXPECT_EQ(header.sys.groups().back(), 5);
  EXPECT_EQ(header.size, call.size());
  for (size_t size = 0; size < call.size(); ++size) {
    EXPECT_NE(rpc::decode_call(call.xdr().first(size), header), rpc::Status::kSuccess) << size;
  }
}

}  // namespace
}  // namespace testing_rpc
