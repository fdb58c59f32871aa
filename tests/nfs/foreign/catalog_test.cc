#include "nfs/local/handles/catalog.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "nfs/local/handles/catalogued_files.h"
#include "nfs/local/handles/handle_format.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using namespace std::string_literals;
using nfs::local::Catalog;
using nfs::local::FileMarks;
using nfs::local::HandleKey;

class Catalogs : public testing::Test {
 protected:
  static constexpr uint64_t kRoot = 1;
  static constexpr uint64_t kSource = 0x5c;
  static constexpr FileMarks kFolder{FileType::kDirectory};

  void SetUp() override {
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    file = folder + "/catalog";
    reopen();
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  io::Result<std::shared_ptr<Catalog>> open(uint64_t source = kSource) {
    return Catalog::open(file, key, source, root, memory);
  }
  void reopen(uint64_t source = kSource) {
    catalog.reset();
    catalog = must(open(source));
  }

  std::string path_of(uint64_t id) {
    std::string path;
    for (const auto& step : catalog->way_to(id).value_or(std::vector<Catalog::Step>())) {
      path += "/" + step.name;
    }
    return path;
  }
  std::string sealed(const std::string& text) const {
    return fmt::format("{:016x} ", key.hash("catalog " + text)) + text + '\0';
  }

  const HandleKey key{{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
  Handle root = encode_handle(
      {nfs::local::ExportId{2}, kRoot, {.kind = nfs::local::Proof::Kind::kCatalogued, .size = 1}},
      key);
  std::string folder = testing::TempDir() + "catalog-XXXXXX";
  std::string file;
  Catalog::Memory memory{size_t{1} << 20};
  std::shared_ptr<Catalog> catalog;
};

// The text comes from docs/internals/stored-formats.md, and every later release must read it.
TEST_F(Catalogs, TheFormatIsPinned) {
  const std::string handle =
      "010300001122334455667788000000000000000c0102030405060708006a980f33914e8a";
  const std::string stored = sealed("nfs-rdma-proxy-catalog 1 000000000000005c " + handle) +
                             sealed("c a1 d 0 0 1 folder") +
                             sealed("a1 b2 f 1f 3e8 0  two\nlines ");
  write_local(file, stored + sealed("c c3 l 0 0 0 gone") + sealed("c 0 f 0 0 0 gone"));
  reopen();
  EXPECT_EQ(read_local(file), stored);
  EXPECT_EQ(catalog->root_id(), 0xcU);
  EXPECT_EQ(catalog->at({0xa1, " two\nlines "})->marks, (FileMarks{FileType::kRegular, 31, 1000}));
  EXPECT_EQ(path_of(0xb2), "/folder/ two\nlines ");
  EXPECT_EQ(path_of(0xc3), "");
}

TEST_F(Catalogs, AFileOfALaterReleaseIsRefusedAndKept) {
  catalog.reset();
  write_local(file, sealed("nfs-rdma-proxy-catalog 2 more"));
  const auto opened = open();
  ASSERT_FALSE(opened);
  EXPECT_NE(std::string(opened.error().message()).find("later release"), std::string::npos);
  EXPECT_EQ(read_local(file), sealed("nfs-rdma-proxy-catalog 2 more"));
}

TEST_F(Catalogs, ACrashLosesOnlyTheRecordThatItCut) {
  catalog->put({kRoot, "a"}, 10, {});
  catalog->put({kRoot, "b"}, 11, {});
  const std::string whole = read_local(file);
  for (const std::string& rest : {""s, std::string(100, '\0')}) {
    write_local(file, whole.substr(0, whole.size() - 5) + rest);
    reopen();
    EXPECT_EQ(path_of(10), "/a");
    EXPECT_EQ(path_of(11), "");
  }
}

TEST_F(Catalogs, DamageNeverBringsARemovedNameBack) {
  catalog->put({kRoot, "a"}, 10, {});
  catalog->drop({kRoot, "a"});
  const size_t end_of_removal = read_local(file).size();
  catalog->put({kRoot, "b"}, 11, {});
  const std::string whole = read_local(file);
  for (size_t at = 0; at + 1 < end_of_removal; ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    write_local(file, damaged);
    reopen();
    EXPECT_EQ(path_of(10), "") << at;
  }
}

TEST_F(Catalogs, AnotherDiskKeepsOnlyTheRoot) {
  catalog->put({kRoot, "a"}, 10, {});
  const Handle first_root = std::exchange(root, encode_handle({{}, 7, {.size = 1}}, key));
  const auto old = catalog;
  reopen(kSource + 1);
  old->put({kRoot, "b"}, 11, {});
  reopen(kSource + 1);
  EXPECT_EQ(catalog->root(), first_root);
  EXPECT_EQ(path_of(10), "");
  EXPECT_EQ(path_of(11), "");
}

TEST_F(Catalogs, ARemovalThatCannotBeStoredTakesTheOlderRecordsWithIt) {
  catalog->put({kRoot, "a"}, 10, {});
  catalog->put({kRoot, "b"}, 11, {});
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit full{read_local(file).size(), usual.rlim_max};
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &full), 0);
  catalog->drop({kRoot, "a"});
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  signal(SIGXFSZ, handler);
  EXPECT_EQ(path_of(11), "/b");
  reopen();
  EXPECT_EQ(path_of(10), "");
}

TEST_F(Catalogs, WithNoRoomForANewFileTheOldOneGoesOn) {
  catalog->put({kRoot, "a"}, 10, {});
  catalog->put({kRoot, "b"}, 11, {});
  write_local(file, read_local(file) + "cut short");
  std::filesystem::create_directory(folder + "/.catalog.new");
  reopen();
  catalog->drop({kRoot, "b"});
  catalog->put({kRoot, "c"}, 12, {});
  reopen();
  EXPECT_EQ(path_of(10), "/a");
  EXPECT_EQ(path_of(11), "");
  EXPECT_EQ(path_of(12), "/c");
}

TEST_F(Catalogs, WithNoRoomAnotherDisksRecordsAreNotAddedToTheOldOnes) {
  catalog->put({kRoot, "a"}, 10, {});
  std::filesystem::create_directory(folder + "/.catalog.new");
  reopen(kSource + 1);
  catalog->put({kRoot, "b"}, 11, {});
  reopen();
  EXPECT_EQ(path_of(11), "");
}

TEST_F(Catalogs, AFloodOfNamesIsBoundedAndSparesFilesInUse) {
  catalog->put({kRoot, "folder"}, 10, kFolder);
  catalog->put({10, "used"}, 11, {});
  ASSERT_EQ(path_of(11), "/folder/used");
  constexpr uint64_t kLast = 20'000;
  const auto name_of = [](uint64_t id) { return fmt::format("{:0200}", id); };
  for (uint64_t id = 100; id <= kLast; ++id) {
    catalog->put({kRoot, name_of(id)}, id, {FileType::kRegular, id});
    catalog->tidy();
  }
  EXPECT_LE(memory.used_bytes(), size_t{1} << 20);
  EXPECT_LE(std::filesystem::file_size(file), size_t{3} << 20);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(path_of(11), "/folder/used");
    EXPECT_EQ(path_of(100), "");
    for (uint64_t id = kLast - 1500; id <= kLast; ++id)
      ASSERT_TRUE(catalog->at({kRoot, name_of(id)}));
    reopen();
  }
  catalog.reset();
  EXPECT_EQ(memory.used_bytes(), 0U);
}

TEST_F(Catalogs, APinnedNameOutlastsAFloodOfNamesInUse) {
  catalog->put({kRoot, "pinned"}, 10, kFolder);
  catalog->put({kRoot, "other"}, 11, kFolder);
  ASSERT_EQ(path_of(10) + path_of(11), "/pinned/other");
  catalog->pin(10);
  for (uint64_t id = 100; id < 5000; ++id) {
    catalog->put({kRoot, std::to_string(id)}, id, {});
    catalog->way_to(id);
  }
  EXPECT_EQ(path_of(10), "/pinned");
  EXPECT_EQ(path_of(11), "");
  EXPECT_LE(memory.used_bytes(), size_t{1} << 20);
}

TEST_F(Catalogs, AllWhoUseOneMountShareItsLocks) {
  const nfs::local::FileSystemQuirks quirks;
  const auto mutex_of = [](nfs::local::CataloguedFiles& files) {
    return files.lock({kRoot, "a"}, {kRoot, "a"}).first.mutex();
  };
  nfs::local::CataloguedFiles served(catalog, -1, 7, quirks);
  nfs::local::CataloguedFiles probed(catalog, -1, 7, quirks);
  nfs::local::CataloguedFiles remounted(catalog, -1, 8, quirks);
  EXPECT_EQ(mutex_of(served), mutex_of(probed));
  EXPECT_NE(mutex_of(served), mutex_of(remounted));
}

TEST_F(Catalogs, ALongRunOfRubbishIsDamageOnlyIfRecordsFollowIt) {
  catalog->put({kRoot, "a"}, 10, {});
  const std::string spoilt = read_local(file) + std::string(200'000, 'x');
  write_local(file, spoilt);
  reopen();
  EXPECT_EQ(path_of(10), "/a");
  write_local(file, spoilt + '\0' + sealed("1 b f 0 0 0 b"));
  reopen();
  EXPECT_EQ(path_of(10), "");
}

TEST_F(Catalogs, InodesAreForgottenOnlyBelowTheDirectory) {
  catalog->put({kRoot, "outer"}, 10, kFolder);
  catalog->put({10, "inner"}, 11, kFolder);
  catalog->put({kRoot, "beside"}, 12, {FileType::kRegular, 12});
  for (uint64_t id = 100; id < 1600; ++id) {
    catalog->put({11, std::to_string(id)}, id, {FileType::kRegular, id});
  }
  catalog->forget_inodes_below(10);
  reopen();
  for (uint64_t id = 100; id < 1600; ++id) {
    ASSERT_EQ(catalog->at({11, std::to_string(id)}).value().marks.inode, 0U);
  }
  EXPECT_EQ(catalog->ids_with_inode(12), std::vector<uint64_t>{12});
}

}  // namespace
}  // namespace testing_local
