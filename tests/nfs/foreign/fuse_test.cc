#include <set>

#include "nfs/local/handles/handle_format.h"
#include "nfs/local/handles/kernel_handle.h"
#include "tests/nfs/foreign/fuse_fixture.h"

namespace testing_local {
namespace {

class Fuse : public FuseTest {
 protected:
  // What version 0.1.0 gave for `file`, in an export of `folder`.
  Handle released_handle(const std::string& folder, const std::string& file) const {
    const auto key = must(nfs::local::HandleKey::load_or_create(settings.state_dir));
    const io::Fd held(open(folder.c_str(), O_PATH));
    const auto proof_of = [](const std::string& name) {
      nfs::local::KernelHandle handle;
      EXPECT_TRUE(handle.read(io::Fd(open(name.c_str(), O_PATH)).get(), 0));
      nfs::local::Proof proof{.kernel_type = static_cast<uint16_t>(handle.type),
                              .size = static_cast<uint8_t>(handle.size)};
      std::copy_n(handle.bytes.begin(), handle.size, proof.bytes.begin());
      return proof;
    };
    std::string mark;
    const nfs::local::Proof proof = proof_of(folder);
    for (const std::byte byte : std::span(proof.bytes).first(proof.size)) {
      mark += fmt::format("{:02x}", to_integer<int>(byte));
    }
    const nfs::local::ExportId id{
        key.hash(fmt::format("export  {} {} /data", stat_local(folder).st_ino, mark))};
    return encode_handle({id, stat_local(file).st_ino, proof_of(file)}, key);
  }

  std::set<std::string> names_in(const Handle& directory) {
    Listing listing;
    must(list(directory, listing, 1000, Details::kNamesOnly));
    std::set<std::string> names;
    for (const Listing::Item& item : listing.items) names.insert(item.name);
    names.erase(".");
    names.erase("..");
    return names;
  }
};
ON_FUSE(Fuse);

TEST_P(Fuse, AHandleNamesItsOwnFileAfterARemount) {
  write_local(path("a"), "alpha");
  write_local(path("b"), "bravo");
  remount();
  const Entry first = must(look_up(root, "a"));
  const Handle old_root = root;
  remount();
  const Handle second = find("b");  // The daemon gives it the number that the first had.
  must(write(first.handle, "ALPHA"));
  EXPECT_EQ(read_local(path("a")), "ALPHA");
  EXPECT_EQ(must(read(second)), "bravo");
  EXPECT_EQ(must(attributes(first.handle)).file_id, first.attributes.file_id);
  EXPECT_EQ(find("a"), first.handle);
  EXPECT_EQ(root, old_root);
}

TEST_P(Fuse, HandlesSurviveRenamesEvictionsAndRemounts) {
  const Handle outer = make_directory(root, "outer");
  const Handle inner = make_directory(outer, "inner");
  const Handle file = make_file("file", "kept");
  must(rename(root, "file", inner, "moved"));
  must(rename(root, "outer", root, "renamed"));
  const auto expect_all_found = [&] {
    EXPECT_EQ(must(read(file)), "kept");
    EXPECT_EQ(must(look_up(inner, "moved")).handle, file);
    EXPECT_EQ(must(look_up(inner, "..")).handle, outer);
    EXPECT_EQ(must(look_up(outer, "..")).handle, root);
    EXPECT_EQ(must(mount("/data/renamed/inner")), inner);
  };
  expect_all_found();
  stop();
  evict();
  restart();
  expect_all_found();
  remount();
  expect_all_found();
}

TEST_P(Fuse, AHandleNeverNamesTheNextFileOfItsName) {
  const Handle removed = make_file("a", "old");
  const Handle replaced = make_file("b", "old");
  const Handle folder = make_directory(root, "c");
  must(remove(root, "a"));
  write_local(path("a"), "new");
  const Handle draft = make_file("draft", "new");
  must(rename(root, "draft", root, "b"));
  must(remove_directory(root, "c"));
  make_directory(root, "c");
  for (int round = 0; round < 2; ++round) {
    for (const Handle& gone : {removed, replaced, folder}) {
      EXPECT_EQ(failure(attributes(gone)), Failure::kStale);
      EXPECT_EQ(failure(write(gone, "x")), Failure::kStale);
    }
    EXPECT_EQ(must(read(draft)), "new");
    remount();
  }
}

TEST_P(Fuse, AFileThatIsReplacedLocallyWhileInUseGoesStale) {
  const Handle file = make_file("log", "old");
  std::filesystem::rename(path("log"), path("log.1"));
  write_local(path("log"), "new");
  EXPECT_EQ(failure(write(file, "x")), Failure::kStale);
  EXPECT_EQ(must(read(find("log"))), "new");
  EXPECT_EQ(failure(read(file)), Failure::kStale);
}

TEST_P(Fuse, ADirectoryThatLeavesTheExportGoesStale) {
  std::filesystem::create_directories(path("part/folder"));
  policy().path = path("part");
  restart();
  const Handle folder = find("folder");
  std::filesystem::rename(path("part/folder"), path("folder"));
  EXPECT_EQ(failure(create(folder, "file")), Failure::kStale);
  EXPECT_EQ(must(look_up(root, "..")).handle, root);
}

TEST_P(Fuse, OfReleasedHandlesOnlyTheRootsIsTaken) {
  std::filesystem::create_directory(path("part"));
  write_local(path("part/file"), "text");
  const Handle old_root = released_handle(path("part"), path("part"));
  const Handle old_file = released_handle(path("part"), path("part/file"));
  policy().path = path("part");
  restart();
  EXPECT_EQ(root, old_root);
  EXPECT_EQ(failure(read(old_file)), Failure::kStale);
  const Entry before = must(look_up(root, "."));

  unmount_fuse();
  mount_fuse();
  write_local(path("takes-the-number"), "");
  restart();
  EXPECT_EQ(root, old_root);
  EXPECT_EQ(must(attributes(root)).file_id, before.attributes.file_id);
  EXPECT_EQ(must(read(find("file"))), "text");
}

TEST_P(Fuse, AListingHasEveryFileOnceWhileTheClientRemovesThem) {
  constexpr size_t kFiles = 60;
  for (size_t i = 0; i < kFiles; ++i) write_local(path(fmt::format("f{}", i)), "");
  Listing listing;
  size_t removed = 0;
  for (bool at_last_page = false; !at_last_page;) {
    listing.items.clear();
    at_last_page = must(list(root, listing, 7, Details::kNamesOnly)).end_of_directory;
    for (const Listing::Item& item : listing.items) {
      if (item.name.starts_with('.')) continue;
      EXPECT_EQ(item.file_id, must(look_up(root, item.name)).attributes.file_id);
      must(remove(root, item.name));
      ++removed;
    }
  }
  EXPECT_EQ(removed, kFiles);
}

TEST_P(Fuse, ADirectoryCanBeRemovedRightAfterItsFiles) {
  for (int round = 0; round < 5; ++round) {
    const Handle folder = make_directory(root, "folder");
    for (const char* name : {"removed", "replaced", "draft"}) {
      const Handle file = must(create(folder, name)).handle;
      must(write(file, "text"));
      must(read(file));
    }
    must(remove(folder, "removed"));
    must(rename(folder, "draft", folder, "replaced"));
    must(remove(folder, "replaced"));
    must(remove_directory(root, "folder"));
  }
  EXPECT_EQ(names_in(root), std::set<std::string>());
}

TEST_P(Fuse, ARemovedFileThatIsOpenIsHiddenOnlyUntilItIsClosed) {
  const Handle folder = make_directory(root, "folder");
  const Handle file = must(create(folder, "file")).handle;
  {
    const OpenFile held = must(open_file(file, DataAccess::kRead));
    must(remove(folder, "file"));
    EXPECT_EQ(failure(attributes(file)), Failure::kStale);
  }
  must(remove_directory(root, "folder"));
}

TEST_P(Fuse, ADirectoryWithAFileIsNotEmpty) {
  must(create(make_directory(root, "folder"), "file"));
  EXPECT_EQ(failure(remove_directory(root, "folder")), Failure::kNotEmpty);
  EXPECT_EQ(names_in(find("folder")), std::set<std::string>{"file"});
}

TEST_P(Fuse, CallsThatMeetARenameStillFindTheFile) {
  const Handle folder = make_directory(root, "0");
  const Handle file = must(create(folder, "0")).handle;
  std::atomic<bool> done = false;
  std::jthread renamer([&] {
    io::BlockingPool threads;
    const auto own_loop = must(io::Loop::create(threads, io::UseIoUring::kNo));
    const auto own_files = store->file_system();
    for (int step = 0; step < 40; ++step) {
      const auto where = own_loop->block_on(own_files->resolve(caller, step % 2 ? root : folder));
      const std::string from = std::to_string(step / 2);
      const std::string to = std::to_string(step / 2 + 1);
      Change first;
      Change second;
      EXPECT_TRUE(own_loop->block_on(own_files->rename(*where, from, *where, to, first, second)));
    }
    done = true;
  });
  do {
    EXPECT_EQ(failure(attributes(file)), std::nullopt);
    Listing listing;
    EXPECT_TRUE(list(folder, listing));
  } while (!done);
  EXPECT_EQ(must(look_up(folder, "20")).handle, file);
}

class FuseWithLinks : public Fuse {};
ON_FUSE(FuseWithLinks, "bindfs", "mergerfs", "mergerfs_by_path", "unionfs", "ntfs_3g");

TEST_P(FuseWithLinks, AClientsLinkKeepsTheHandle) {
  const Handle file = make_file("first", "text");
  must(link(file, root, "second"));
  EXPECT_EQ(find("second"), file);
  must(remove(root, "first"));
  EXPECT_EQ(must(read(file)), "text");
  remount();
  EXPECT_EQ(must(read(file)), "text");
}

TEST_P(FuseWithLinks, NamesThatDifferInCaseAreTwoFiles) {
  const Handle upper = make_file("Makefile", "upper");
  const Handle lower = make_file("makefile", "lower");
  EXPECT_EQ(must(read(upper)), "upper");
  must(remove(root, "Makefile"));
  EXPECT_EQ(must(read(lower)), "lower");
}

class FuseWithInodes : public Fuse {};
ON_FUSE(FuseWithInodes, "bindfs", "mergerfs", "ntfs_3g");

TEST_P(FuseWithInodes, ALocalLinkHasTheFilesHandle) {
  const Handle file = make_file("first");
  std::filesystem::create_hard_link(path("first"), path("second"));
  remount();
  EXPECT_EQ(find("second"), file);
}

TEST_P(FuseWithInodes, AFileThatIsReplacedLocallyGoesStale) {
  const Handle file = make_file("file", "old");
  stop();
  write_local(path("draft"), "new");
  std::filesystem::rename(path("draft"), path("file"));
  remount();
  EXPECT_EQ(failure(read(file)), Failure::kStale);
}

class FuseWithoutCase : public Fuse {};
ON_FUSE(FuseWithoutCase, "exfat_fuse");

TEST_P(FuseWithoutCase, AChangeToOneSpellingAppliesToAll) {
  const Handle removed = make_file("one", "old");
  const Handle replaced = make_file("two", "old");
  const Handle kept = make_file("three", "kept");
  make_file("draft", "new");
  remount();
  must(remove(root, "ONE"));
  write_local(path("one"), "new");
  must(rename(root, "draft", root, "TWO"));
  must(rename(root, "three", root, "Three"));
  EXPECT_EQ(failure(read(removed)), Failure::kStale);
  EXPECT_EQ(failure(read(replaced)), Failure::kStale);
  EXPECT_EQ(must(read(kept)), "kept");
}

}  // namespace
}  // namespace testing_local
