// Open files that outlast the call that opened them.
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

class Opens : public StoreTest {
 protected:
  Result<std::string> read_through(const FileRef& file, const OpenFile& open) {
    std::string text(100, '?');
    const auto got = run(files->read(file, open, 0, std::as_writable_bytes(std::span(text))));
    if (!got) return got.error();
    return text.substr(0, got->bytes);
  }

  Result<DataWritten> append_through(const Handle& handle, const OpenFile& open, uint64_t offset) {
    const std::array byte{std::byte{'!'}};
    return on(handle, [&](const FileRef& file) {
      return files->write(file, open, offset, byte, Stability::kFileSync, change);
    });
  }
};
IN_EVERY_MODE(Opens);

TEST_P(Opens, KeepARemovedFileUsable) {
  const Handle file = make_file("file", "text");
  const OpenFile open = must(open_file(file, DataAccess::kReadWrite));
  must(remove(root, "file"));
  EXPECT_EQ(failure(read(file)), Failure::kStale);
  must(append_through(file, open, 4));
  ASSERT_TRUE(is_atomic(change));
  EXPECT_EQ(change.before->size_bytes, 4U);
  EXPECT_EQ(must(read_through(must(resolve(file)), open)), "text!");
}

TEST_P(Opens, SeeWhatWasWrittenSince) {
  const Handle handle = make_file("file", "text");
  const FileRef file = must(resolve(handle));
  const OpenFile open =
      must(run(files->open(file, DataAccess::kRead, DataAccess::kNone, OpenFor::kData)));
  must(write(handle, " and more", 4));
  EXPECT_EQ(must(read_through(file, open)), "text and more");
}

TEST_P(Opens, ServeOnlyTheirOwnFileAccessAndPurpose) {
  const Handle file = make_file("file", "text");
  const Handle other = make_file("other", "text");
  const OpenFile reader = must(open_file(file, DataAccess::kRead));
  const OpenFile writer = must(open_file(file, DataAccess::kWrite));
  const OpenFile locker = must(open_for_locks(file, DataAccess::kReadWrite));
  EXPECT_EQ(failure(append_through(file, reader, 4)), Failure::kAccessDenied);
  EXPECT_EQ(failure(append_through(file, locker, 4)), Failure::kAccessDenied);
  EXPECT_EQ(failure(read_through(must(resolve(file)), writer)), Failure::kAccessDenied);
  EXPECT_EQ(failure(append_through(other, writer, 4)), Failure::kBadHandle);
  policy().read_only = true;
  reload();
  EXPECT_EQ(failure(append_through(file, writer, 4)), Failure::kReadOnly);
  EXPECT_EQ(read_local(path("file")) + read_local(path("other")), "texttext");
}

TEST_P(Opens, ConflictAcrossExports) {
  const Handle folder = make_directory(root, "folder", 0777);
  const Handle file = must(create(folder, "file", {.attributes = {.mode = 0666}})).handle;
  settings.exports.push_back({.name = "/data/folder", .path = path("folder")});
  reload();
  const OpenFile held = must(open_file(file, DataAccess::kRead, DataAccess::kWrite));
  const Handle same_file = must(look_up(must(mount("/data/folder")), "file")).handle;
  EXPECT_EQ(failure(write(same_file, "x")), Failure::kShareDenied);
}

TEST_P(Opens, ConflictWhereOneDeniesTheOthersAccess) {
  const Handle file = make_file("file", "text");
  const auto access_of = [](unsigned bits) { return static_cast<DataAccess>(bits & 3); };
  for (unsigned first = 0; first < 16; ++first) {
    const OpenFile held = must(open_file(file, access_of(first), access_of(first >> 2)));
    for (unsigned second = 0; second < 16; ++second) {
      const bool conflicts = ((first & second >> 2) | (second & first >> 2)) != 0;
      EXPECT_EQ(failure(open_file(file, access_of(second), access_of(second >> 2))),
                conflicts ? std::optional(Failure::kShareDenied) : std::nullopt)
          << first << " " << second;
    }
  }
}

TEST_P(Opens, DenyWritesAndTruncationsUntilTheyEnd) {
  const Handle file = make_file("file", "text");
  {
    const OpenFile held = must(open_file(file, DataAccess::kRead, DataAccess::kWrite));
    EXPECT_EQ(failure(write(file, "x")), Failure::kShareDenied);
    EXPECT_EQ(failure(set(file, {.size_bytes = 0})), Failure::kShareDenied);
    EXPECT_EQ(must(read(file)), "text");
  }
  must(write(file, "n"));
}

}  // namespace
}  // namespace testing_local
