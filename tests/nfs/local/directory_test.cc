#include <map>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using Tag = AclEntry::Tag;

class Directories : public StoreTest {};
IN_EVERY_MODE(Directories);

TEST_P(Directories, HoldEveryTypeWithExactlyTheModeAskedFor) {
  const mode_t previous = umask(077);
  for (const FileType type :
       {FileType::kRegular, FileType::kDirectory, FileType::kFifo, FileType::kSocket}) {
    const std::string name = std::to_string(static_cast<int>(type));
    const Entry made = must(create(root, name, {type, {.mode = 0776}}));
    EXPECT_TRUE(is_atomic(change));
    EXPECT_EQ(made.attributes.type, type);
    EXPECT_EQ(made.attributes.mode, 0776U);
    EXPECT_EQ(made.attributes.file_id, stat_local(path(name)).st_ino);
    EXPECT_EQ(find(name), made.handle);
    EXPECT_EQ(failure(create(root, name, {type})), Failure::kExists);
  }
  EXPECT_EQ(umask(previous), 077U);
}

TEST_P(Directories, ASymlinkKeepsItsTarget) {
  const std::string target = "../\xff" + std::string(900, 'x');
  const Handle symlink =
      must(create(root, "link", {.type = FileType::kSymlink, .link_target = target})).handle;
  std::string text(kMaxPathBytes, '?');
  const auto room = std::as_writable_bytes(std::span(text));
  text.resize(must(read_link(symlink, room)).bytes);
  EXPECT_EQ(text, target);
  EXPECT_EQ(failure(read_link(root, room)), Failure::kWrongType);
}

TEST_P(Directories, NamesAreAnyBytesUpTo255) {
  const std::string name(kMaxNameBytes, '\xfe');
  const Handle file = make_file(name);
  EXPECT_EQ(find(name), file);
  EXPECT_EQ(failure(create(root, name + "x")), Failure::kNameTooLong);
  EXPECT_EQ(failure(look_up(root, "missing")), Failure::kNotFound);
  EXPECT_TRUE(change.after);
}

TEST_P(Directories, AnExclusiveCreateKnowsItsOwnRepeat) {
  NewFile file{.mode = CreateMode::kExclusive, .verifier = 0xfedcba9876543210};
  const Handle first = must(create(root, "file", file)).handle;
  EXPECT_TRUE(was_new);
  restart();
  EXPECT_EQ(must(create(root, "file", file)).handle, first);
  EXPECT_FALSE(was_new);
  ++file.verifier;
  EXPECT_EQ(failure(create(root, "file", file)), Failure::kExists);
}

TEST_P(Directories, AnExclusiveCreateSetsAllAttributesButTheTimes) {
  const NewFile file{
      .attributes = {.mode = 0640, .size_bytes = 7, .modified = {NewTime::How::kNow}},
      .mode = CreateMode::kExclusive,
      .verifier = 0x0000000500000004};
  const Entry made = must(create(root, "file", file));
  EXPECT_EQ(made.attributes.mode, 0640U);
  EXPECT_EQ(made.attributes.size_bytes, 7U);
  EXPECT_EQ(made.attributes.modified, Time{5});
  EXPECT_EQ(must(create(root, "file", file)).handle, made.handle);
}

TEST_P(Directories, AnUncheckedCreateOfAnExistingFileSetsOnlyItsSize) {
  const Handle file = make_file("file", "text");
  NewFile again{.attributes = {.mode = 0600}, .mode = CreateMode::kUnchecked};
  EXPECT_EQ(must(create(root, "file", again)).attributes.size_bytes, 4U);
  EXPECT_FALSE(was_new);
  again.attributes.size_bytes = 0;
  const Entry entry = must(create(root, "file", again));
  EXPECT_EQ(entry.handle, file);
  EXPECT_EQ(entry.attributes.size_bytes, 0U);
  EXPECT_EQ(entry.attributes.mode, 0644U);
}

TEST_P(Directories, ChangesFailAsTheyDoLocally) {
  const Handle folder = make_directory(root, "folder");
  const Handle file = must(create(folder, "file")).handle;
  EXPECT_EQ(failure(remove_directory(root, "folder")), Failure::kNotEmpty);
  EXPECT_TRUE(is_atomic(change));
  EXPECT_EQ(failure(remove(root, "folder")), Failure::kIsDirectory);
  EXPECT_EQ(failure(remove_directory(folder, "file")), Failure::kNotDirectory);
  EXPECT_EQ(failure(remove(root, "missing")), Failure::kNotFound);
  EXPECT_EQ(failure(rename(root, "folder", folder, "inside")), Failure::kInvalid);
  EXPECT_EQ(failure(link(folder, root, "twin")), Failure::kIsDirectory);
  EXPECT_EQ(failure(create(file, "child")), Failure::kNotDirectory);
  must(rename(folder, "file", folder, "renamed"));
  EXPECT_TRUE(is_atomic(change) && is_atomic(other_change));
  must(rename(folder, "renamed", root, "file"));
  EXPECT_TRUE(is_atomic(change) && is_atomic(other_change));
  must(remove_directory(root, "folder"));
}

TEST_P(Directories, AListingUnderChangeHasEachUnchangedEntryOnce) {
  constexpr int kEntries = 150;
  for (int index = 0; index < kEntries; ++index) {
    ASSERT_EQ(mknod(path("kept" + std::to_string(index)).c_str(), S_IFREG | 0600, 0), 0);
    ASSERT_EQ(mknod(path("gone" + std::to_string(index)).c_str(), S_IFREG | 0600, 0), 0);
  }
  Listing listing;
  for (int page = 0; !must(list(root, listing, 7, Details::kNamesOnly)).end_of_directory; ++page) {
    ASSERT_LT(page, kEntries / 2);
    ASSERT_EQ(unlink(path("gone" + std::to_string(2 * page)).c_str()), 0);
    ASSERT_EQ(unlink(path("gone" + std::to_string(2 * page + 1)).c_str()), 0);
    write_local(path("new" + std::to_string(page)), "");
    if (page == 20) restart();
  }
  std::map<std::string, int> seen;
  for (const Listing::Item& item : listing.items) EXPECT_EQ(++seen[item.name], 1) << item.name;
  for (int index = 0; index < kEntries; ++index) EXPECT_EQ(seen["kept" + std::to_string(index)], 1);
}

TEST_P(Directories, AListingGivesWhatALookUpGives) {
  const Handle folder = make_directory(root, "folder");
  Listing nothing;
  EXPECT_FALSE(must(list(folder, nothing, 0)).end_of_directory);
  make_directory(folder, "inner");
  write_local(path("folder/file"), "text");
  Listing listing;
  EXPECT_TRUE(must(list(folder, listing)).end_of_directory);
  EXPECT_TRUE(must(list(folder, listing)).end_of_directory);
  ASSERT_EQ(listing.items.size(), 4U);
  for (const Listing::Item& item : listing.items) {
    ASSERT_TRUE(item.details);
    EXPECT_EQ(must(attributes(item.details->handle)).file_id, item.file_id);
    EXPECT_EQ(must(look_up(folder, item.name)).handle, item.details->handle);
  }
}

class Metadata : public StoreTest {};
IN_EVERY_MODE(Metadata);

TEST_P(Metadata, TimesKeepTheirNanoseconds) {
  const Handle file = make_file("file");
  const Time accessed{1'000'000'000, 1};
  const Time modified{2'000'000'000, 999'999'999};
  must(set(file, {.size_bytes = 9,
                  .accessed = {NewTime::How::kGiven, accessed},
                  .modified = {NewTime::How::kGiven, modified}}));
  EXPECT_EQ(change.before->size_bytes, 0U);
  EXPECT_EQ(change.after->accessed, accessed);
  EXPECT_EQ(change.after->modified, modified);
  must(set(file, {.accessed = {NewTime::How::kNow}}));
  EXPECT_GT(change.after->accessed.seconds, accessed.seconds);
  EXPECT_EQ(change.after->modified, modified);
  EXPECT_EQ(failure(set(file, {.modified = {NewTime::How::kGiven, {0, UTIME_NOW}}})),
            Failure::kInvalid);
}

TEST_P(Metadata, AGuardMustMatch) {
  const Handle file = make_file("file");
  const Time changed = must(attributes(file)).changed;
  EXPECT_EQ(failure(set(file, {.mode = 0600}, Time{changed.seconds - 1, changed.nanoseconds})),
            Failure::kGuardMismatch);
  EXPECT_EQ(change.after->mode, 0644U);
  must(set(file, {.mode = 0600}, changed));
  EXPECT_EQ(change.after->mode, 0600U);
}

TEST_P(Metadata, AccessFollowsTheMode) {
  const Handle file = make_file("file");
  EXPECT_EQ(rights(file), kMayRead | kMayModify | kMayExtend);
  ASSERT_EQ(chmod(path("file").c_str(), 0700), 0);
  EXPECT_EQ(rights(file), kMayRead | kMayModify | kMayExtend | kMayExecute);
  EXPECT_EQ(rights(root), kMayRead | kMayLookUp | kMayModify | kMayExtend | kMayDelete);
}

TEST_P(Metadata, AclsAreStoredInheritedAndRemoved) {
  const Handle folder = make_directory(root, "folder", 0750);
  const Acls plain = acls(folder);
  ASSERT_EQ(plain.access.size(), 3U);
  EXPECT_EQ(plain.access[1].permissions, 5);
  EXPECT_TRUE(plain.defaults.empty());

  const Acl unordered{{Tag::kOther, 0},
                      {Tag::kUser, 6, geteuid()},
                      {Tag::kMask, 7},
                      {Tag::kOwner, 7},
                      {Tag::kOwningGroup, 5}};
  EXPECT_EQ(must(set_acls(folder, &unordered, &unordered)).mode, 0770U);
  const Entry file = must(create(folder, "file", {.attributes = {.mode = 0666}}));
  EXPECT_EQ(file.attributes.mode, 0660U);
  const Acl inherited = acls(file.handle).access;
  ASSERT_EQ(inherited.size(), 5U);
  EXPECT_EQ(inherited[1].tag, Tag::kUser);
  EXPECT_EQ(inherited[1].id, geteuid());

  const Acl none;
  const Acl incomplete{{Tag::kOwner, 7}};
  EXPECT_EQ(failure(set_acls(file.handle, &incomplete)), Failure::kInvalid);
  must(set_acls(file.handle, &unordered, &none));
  must(set_acls(folder, nullptr, &none));
  const Acls left = acls(folder);
  EXPECT_EQ(left.access.size(), 5U);
  EXPECT_TRUE(left.defaults.empty());
}

TEST_P(Metadata, UsageAndLimitsAreTheFileSystems) {
  const FileInfo both = must(info(root, kWithUsage | kWithLimits));
  EXPECT_FALSE(both.acls);
  EXPECT_GT(both.usage.value().free_bytes, 0U);
  EXPECT_GE(both.usage->total_bytes, both.usage->free_bytes);
  const Limits limits = both.limits.value();
  EXPECT_EQ(limits.max_name_bytes, 255U);
  EXPECT_GT(limits.max_file_bytes, uint64_t{1} << 40);
}

}  // namespace
}  // namespace testing_local
