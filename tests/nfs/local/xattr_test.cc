// Extended attributes, and the rights to them.
#include <sys/xattr.h>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

class Xattrs : public StoreTest {
 protected:
  static constexpr Rights kXattrRights = kMayReadXattrs | kMayWriteXattrs | kMayListXattrs;
  using Names = std::vector<std::string>;

  void SetUp() override {
    StoreTest::SetUp();
    if (geteuid() == 0) caller = user(1234, 1234);  // Root would pass every check.
    file = make_file("file");
  }

  Result<void> put(const Handle& handle, std::string_view name, std::string_view value,
                   XattrMode mode = XattrMode::kEither) {
    return on(handle, [&](const FileRef& found) {
      return files->set_xattr(found, name, std::as_bytes(std::span(value)), mode, change);
    });
  }
  Result<std::string> get(const Handle& handle, std::string_view name) {
    const auto value =
        on(handle, [&](const FileRef& found) { return files->get_xattr(found, name); });
    if (!value) return value.error();
    return std::string(reinterpret_cast<const char*>(value->data()), value->size());
  }
  Result<void> erase(const Handle& handle, std::string_view name) {
    return on(handle,
              [&](const FileRef& found) { return files->remove_xattr(found, name, change); });
  }
  Names names(const Handle& handle) {
    return must(on(handle, [&](const FileRef& found) { return files->list_xattrs(found); }));
  }
  Rights xattr_rights(const Handle& handle) {
    return must(
               on(handle, [&](const FileRef& found) { return files->access(found, kXattrRights); }))
        .rights;
  }

  Handle file;
};
INSTANTIATE_TEST_SUITE_P(, Xattrs, testing::Values(kModes[0]), testing::PrintToStringParamName());

TEST_P(Xattrs, AreSetListedAndRemoved) {
  EXPECT_TRUE(must(info(root, kWithLimits)).limits->has_xattrs);
  const std::string long_value(600, 'v');
  must(put(file, "b/c", long_value, XattrMode::kCreate));
  ASSERT_TRUE(is_atomic(change));
  EXPECT_NE(change.before->change, change.after->change);
  must(put(file, "a", ""));
  EXPECT_EQ(must(get(file, "b/c")), long_value);
  EXPECT_EQ(must(get(file, "a")), "");
  EXPECT_EQ(getxattr(path("file").c_str(), "user.b/c", nullptr, 0), 600);
  EXPECT_EQ(names(file), (Names{"a", "b/c"}));

  EXPECT_EQ(failure(put(file, "a", "x", XattrMode::kCreate)), Failure::kExists);
  must(put(file, "a", "y", XattrMode::kReplace));
  EXPECT_EQ(must(get(file, "a")), "y");
  must(erase(file, "a"));
  EXPECT_EQ(failure(get(file, "a")), Failure::kNoAttribute);
  EXPECT_EQ(failure(erase(file, "a")), Failure::kNoAttribute);
  EXPECT_EQ(failure(put(file, "a", "x", XattrMode::kReplace)), Failure::kNoAttribute);
}

TEST_P(Xattrs, RefuseBadNamesAndHugeValues) {
  must(put(file, std::string(250, 'n'), "x"));
  EXPECT_EQ(failure(put(file, std::string(251, 'n'), "x")), Failure::kNameTooLong);
  EXPECT_EQ(failure(put(file, "", "x")), Failure::kBadName);
  EXPECT_EQ(failure(get(file, std::string_view("a\0b", 3))), Failure::kBadName);
  EXPECT_EQ(failure(put(file, "a", std::string(65537, 'v'))), Failure::kAttributeTooLarge);
}

TEST_P(Xattrs, OfOtherNamespacesAreOutOfReach) {
  using enum AclEntry::Tag;
  const Acl acl{{kOwner, 6}, {kOwningGroup, 4}, {kMask, 6}, {kOther, 0}};
  EXPECT_TRUE(must(info(root, kWithLimits)).limits->has_acls);
  must(set_acls(file, &acl));
  EXPECT_EQ(names(file), Names());
  EXPECT_EQ(failure(get(file, "system.posix_acl_access")), Failure::kNoAttribute);
}

TEST_P(Xattrs, FollowTheRightsThatAccessGives) {
  must(put(file, "a", "x"));
  const Handle link =
      must(create(root, "link", {.type = FileType::kSymlink, .link_target = "file"})).handle;
  ASSERT_EQ(mkdir(path("sticky").c_str(), 0), 0);
  ASSERT_EQ(chmod(path("sticky").c_str(), 01777), 0);
  ASSERT_EQ(setxattr(path("sticky").c_str(), "user.a", "x", 1, 0), 0);
  const auto expect_rights = [&](const Handle& handle, Rights expected) {
    EXPECT_EQ(xattr_rights(handle), expected | kMayListXattrs);
    EXPECT_EQ(get(handle, "a").ok(), (expected & kMayReadXattrs) != 0);
    EXPECT_EQ(put(handle, "a", "y").ok(), (expected & kMayWriteXattrs) != 0);
  };
  expect_rights(file, kXattrRights);
  EXPECT_EQ(rights(file) & kXattrRights, 0U);
  expect_rights(link, 0);
  expect_rights(find("sticky"), geteuid() == 0 ? kMayReadXattrs : kXattrRights);
  must(set(file, {.mode = 0400}));
  expect_rights(file, kMayReadXattrs);
  must(set(file, {.mode = 0200}));
  expect_rights(file, kMayWriteXattrs);
  EXPECT_EQ(names(file), Names{"a"});

  must(set(file, {.mode = 0600}));
  policy().read_only = true;
  reload();
  expect_rights(file, kMayReadXattrs);
  EXPECT_EQ(failure(erase(file, "a")), Failure::kReadOnly);
}

TEST_P(Xattrs, OfARemovedFileLastWhileItIsOpen) {
  const OpenFile open = must(open_file(file, DataAccess::kRead));
  must(remove(root, "file"));
  const FileRef removed = must(resolve(file));
  files->keep_alive(removed, open);
  const std::vector value{std::byte{7}};
  must(run(files->set_xattr(removed, "a", value, XattrMode::kEither, change)));
  EXPECT_EQ(must(run(files->get_xattr(removed, "a"))), value);
}

}  // namespace
}  // namespace testing_local
