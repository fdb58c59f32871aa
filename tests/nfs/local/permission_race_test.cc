// Permissions that change at the worst moment: while the server is asking about them.
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {
namespace {

class PermissionRaces : public WatchedStoreTest {
 protected:
  using Step = std::function<void()>;

  // A file that is being written, whose time of change therefore tells nothing.
  Handle written_file(const char* name, mode_t mode) {
    caller = user(geteuid(), getegid());
    const Handle file = make_file(name, "text", mode);
    caller = another_user_if_possible();
    return file;
  }

  bool may_modify(const Handle& file) { return (rights(file) & kMayModify) != 0; }

  // The kernel judges the file as it is between `before` and `after`.
  bool may_modify_between(const Handle& file, const Step& before, const Step& after) {
    int steps = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (steps == 0 && call.number == SYS_faccessat2) {
        ++steps;
        before();
      } else if (steps == 1 && call.number != SYS_faccessat2) {
        ++steps;
        after();
      }
      return 0;
    };
    const bool allowed = judged_by(judge, [&] { return may_modify(file); });
    if (steps == 1) after();
    return allowed;
  }

  void expect_refused(const Handle& file) {
    EXPECT_FALSE(may_modify(file));
    const bool is_owner = caller.credentials->uid == geteuid();  // An owner may always write.
    EXPECT_EQ(failure(write(file, "!")),
              is_owner ? std::nullopt : std::optional(Failure::kAccessDenied));
  }

  Step setting_mode(const char* name, mode_t mode) {
    return [=, this] { EXPECT_EQ(chmod(path(name).c_str(), mode), 0); };
  }
};
IN_MODES(PermissionRaces, kInMemory, kSearchedOnDisk);

TEST_P(PermissionRaces, AnAclThatComesAndGoesLeavesNoRight) {
  watch([this] {
    constexpr const char* kName = "system.posix_acl_access";
    constexpr uint32_t kNoId = UINT32_MAX;
    const Handle file = written_file("file", 0460);
    const uint16_t for_owner = geteuid() == 0 ? 4 : 6;
    const struct {
      posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
      std::array<posix_acl_xattr_entry, 5> entries;
    } acl{.entries = {{{ACL_USER_OBJ, for_owner, kNoId},
                       {ACL_USER, 6, another_uid_if_possible()},
                       {ACL_GROUP_OBJ, 6, kNoId},
                       {ACL_MASK, 6, kNoId},
                       {ACL_OTHER, 0, kNoId}}}};
    const auto grant = [&] {
      EXPECT_EQ(setxattr(path("file").c_str(), kName, &acl, sizeof acl, 0), 0);
    };
    const auto revoke = [&] {
      EXPECT_EQ(removexattr(path("file").c_str(), kName), 0);
      setting_mode("file", 0460)();
    };
    EXPECT_TRUE(may_modify_between(file, grant, revoke));
    expect_refused(file);
  });
}

TEST_P(PermissionRaces, AModeThatComesAndGoesLeavesNoTrace) {
  watch([this] {
    const Handle closed = written_file("closed", 0444);
    EXPECT_TRUE(
        may_modify_between(closed, setting_mode("closed", 0666), setting_mode("closed", 0444)));
    expect_refused(closed);
    const Handle open = written_file("open", 0666);
    EXPECT_FALSE(may_modify_between(open, setting_mode("open", 0444), setting_mode("open", 0666)));
    EXPECT_TRUE(may_modify(open));
  });
}

TEST_P(PermissionRaces, AnOwnerThatComesAndGoesLeavesNoRight) {
  watch([this] {
    // An ordinary user cannot give a file away, and gets the right from the mode alone.
    const mode_t mode = geteuid() == 0 ? 0644 : 0444;
    const Handle file = written_file("file", mode);
    const auto setting_owner = [this](uint32_t uid, mode_t with_mode) {
      return [=, this] {
        EXPECT_EQ(chown(path("file").c_str(), uid, getegid()), 0);
        setting_mode("file", with_mode)();
      };
    };
    EXPECT_TRUE(may_modify_between(file, setting_owner(another_uid_if_possible(), 0644),
                                   setting_owner(geteuid(), mode)));
    expect_refused(file);
  });
}

TEST_P(PermissionRaces, OpeningDespiteTheModeKeepsAModeThatIsSetMeanwhile) {
  watch([this] {
    write_local(path("file"), "text");
    setting_mode("file", 0444)();
    const Handle file = find("file");
    int opens = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (call.number != SYS_openat) return 0;
      if (++opens == 2) setting_mode("file", 0600)();
      return opens == 1 ? EACCES : 0;  // As the kernel tells any server but root.
    };
    must(judged_by(judge, [&] { return write(file, "next"); }));
    EXPECT_EQ(stat_local(path("file")).st_mode & ALLPERMS, 0600U);
  });
}

class RememberedAnswers : public PermissionRaces {};
IN_MODES(RememberedAnswers, kInMemory);

TEST_P(RememberedAnswers, ServeAWriterButEndThoughTheFileShowsNoChange) {
  watch([this] {
    const Handle file = written_file("file", 0666);
    const auto write_and_ask = [&] {
      must(write(file, "x"));
      EXPECT_TRUE(may_modify(file));
    };
    write_and_ask();
    size_t rounds_that_ask = 0;
    for (int round = 0; round < 50; ++round) {
      if (count_calls(SYS_faccessat2, write_and_ask) != 0) ++rounds_that_ask;
    }
    EXPECT_LE(rounds_that_ask, 5U);

    const auto as_if_immutable = [](const SystemCalls::Call& call) {
      return call.number == SYS_faccessat2 ? EPERM : 0;
    };
    EXPECT_TRUE(
        judged_by(as_if_immutable, [&] { return eventually([&] { return !may_modify(file); }); }));
  });
}

}  // namespace
}  // namespace testing_local
