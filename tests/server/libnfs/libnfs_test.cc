// Each procedure through libnfs, which shares no code with the server.

#include <fmt/core.h>
#include <nfsc/libnfs.h>
#include <sys/statvfs.h>

#include <random>
#include <set>

#include "tests/server/libnfs/server_process.h"

namespace testing_nfs {
namespace {

class Libnfs : public testing::Test {
 protected:
  void SetUp() override {
    server.start("[export /data]\nsquash = none\npath = " + scratch.make_folder("data") + "\n");
    const std::string url = fmt::format("nfs://127.0.0.1/data?nfsport={}&mountport={}",
                                        server.nfs_address.port(), server.mount_address.port());
    const std::unique_ptr<nfs_url, void (*)(nfs_url*)> parts(nfs_parse_url_dir(nfs, url.c_str()),
                                                             nfs_destroy_url);
    ASSERT_TRUE(parts);
    nfs_set_autoreconnect(nfs, 0);
    nfs_set_dircache(nfs, 0);
    ASSERT_EQ(nfs_mount(nfs, parts->server, parts->path), 0) << nfs_get_error(nfs);
  }
  void TearDown() override { nfs_destroy_context(nfs); }

  std::string read(nfsfh* file, size_t offset, size_t bytes) {
    std::string data(bytes, '?');
    const int got = nfs_pread(nfs, file, offset, bytes, data.data());
    return got < 0 ? nfs_get_error(nfs) : data.substr(0, got);
  }

  nfs_stat_64 status_of(const char* path) {
    nfs_stat_64 status{};
    EXPECT_EQ(nfs_lstat64(nfs, path, &status), 0) << path;
    return status;
  }

  Scratch scratch;
  ServerProcess server{scratch};
  nfs_context* const nfs = nfs_init_context();
};

std::vector<size_t> awkward_sizes() {
  std::vector<size_t> sizes = {1, 2, 3, 4};
  for (const size_t around : {1 << 10, 4 << 10, 1 << 20}) {
    for (size_t size = around - 3; size <= around + 3; ++size) sizes.push_back(size);
  }
  return sizes;
}

TEST_F(Libnfs, FilesOfAwkwardSizesComeBackEqual) {
  EXPECT_EQ(nfs_get_readmax(nfs), 1U << 20);
  EXPECT_EQ(nfs_get_writemax(nfs), 1U << 20);
  std::string noise(2 << 20, '\0');
  std::minstd_rand random(1);
  for (char& byte : noise) byte = static_cast<char>(random());

  for (const size_t size : awkward_sizes()) {
    for (const int sync : {0, O_SYNC}) {
      const std::string name = fmt::format("/{}-{}", size, sync);
      SCOPED_TRACE(name);
      const std::string data = noise.substr(random() % 4096, size);
      nfsfh* file = nullptr;
      ASSERT_EQ(nfs_create(nfs, name.c_str(), O_RDWR | O_EXCL | sync, 0644, &file), 0);
      EXPECT_EQ(nfs_pwrite(nfs, file, 0, size, data.data()), std::ssize(data));
      EXPECT_EQ(nfs_fsync(nfs, file), 0);
      EXPECT_TRUE(scratch.get("data" + name) == data);
      EXPECT_TRUE(read(file, 0, size) == data);
      EXPECT_TRUE(read(file, 1, size + 8193) == data.substr(1));
      EXPECT_EQ(read(file, size, 8193), "");
      EXPECT_EQ(read(file, size + 1, 1), "");
      EXPECT_EQ(nfs_close(nfs, file), 0);
    }
  }
}

TEST_F(Libnfs, AttributesAreTheDisks) {
  scratch.put("data/file", "contents");
  timeval times[] = {{1000, 1}, {2000, 999'999}};
  ASSERT_EQ(nfs_truncate(nfs, "/file", 3), 0);
  ASSERT_EQ(nfs_chmod(nfs, "/file", 0640), 0);
  ASSERT_EQ(nfs_utimes(nfs, "/file", times), 0);

  const nfs_stat_64 seen = status_of("/file");
  const struct stat disk = scratch.status_of("data/file");
  EXPECT_EQ(seen.nfs_mode, S_IFREG | 0640U);
  EXPECT_EQ(seen.nfs_size, 3U);
  EXPECT_EQ(seen.nfs_nlink, 1U);
  EXPECT_EQ(seen.nfs_uid, disk.st_uid);
  EXPECT_EQ(seen.nfs_gid, disk.st_gid);
  EXPECT_EQ(seen.nfs_used, disk.st_blocks * 512U);
  EXPECT_EQ(seen.nfs_atime, 1000U);
  EXPECT_EQ(seen.nfs_mtime, 2000U);
  EXPECT_EQ(seen.nfs_mtime_nsec, 999'999'000U);
  EXPECT_EQ(seen.nfs_ctime_nsec, disk.st_ctim.tv_nsec);
  EXPECT_EQ(nfs_access2(nfs, "/file"), R_OK | W_OK);
}

TEST_F(Libnfs, NamesAreMadeMovedListedAndRemoved) {
  scratch.put("data/file", "contents");
  ASSERT_EQ(nfs_mkdir2(nfs, "/folder", 0750), 0);
  ASSERT_EQ(nfs_link(nfs, "/file", "/folder/link"), 0);
  ASSERT_EQ(nfs_symlink(nfs, "../file", "/folder/symlink"), 0);
  ASSERT_EQ(nfs_mknod(nfs, "/folder/fifo", S_IFIFO | 0600, 0), 0);
  ASSERT_EQ(nfs_rename(nfs, "/folder", "/moved"), 0);
  EXPECT_EQ(status_of("/moved").nfs_mode, S_IFDIR | 0750U);
  EXPECT_EQ(status_of("/moved/link").nfs_nlink, 2U);
  EXPECT_TRUE(S_ISFIFO(scratch.status_of("data/moved/fifo").st_mode));
  char target[16] = {};
  EXPECT_EQ(nfs_readlink(nfs, "/moved/symlink", target, sizeof target), 0);
  EXPECT_STREQ(target, "../file");

  nfsdir* directory = nullptr;
  ASSERT_EQ(nfs_opendir(nfs, "/moved", &directory), 0);
  std::multiset<std::string> names;
  while (const nfsdirent* entry = nfs_readdir(nfs, directory)) names.emplace(entry->name);
  nfs_closedir(nfs, directory);
  EXPECT_EQ(names, (std::multiset<std::string>{".", "..", "fifo", "link", "symlink"}));

  for (const char* path : {"/moved/fifo", "/moved/link", "/moved/symlink"}) {
    EXPECT_EQ(nfs_unlink(nfs, path), 0);
  }
  EXPECT_EQ(nfs_rmdir(nfs, "/moved"), 0);
  EXPECT_FALSE(scratch.has("data/moved"));
  EXPECT_EQ(scratch.get("data/file"), "contents");
}

TEST_F(Libnfs, ErrorsAreTheUsualOnes) {
  scratch.make_folder("data/folder");
  scratch.make_folder("data/empty");
  scratch.put("data/folder/file", "");
  EXPECT_EQ(nfs_unlink(nfs, "/missing"), -ENOENT);
  EXPECT_EQ(nfs_unlink(nfs, "/folder"), -EISDIR);
  EXPECT_EQ(nfs_mkdir(nfs, "/folder"), -EEXIST);
  EXPECT_EQ(nfs_mkdir(nfs, "/folder/file/below"), -ENOTDIR);
  EXPECT_EQ(nfs_rmdir(nfs, "/folder"), -ENOTEMPTY);
  EXPECT_EQ(nfs_rmdir(nfs, "/folder/file"), -ENOTDIR);
  EXPECT_EQ(nfs_symlink(nfs, "target", "/empty"), -EEXIST);
  EXPECT_EQ(nfs_link(nfs, "/folder/file", "/empty"), -EEXIST);
  EXPECT_EQ(nfs_rename(nfs, "/missing", "/new"), -ENOENT);
  EXPECT_EQ(nfs_rename(nfs, "/folder", "/folder/inside"), -EINVAL);
  EXPECT_EQ(nfs_rename(nfs, "/folder/file", "/empty"), -EISDIR);
}

TEST_F(Libnfs, UsageIsTheFileSystems) {
  struct statvfs disk{};
  struct statvfs seen{};
  ASSERT_EQ(statvfs(scratch.path("data").c_str(), &disk), 0);
  ASSERT_EQ(nfs_statvfs(nfs, "/", &seen), 0);
  EXPECT_EQ(seen.f_blocks, disk.f_blocks * disk.f_frsize / seen.f_frsize);
  EXPECT_LE(seen.f_bavail, seen.f_bfree);
}

}  // namespace
}  // namespace testing_nfs
