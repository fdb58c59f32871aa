// Opens, and what is done through them.
#include <sys/xattr.h>

#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

class Opens : public Served4 {
 protected:
  Opened create(const char* name, const Words& how) {
    return first.open(root, open_op(kForBoth, 0, words_of(1U, how), words_of(0U, name)));
  }

  Handle file = make_file("file", "contents");
};

TEST_F(Opens, EachWayOfCreatingTreatsAnExistingFileAsItShould) {
  EXPECT_EQ(create("file", words_of(1U, kNoAttributes)).status, Status::kExists);
  EXPECT_EQ(create("file", words_of(0U, kNoAttributes)).handle, file);
  EXPECT_EQ(scratch.get("data/file"), "contents");
  EXPECT_EQ(create("file", words_of(0U, attributes({4}, {0, 0}))).status, Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "");

  const Words exclusive = words_of(3U, uint64_t{77}, attributes({33}, {0}));
  const Opened made = create("new", exclusive);
  EXPECT_EQ(made.attributes_set, (Words{0, 1U << 1 | 1U << 15 | 1U << 21}))
      << "mode and both times";
  EXPECT_EQ(first.write(made.handle, made.stateid, ""), Status::kOk)
      << "its maker may, whatever the mode";
  EXPECT_EQ(create("new", exclusive).handle, made.handle);
  EXPECT_EQ(create("new", words_of(3U, uint64_t{78}, kNoAttributes)).status, Status::kExists);

  scratch.make_folder("data/folder");
  ASSERT_EQ(symlink("file", scratch.path("data/link").c_str()), 0);
  EXPECT_EQ(create("folder", words_of(0U, kNoAttributes)).status, Status::kIsDirectory);
  EXPECT_EQ(create("link", words_of(0U, kNoAttributes)).status, Status::kSymlink);
}

// Only root can be another user, and root itself is refused nothing.
TEST_F(Opens, TheModeCountsAtOpenAndNotAfterwards) {
  const std::string path = scratch.path("data/file");
  if (geteuid() == 0) {
    first.uid = 1000;
    ASSERT_EQ(chown(path.c_str(), 1000, 1000), 0);
  }
  const Opened open = first.open(file, kForBoth);
  ASSERT_EQ(chmod(path.c_str(), 0400), 0);
  EXPECT_EQ(first.write(file, open.stateid, "C"), Status::kOk);
  EXPECT_EQ(first.open(file, kForWriting).status, Status::kAccessDenied);
  if (geteuid() == 0) {
    first.uid = 1001;
    EXPECT_EQ(first.write(file, open.stateid, "X"), Status::kAccessDenied);
  }
}

TEST_F(Opens, StateidsAreChecked) {
  const Opened reading = first.open(file, kForReading);
  EXPECT_EQ(first.write(file, reading.stateid, "x"), Status::kOpenMode);
  const Opened both = first.open(file, kForWriting);
  EXPECT_EQ(first.write(file, both.stateid, "C"), Status::kOk);
  EXPECT_EQ(first.write(file, reading.stateid, "x"), Status::kOldStateid);
  EXPECT_EQ(first.write(make_file("other", ""), both.stateid, "x"), Status::kBadStateid);
  EXPECT_EQ(another()->write(file, both.stateid, "x"), Status::kBadStateid);

  const Words lowered = first.on(file, op(kOpenDowngrade, both.stateid, 0U, kForReading, 0U))
                            .at(kOpenDowngrade)
                            .words(4);
  EXPECT_EQ(first.write(file, lowered, "x"), Status::kOpenMode);
  EXPECT_EQ(first.read(file, lowered), "Contents");
  EXPECT_EQ(first.close({.stateid = lowered, .handle = file}), Status::kOk);
  EXPECT_EQ(first.call({op(kTestStateid, 1U, lowered)}).at(kTestStateid).array(),
            Words{static_cast<uint32_t>(Status::kBadStateid)});
  EXPECT_EQ(service->stats().opens, 0U);
}

TEST_F(Opens, ADenialBindsBothVersionsButNotItsHolder) {
  const Opened open = first.open(file, kForBoth, kForWriting);
  const auto other = another();
  const Words empty_it = words_of(1U, 0U, attributes({4}, {0, 0}));
  EXPECT_EQ(other->open(root, open_op(kForWriting, 0, empty_it, words_of(0U, "file"))).status,
            Status::kShareDenied);
  EXPECT_EQ(other->write(file, kAnonymous, "x"), Status::kLocked);
  EXPECT_NE(client.status_of(testing_nfs::Procedure::kWrite, file, uint64_t{0}, 1U, 0U, "x"),
            testing_nfs::Status::kOk);
  EXPECT_EQ(other->read(file, kAnonymous), "contents");

  EXPECT_EQ(first.on(file, op(kSetAttr, open.stateid, attributes({4}, {0, 1}))).status,
            Status::kOk);
  EXPECT_EQ(first.on(file, op(kCommit, uint64_t{0}, 0U)).status, Status::kOk);
  EXPECT_EQ(first.on(file, lock_op(kWriteLock, 0, kToEnd, open.stateid)).status, Status::kOk);
  EXPECT_EQ(first.close(open), Status::kOk);
  EXPECT_EQ(other->write(file, kAnonymous, "x"), Status::kOk);
}

TEST_F(Opens, ARemovedFileLastsUntilItIsClosed) {
  const Opened open = first.open(file, kForBoth);
  ASSERT_EQ(another()->on(root, op(kRemove, "file")).status, Status::kOk);
  EXPECT_EQ(first.write(file, open.stateid, "C"), Status::kOk);
  EXPECT_EQ(first.read(file, open.stateid), "Contents");
  EXPECT_EQ(first.attribute(file, 35), Words{0}) << "links";
  EXPECT_EQ(first.on(file, op(kSetAttr, open.stateid, attributes({4}, {0, 1}))).status,
            Status::kOk);
  EXPECT_EQ(first.on(file, op(kCommit, uint64_t{0}, 0U)).status, Status::kOk);
  EXPECT_EQ(first.close(open), Status::kOk);
  EXPECT_EQ(first.on(file, op(kGetAttr, bitmap_of({4}))).status, Status::kStale);
}

TEST_F(Opens, OneAddressGetsHalfOfTheOpens) {
  const auto open_as = [&](Client& opener, int owner) {
    return opener.open(file, open_op(kForBoth, 0, kNoCreate, kByHandle, std::to_string(owner)))
        .status;
  };
  for (int owner = 0; owner < 32; ++owner) ASSERT_EQ(open_as(first, owner), Status::kOk);
  EXPECT_EQ(open_as(first, 32), Status::kNoSpace);
  EXPECT_EQ(open_as(*another("second", "127.0.0.2"), 0), Status::kOk);
}

TEST_F(Opens, AReloadAppliesToWhatIsOpen) {
  const Opened open = first.open(file, kForBoth);
  nfs::access::Export read_only = export_of("/data", scratch.path("data"));
  read_only.read_only = true;
  reload({read_only});
  EXPECT_EQ(first.write(file, open.stateid, "x"), Status::kReadOnly);
  EXPECT_EQ(first.read(file, open.stateid), "contents");
  reload({export_of("/other", scratch.make_folder("other"))});
  EXPECT_EQ(service->stats().opens, 0U) << "they would keep its file system busy";
}

TEST_F(Opens, ReadsPairWithWriteChunksInOrder) {
  scratch.put("data/file", std::string(5000, 'x'));
  room = {.write_chunk_bytes = {3000}, .stream_bytes = 1000};
  const Words read = op(kRead, kAnonymous, uint64_t{0}, 5000U);
  Reply reply = first.call({op(kPutFh, file), read, read});
  reply.at(kRead).in.u32();
  EXPECT_EQ(reply.text().size(), 3000U);
  EXPECT_FALSE(reply.at(kRead).in.boolean());
  EXPECT_GT(reply.text().size(), 800U);
  EXPECT_LE(reply.bytes.size(), 4000U);
}

TEST_F(Opens, HolesAreMadeAndFoundAndRangesCopied) {
  constexpr uint64_t kBlock = 1 << 16;
  const Opened open = first.open(file, kForBoth);
  ASSERT_EQ(first.write(file, open.stateid, std::string(2 * kBlock, 'x')), Status::kOk);
  EXPECT_EQ(first.on(file, op(kDeallocate, open.stateid, uint64_t{0}, kBlock)).status, Status::kOk);
  EXPECT_EQ(first.on(file, op(kSeek, open.stateid, uint64_t{0}, 0U)).at(kSeek).words(3),
            (Words{0, 0, kBlock}));
  EXPECT_EQ(first.on(file, op(kSeek, open.stateid, 9 * kBlock, 0U)).status, Status::kNoDevice);

  const Opened copy = create("copy", words_of(1U, attributes({33}, {0600})));
  Reply copied = first.call({op(kPutFh, file), op(kSaveFh), op(kPutFh, copy.handle),
                             op(kCopy, open.stateid, copy.stateid, Words(6), 1U, 1U, 0U)});
  EXPECT_EQ(copied.at(kCopy).words(3), (Words{0, 0, 2 * kBlock}));
  EXPECT_EQ(scratch.get("data/copy"), scratch.get("data/file"));
  EXPECT_EQ(first.on(file, op(kAllocate, open.stateid, uint64_t{0}, 3 * kBlock)).status,
            Status::kOk);
  EXPECT_EQ(scratch.status_of("data/file").st_size, 3 * kBlock);
}

TEST_F(Opens, ExtendedAttributesAreThoseOfTheUserNamespace) {
  for (const char* name : {"one", "two"})
    EXPECT_EQ(first.on(file, op(kSetXattr, 1U, name, "value")).status, Status::kOk);
  EXPECT_EQ(getxattr(scratch.path("data/file").c_str(), "user.one", nullptr, 0), 5);
  EXPECT_EQ(first.on(file, op(kSetXattr, 1U, "one", "again")).status, Status::kExists);
  EXPECT_EQ(first.on(file, op(kGetXattr, "one")).at(kGetXattr).text(), "value");
  const auto page_from = [&](uint64_t cookie) {
    return first.on(file, op(kListXattrs, cookie, 24U)).at(kListXattrs).words(6);
  };
  EXPECT_EQ(page_from(0), words_of(uint64_t{1}, 1U, "one", 0U));
  EXPECT_EQ(page_from(1), words_of(uint64_t{2}, 1U, "two", 1U));
  EXPECT_EQ(first.on(file, op(kRemoveXattr, "one")).status, Status::kOk);
  EXPECT_EQ(first.on(file, op(kGetXattr, "one")).status, Status::kNoXattr);
  EXPECT_EQ(first.on(file, op(kAccess, 0x1c0U)).at(kAccess).words(2), (Words{0x1c0, 0x1c0}));
}

}  // namespace
}  // namespace testing_nfs4
