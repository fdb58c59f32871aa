#include "tests/lab/exports/fixture.h"

namespace lab {
namespace {

template <class Action>
auto as(const User& user, Action action) {
  const ActingAs acting(user);
  return action();
}

TEST_P(Exports, NewFilesAreTheCallers) {
  const ActingAs acting(kAlice);
  ASSERT_EQ(put("file", ""), 0);
  ASSERT_EQ(mkdir("folder", 0755), 0);
  ASSERT_EQ(symlink("file", "link"), 0);
  ASSERT_EQ(mkfifo("fifo", 0600), 0);
  for (const char* name : {"file", "folder", "link", "fifo"}) {
    EXPECT_EQ(owner_of(on_disk(name)), "1001:1001") << name;
  }
  EXPECT_EQ(error_of(chown("file", -1, kTeam)), 0);
  EXPECT_EQ(error_of(chown("file", -1, kBob.gid)), EPERM);
  EXPECT_EQ(error_of(chown("file", kBob.uid, -1)), EPERM);
}

TEST_P(Exports, RootSquashTakesOnlyRoot) {
  enter("root-squash");
  ASSERT_EQ(put(on_disk("secret"), "secret", 0660), 0);
  EXPECT_EQ(get("secret"), "EACCES");
  EXPECT_EQ(as({1001, 1001, {0}}, [] { return get("secret"); }), "EACCES");
  ASSERT_EQ(put("roots", ""), 0);
  ASSERT_EQ(as(kAlice, [] { return put("alices", ""); }), 0);
  EXPECT_EQ(owner_of(on_disk("roots")), "65534:65534");
  EXPECT_EQ(owner_of(on_disk("alices")), "1001:1001");
  EXPECT_EQ(error_of(chown("alices", 0, 0)), EPERM);
  EXPECT_EQ(error_of(mknod("device", S_IFCHR | 0666, 0x103)), EPERM);
}

TEST_P(Exports, AllSquashTakesEverybodyAndTheirGroups) {
  enter("all-squash");
  ASSERT_EQ(put(on_disk("teams"), "secret", 0660), 0);
  ASSERT_EQ(chown(on_disk("teams").c_str(), kAlice.uid, kTeam), 0);
  const ActingAs acting(kAlice);
  EXPECT_EQ(get("teams"), "EACCES");
  ASSERT_EQ(put("file", "data"), 0);
  EXPECT_EQ(owner_of(on_disk("file")), "3000:3001");
}

TEST_P(Exports, AReadOnlyExportChangesNothing) {
  enter("read-only");
  ASSERT_EQ(put(on_disk("file"), "kept", 0666), 0);
  EXPECT_EQ(get("file"), "kept");
  EXPECT_EQ(put("new", ""), EROFS);
  EXPECT_EQ(put("file", "lost"), EACCES);  // The client's reading of ACCESS.
  EXPECT_EQ(error_of(mkdir("new", 0777)), EROFS);
  EXPECT_EQ(error_of(chmod("file", 0)), EROFS);
  EXPECT_EQ(error_of(unlink("file")), EROFS);
  EXPECT_EQ(error_of(rename("file", "new")), EROFS);
  EXPECT_EQ(get(on_disk("file")), "kept");
}

TEST_P(Exports, AStickyDirectoryProtectsOthersFiles) {
  ASSERT_EQ(mkdir("shared", 01777), 0);
  ASSERT_EQ(as(kAlice, [] { return put("shared/file", "", 0666); }), 0);
  EXPECT_EQ(as(kBob, [] { return error_of(unlink("shared/file")); }), EPERM);
  EXPECT_EQ(as(kBob, [] { return error_of(rename("shared/file", "mine")); }), EPERM);
  EXPECT_EQ(as(kAlice, [] { return error_of(unlink("shared/file")); }), 0);
}

TEST_P(Exports, ASetgidDirectoryPassesOnItsGroup) {
  ASSERT_EQ(chown(".", 0, kTeam), 0);
  ASSERT_EQ(chmod(".", 02777), 0);
  const ActingAs acting(kAlice);
  ASSERT_EQ(put("file", ""), 0);
  ASSERT_EQ(mkdir("folder", 0750), 0);
  EXPECT_EQ(owner_of(on_disk("file")), "1001:2000");
  EXPECT_EQ(owner_of(on_disk("folder")), "1001:2000");
  EXPECT_EQ(mode_of(on_disk("folder")), 02750U);
}

TEST_P(Exports, WritingTruncatingAndGivingAwayClearSetuid) {
  for (const char* name : {"written", "truncated", "given"}) {
    ASSERT_EQ(put(name, "program"), 0);
    ASSERT_EQ(chmod(name, 06777), 0);
  }
  EXPECT_EQ(as(kBob, [] { return put("written", "changed"); }), 0);
  EXPECT_EQ(as(kBob, [] { return error_of(truncate("truncated", 1)); }), 0);
  EXPECT_EQ(error_of(chown("given", kBob.uid, kBob.gid)), 0);
  EXPECT_EQ(mode_of(on_disk("written")), 0777U);
  EXPECT_EQ(mode_of(on_disk("given")), 0777U);
  // Ours does as a local truncation does. The kernel's server leaves the bits.
  if (is_ours()) {
    EXPECT_EQ(mode_of(on_disk("truncated")), 0777U);
  }
}

TEST_P(Exports, AnOwnerWritesTheFileThatItCreatedReadOnly) {
  {
    const ActingAs acting(kAlice);
    const io::Fd file = open_file("file", O_RDWR | O_CREAT | O_EXCL | O_DIRECT, 0);
    EXPECT_EQ(error_of(write(file.get(), "written", 7)), 0);
    EXPECT_EQ(error_of(ftruncate(file.get(), 5)), 0);
    EXPECT_EQ(reread(file), "writt");
    EXPECT_EQ(put("file", "again"), EACCES);
  }
  EXPECT_EQ(get(on_disk("file")), "writt");
  EXPECT_EQ(mode_of(on_disk("file")), 0U);
}

TEST_P(Exports, AProgramThatMayOnlyBeExecutedRuns) {
  ASSERT_EQ(put(on_disk("echo"), get("/usr/bin/echo"), 0711), 0);
  EXPECT_EQ(run("setpriv --reuid bob --regid bob --clear-groups ./echo ran"), "ran\n");
  EXPECT_EQ(as(kBob, [] { return get("echo"); }), "EACCES");
}

// The client checks only at open, so what refuses Bob here is the server.
TEST_P(Exports, OneUsersOpenFileIsNotLentToAnother) {
  ASSERT_EQ(as(kAlice, [] { return put("file", "hers", 0666); }), 0);
  const auto open_it = [] { return open_file("file", O_RDWR | O_DIRECT); };
  const io::Fd hers = as(kAlice, open_it);
  const io::Fd his = as(kBob, open_it);
  ASSERT_EQ(reread(his), "hers");
  ASSERT_EQ(as(kAlice, [] { return chmod("file", 0600); }), 0);
  EXPECT_EQ(error_of(pwrite(hers.get(), "H", 1, 0)), 0);
  EXPECT_EQ(reread(hers), "Hers");
  EXPECT_EQ(reread(his), "EACCES");
  EXPECT_EQ(error_of(pwrite(his.get(), "his", 3, 0)), EACCES);
}

TEST_P(Exports, AclsAreSetShownCopiedAndObeyed) {
  const std::string acl = "user::rw-\nuser:1002:r--\ngroup::---\nmask::r--\nother::---\n\n";
  ASSERT_EQ(put("file", "shared", 0600), 0);
  EXPECT_EQ(
      run("setfacl -m u:bob:r file && cp -p file copy && getfacl -cnp copy " + on_disk("copy")),
      acl + acl);
  EXPECT_EQ(as(kBob, [] { return get("copy"); }), "shared");
  EXPECT_EQ(as(kAlice, [] { return get("copy"); }), "EACCES");
  EXPECT_EQ(run("setfacl -b copy && getfacl -cn copy"), "user::rw-\ngroup::---\nother::---\n\n");
  EXPECT_EQ(as(kBob, [] { return get("copy"); }), "EACCES");
}

TEST_P(Exports, ADefaultAclOverridesTheUmask) {
  ASSERT_EQ(run("setfacl -m d:u::rwx,d:g::rwx,d:o::-,d:u:bob:rx ."), "");
  umask(027);
  ASSERT_EQ(put("file", "shared", 0666), 0);
  ASSERT_EQ(mkdir("folder", 0777), 0);
  ASSERT_EQ(put("folder/deeper", "shared", 0666), 0);
  EXPECT_EQ(mode_of(on_disk("file")), 0660U);
  EXPECT_EQ(mode_of(on_disk("folder")), 0770U);
  EXPECT_EQ(as(kBob, [] { return get("folder/deeper"); }), "shared");
  EXPECT_EQ(run("setfacl -k folder && getfacl -cdp folder " + on_disk("folder")), "");
}

// Ours gets one that is too long for an inline message, in either direction. Linux 6.1's own
// server fails on that over RDMA.
TEST_P(Exports, ALongAclTravelsWhole) {
  const int count = is_ours() ? 400 : 40;
  std::string entries = "u:5000:r";
  for (int uid = 5001; uid < 5000 + count; ++uid) entries += ",u:" + std::to_string(uid) + ":r";
  ASSERT_EQ(put("file", ""), 0);
  ASSERT_EQ(run("setfacl -m " + entries + " file && cp -p " + on_disk("file ") + on_disk("copy")),
            "");
  EXPECT_EQ(run("getfacl -cn copy | /busybox grep -c '^user:5...:r--$'"),
            std::to_string(count) + "\n");
}

}  // namespace
}  // namespace lab
