#include "nfs/local/handles/handle_format.h"
#include "nfs/local/handles/inode_search.h"
#include "nfs/local/identity/group_cache.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

class Handles : public StoreTest {
 protected:
  static void move(const std::string& from, const std::string& to) {
    ASSERT_EQ(::rename(from.c_str(), to.c_str()), 0);
  }
};
IN_EVERY_MODE(Handles);

TEST_P(Handles, SurviveRenamesAndRestarts) {
  const Handle outer = make_directory(root, "outer");
  const Handle inner = make_directory(outer, "inner");
  const Handle file = make_file("file", "kept");
  must(rename(root, "file", inner, "moved"));
  EXPECT_EQ(must(look_up(inner, "moved")).handle, file);

  move(path("outer/inner"), path("inner"));
  EXPECT_EQ(must(look_up(inner, "..")).handle, root);
  stop();
  move(path("inner"), path("outer/again"));
  move(path("outer/again/moved"), path("outer/again/renamed"));
  restart();
  EXPECT_EQ(must(read(file)), "kept");
  EXPECT_EQ(must(look_up(inner, "..")).handle, outer);
}

TEST_P(Handles, OfFilesThatMovedTogetherTakeOneSearch) {
  const io::Fd folder(open(top.c_str(), O_RDONLY));
  const uint64_t root_inode = stat_local(top).st_ino;
  int scans = 0;
  nfs::local::InodeSearch inode_search(folder.get(), root_inode, [&](int) {
    ++scans;
    return Result<void>();
  });
  for (int i = 0; i < 20; ++i) write_local(path(std::to_string(i)), "");
  std::vector<uint64_t> inodes;
  for (int i = 0; i < 20; ++i) {
    inodes.push_back(stat_local(path(std::to_string(i))).st_ino);
    inode_search.remember(inodes.back(), root_inode, "outdated");
  }
  for (const uint64_t inode : inodes)
    must(inode_search.find(Handle(), inode, [](int) { return Result<void>(); }));
  EXPECT_EQ(scans, 1);
}

TEST_P(Handles, AreTheSameUnderEveryNameAndOutliveOne) {
  const Handle file = make_file("first", "text");
  const Handle folder = make_directory(root, "folder");
  EXPECT_EQ(must(link(file, folder, "second")).links, 2U);
  EXPECT_EQ(must(look_up(folder, "second")).handle, file);
  EXPECT_EQ(find("first"), file);
  must(remove(root, "first"));
  EXPECT_EQ(must(read(file)), "text");
  restart();
  EXPECT_EQ(must(attributes(file)).links, 1U);
}

TEST_P(Handles, GoStaleEvenWhileTheFileIsHeldOpen) {
  const Handle by_client = make_file("a", "text");
  const Handle locally = make_file("b", "text");
  const Handle replaced = make_file("c", "text");
  const Handle folder = make_directory(root, "d");
  const io::Fd held(open(path("a").c_str(), O_RDONLY));
  must(remove(root, "a"));
  ASSERT_EQ(unlink(path("b").c_str()), 0);
  make_file("new");
  must(rename(root, "new", root, "c"));
  ASSERT_EQ(rmdir(path("d").c_str()), 0);
  for (const Handle& gone : {by_client, locally, replaced, folder}) {
    EXPECT_EQ(failure(attributes(gone)), Failure::kStale);
    EXPECT_EQ(failure(write(gone, "x")), Failure::kStale);
  }
}

TEST_P(Handles, NeverNameALaterFileWithTheSameInodeNumber) {
  std::vector<Handle> earlier;
  for (int round = 0; round < 10; ++round) {
    write_local(path("file"), "text");
    Listing listing;  // Unlike a look-up, it leaves the file closed, and its number free.
    must(list(root, listing));
    for (const Handle& old : earlier) EXPECT_EQ(failure(attributes(old)), Failure::kStale);
    for (const Listing::Item& item : listing.items) {
      if (item.name == "file") earlier.push_back(item.details->handle);
    }
    ASSERT_EQ(unlink(path("file").c_str()), 0);
  }
  EXPECT_EQ(earlier.size(), 10U);
}

TEST_P(Handles, OfADirectoryMovedOutOfTheExportAreStale) {
  const Handle outer = make_directory(root, "outer");
  const Handle inner = make_directory(outer, "inner");
  move(path("outer"), scratch + "/outside");
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(failure(look_up(outer, "..")), Failure::kStale);
    EXPECT_EQ(failure(attributes(inner)), Failure::kStale);
    EXPECT_EQ(failure(create(inner, "file")), Failure::kStale);
    restart();
  }
}

TEST_P(Handles, AreRefusedWithAnyByteChanged) {
  const Handle file = make_file("file");
  const std::vector<std::byte> good(file.bytes().begin(), file.bytes().end());
  for (size_t at = 0; at < good.size(); ++at) {
    std::vector<std::byte> changed = good;
    changed[at] ^= std::byte{1};
    const bool in_export_id = at >= 4 && at < 12;
    EXPECT_EQ(failure(attributes(Handle(changed))),
              in_export_id ? Failure::kStale : Failure::kBadHandle);
    EXPECT_EQ(failure(attributes(Handle(std::span(good).first(at)))), Failure::kBadHandle);
  }
  EXPECT_EQ(failure(link(Handle(), root, "name")), Failure::kBadHandle);
  EXPECT_EQ(failure(rename(root, "file", Handle(), "name")), Failure::kBadHandle);
}

TEST_P(Handles, FollowTheirExportThroughConfChanges) {
  const Handle file = make_file("file", "text");
  ASSERT_EQ(mkdir((scratch + "/other").c_str(), 0755), 0);
  settings.exports.insert(settings.exports.begin(), {.name = "/other", .path = scratch + "/other"});
  restart();
  EXPECT_EQ(must(read(file)), "text");

  settings.exports.back().path = scratch + "/other";
  reload();
  EXPECT_EQ(failure(read(file)), Failure::kStale);
  settings.exports.back().path = top;
  reload();
  EXPECT_EQ(must(read(file)), "text");
}

TEST_P(Handles, OpenWhateverPrivilegesTheServerHasLater) {
  const Handle file = make_file("file", "text");
  const auto key = must(nfs::local::HandleKey::load_or_create(settings.state_dir));
  nfs::local::HandleFields fields = decode_handle(file, key).value();
  for (const KernelHandles later : {KernelHandles::kFull, KernelHandles::kCompareOnly}) {
    stop();
    kernel_handles = later;
    restart();
    // Leaving a sandbox with no handles at all changes the export's id, but a birth time must still
    // do as proof: an overlay's files have those until the kernel is upgraded.
    if (GetParam().kernel_handles == KernelHandles::kUnused) {
      fields.export_id = nfs::local::claimed_export(root);
    }
    EXPECT_EQ(must(read(encode_handle(fields, key))), "text");
  }
}

class Confinement : public StoreTest {};
IN_EVERY_MODE(Confinement);

TEST_P(Confinement, TheRootIsItsOwnParent) {
  const Entry parent = must(look_up(root, ".."));
  EXPECT_EQ(parent.handle, root);
  Listing listing;
  must(list(root, listing));
  ASSERT_EQ(listing.items.size(), 2U);
  for (const Listing::Item& item : listing.items) {
    EXPECT_EQ(item.details->handle, root);
    EXPECT_EQ(item.file_id, parent.attributes.file_id);
  }
}

TEST_P(Confinement, ANameIsOneComponent) {
  const Handle file = make_file("file");
  using namespace std::string_view_literals;
  for (const std::string_view name : {"../state"sv, "/"sv, "./file"sv, ""sv, "file\0x"sv}) {
    EXPECT_EQ(failure(look_up(root, name)), Failure::kBadName);
    EXPECT_EQ(failure(create(root, name)), Failure::kBadName);
    EXPECT_EQ(failure(remove(root, name)), Failure::kBadName);
    EXPECT_EQ(failure(link(file, root, name)), Failure::kBadName);
    EXPECT_EQ(failure(rename(root, "file", root, name)), Failure::kBadName);
  }
  EXPECT_EQ(failure(create(root, "..")), Failure::kExists);
  EXPECT_EQ(failure(remove_directory(root, "..")), Failure::kAccessDenied);
  EXPECT_EQ(failure(rename(root, "..", root, "x")), Failure::kNotPermitted);
}

TEST_P(Confinement, SymlinksAreNeverFollowed) {
  const std::string outside = scratch + "/outside";
  write_local(outside, "private");
  const struct stat before = stat_local(outside);
  ASSERT_EQ(symlink(outside.c_str(), path("to-file").c_str()), 0);
  ASSERT_EQ(symlink(scratch.c_str(), path("to-folder").c_str()), 0);
  const Handle to_file = find("to-file");

  EXPECT_EQ(failure(read(to_file)), Failure::kIsSymlink);
  EXPECT_EQ(failure(write(to_file, "x")), Failure::kIsSymlink);
  EXPECT_EQ(failure(set(to_file, {.size_bytes = 0})), Failure::kIsSymlink);
  must(set(to_file, {.mode = 0777, .modified = {NewTime::How::kGiven, {5, 0}}}));
  EXPECT_EQ(must(link(to_file, root, "again")).type, FileType::kSymlink);
  const NewFile truncating{.attributes = {.size_bytes = 0}, .mode = CreateMode::kUnchecked};
  EXPECT_EQ(failure(create(root, "to-file", truncating)), Failure::kExists);
  EXPECT_EQ(failure(look_up(find("to-folder"), "outside")), Failure::kSymlinkNotDirectory);
  EXPECT_EQ(failure(mount("/data/to-folder")), Failure::kAccessDenied);

  const struct stat after = stat_local(outside);
  EXPECT_EQ(after.st_mode, before.st_mode);
  EXPECT_EQ(after.st_mtime, before.st_mtime);
  EXPECT_EQ(after.st_nlink, 1U);
  EXPECT_EQ(read_local(outside), "private");
}

TEST_P(Confinement, MountPathsStayInside) {
  const Handle inner = make_directory(make_directory(root, "a"), "b");
  EXPECT_EQ(must(mount("//data/./a/b/")), inner);
  EXPECT_EQ(failure(mount("/data/missing")), Failure::kNotFound);
  for (const char* outside : {"/", "", "/dat", "/database", "/data/..", "/data/a/../.."}) {
    EXPECT_EQ(failure(mount(outside)), Failure::kAccessDenied) << outside;
  }
}

TEST_P(Confinement, EachExportHasItsOwnPolicy) {
  const Handle folder = make_directory(root, "folder", 0777);
  const Handle file = must(create(folder, "file", {.attributes = {.mode = 0666}})).handle;
  settings.exports.push_back({.name = "/data/folder", .path = path("folder"), .read_only = true});
  reload();
  const Handle guarded = must(mount("/data/folder"));
  const Handle same_file = must(look_up(guarded, "file")).handle;
  must(write(file, "text"));
  EXPECT_EQ(must(read(same_file)), "text");
  EXPECT_EQ(rights(same_file), kMayRead);
  EXPECT_EQ(failure(write(same_file, "x")), Failure::kReadOnly);
  EXPECT_EQ(failure(set(same_file, {.mode = 0})), Failure::kReadOnly);
  EXPECT_EQ(failure(set_acls(same_file, nullptr)), Failure::kReadOnly);
  EXPECT_EQ(failure(create(guarded, "new")), Failure::kReadOnly);
  EXPECT_EQ(failure(remove(guarded, "file")), Failure::kReadOnly);
  EXPECT_EQ(failure(link(same_file, root, "writable")), Failure::kCrossDevice);
  EXPECT_EQ(failure(rename(folder, "file", guarded, "x")), Failure::kCrossDevice);
  EXPECT_EQ(failure(open_for_locks(same_file, DataAccess::kWrite)), Failure::kReadOnly);
  EXPECT_TRUE(open_for_locks(same_file, DataAccess::kRead));
}

TEST_P(Confinement, ClientsAndPortsAreCheckedOnEveryCall) {
  const Handle file = make_file("file", "text");
  caller.peer = *io::Address::parse("192.0.2.7");
  EXPECT_EQ(failure(read(file)), Failure::kAccessDenied);
  EXPECT_EQ(failure(mount("/data")), Failure::kAccessDenied);
  policy().clients.networks.push_back({caller.peer.host()});
  policy().secure = true;
  reload();
  EXPECT_EQ(must(read(file)), "text");
  caller.privileged_port = false;
  EXPECT_EQ(failure(read(file)), Failure::kAccessDenied);
}

TEST_P(Confinement, AFailedReloadChangesNothing) {
  settings.exports = {{.name = "/proc", .path = "/proc"}};
  const auto reloaded = store->reload(settings.exports);
  ASSERT_FALSE(reloaded);
  EXPECT_EQ(std::string(reloaded.error().message()).find("export /proc: "), 0U);
  EXPECT_EQ(files->exports().size(), 1U);
  must(create(root, "file"));
}

TEST_P(Confinement, AnExposedKeyIsPointedOut) {
  const auto mentions_key = [&] {
    const std::vector<std::string> lines = store->notices();
    return std::any_of(lines.begin(), lines.end(), [](const std::string& line) {
      return line.find("move state_dir") != std::string::npos;
    });
  };
  EXPECT_FALSE(mentions_key());
  policy().path = scratch;
  reload();
  EXPECT_TRUE(mentions_key());
  policy().identities = {.squash = Squash::kRoot, .anon_uid = 0};
  reload();
  EXPECT_TRUE(mentions_key());
}

class GroupLookUps : public StoreTest {
 protected:
  using GroupCache = nfs::local::GroupCache;

  static io::Task<> fetch(GroupCache& cache, GroupCache::Groups& groups) {
    groups = co_await cache.fetch(0);
  }
  static io::Task<> hold_the_thread(std::atomic<bool>& released) {
    auto hold = [&] { released.wait(false); };
    co_await io::offload(hold);
  }
  static io::Task<> release(std::atomic<bool>& released) {
    released = true;
    released.notify_all();
    co_return;
  }

  io::BlockingPool one_thread{1};
};
INSTANTIATE_TEST_SUITE_P(, GroupLookUps, testing::Values(kModes[0]),
                         testing::PrintToStringParamName());

TEST_P(GroupLookUps, ForOneUserAreShared) {
  stop();
  loop.reset();
  loop = must(io::Loop::create(one_thread, GetParam().io_uring));
  GroupCache cache(IdentityMap{});
  std::atomic<bool> released = false;
  std::array<GroupCache::Groups, 10> answers;
  std::vector<io::Task<>> tasks;
  tasks.push_back(hold_the_thread(released));
  for (GroupCache::Groups& answer : answers) tasks.push_back(fetch(cache, answer));
  tasks.push_back(release(released));
  run_together(tasks);
  loop.reset();
  ASSERT_NE(answers[0], nullptr);
  for (const GroupCache::Groups& answer : answers) EXPECT_EQ(answer, answers[0]);
}

}  // namespace
}  // namespace testing_local
