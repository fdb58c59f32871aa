// What takes a file system of its own. Each test mounts one on the export's folder.
#include <linux/btrfs.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/quota.h>

#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

std::string setting(const char* name) {
  const char* value = getenv(name);
  if (value == nullptr) throw std::runtime_error(std::string("the scenario must set ") + name);
  return value;
}

class Mounted : public StoreTest {
 protected:
  void TearDown() override {
    unmount();
    StoreTest::TearDown();
  }

  void mount_on_top(const std::string& source, const std::string& type,
                    const std::string& options = "") {
    unmount();
    if (::mount(source.c_str(), top.c_str(), type.c_str(), 0, options.c_str()) != 0) {
      throw std::runtime_error("cannot mount " + source + ": " + io::describe_errno(errno));
    }
    mounted_ = true;
    restart();
  }

  void unmount() {
    stop();
    if (!std::exchange(mounted_, false)) return;
    // io_uring's threads let go of a file a moment after its operation has completed.
    EXPECT_TRUE(eventually([&] { return umount(top.c_str()) == 0; }));
  }

  // Appends until that fails. All that was reported written must be there.
  std::optional<Failure> fill(const Handle& file) {
    const std::string block(300'000, 'x');
    for (uint64_t size = 0; size < 64 << 20;) {
      const auto written = write(file, block, size, Stability::kDataSync);
      if (!written) return written.error();
      size += written->bytes;
      EXPECT_EQ(must(attributes(file)).size_bytes, size);
    }
    return std::nullopt;
  }

 private:
  bool mounted_ = false;
};

// DISK is a block device with a file system of DISK_TYPE.
class Disk : public Mounted {
 protected:
  void mount_disk(const std::string& options = "") {
    mount_on_top(setting("DISK"), setting("DISK_TYPE"), options);
  }

  // Shares one folder with no other test.
  Handle own_folder() { return make_directory(root, scratch.substr(scratch.rfind('/') + 1), 0777); }
};

// A loop device over DISK: the same file system under another device number.
class LoopDevice {
 public:
  LoopDevice() {
    const io::Fd control(open("/dev/loop-control", O_RDWR));
    path_ = "/dev/loop" + std::to_string(ioctl(control.get(), LOOP_CTL_GET_FREE));
    device_ = io::Fd(open(path_.c_str(), O_RDWR));
    const io::Fd disk(open(setting("DISK").c_str(), O_RDWR));
    EXPECT_EQ(ioctl(disk.get(), BLKFLSBUF), 0);
    EXPECT_EQ(ioctl(device_.get(), LOOP_SET_FD, disk.get()), 0);
  }
  ~LoopDevice() {
    fsync(device_.get());
    ioctl(device_.get(), LOOP_CLR_FD);
  }

  const std::string& path() const { return path_; }

  // A broken device is one sector long, so writes to it fail.
  void set_broken(bool broken) {
    const loop_info64 info{.lo_sizelimit = broken ? 512U : 0U};
    ASSERT_EQ(ioctl(device_.get(), LOOP_SET_STATUS64, &info), 0);
  }

 private:
  std::string path_;
  io::Fd device_;
};

#define IN_MODES(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())

class Renumbering : public Disk {};
IN_MODES(Renumbering, kModes[0]);

TEST_P(Renumbering, KeepsHandlesAndIds) {
  mount_disk();
  const Entry file = must(create(own_folder(), "file"));
  must(write(file.handle, "text"));
  const dev_t first_device = stat_local(top).st_dev;
  unmount();
  const LoopDevice alias;
  mount_on_top(alias.path(), setting("DISK_TYPE"));
  const bool has_made_up_numbers = setting("DISK_TYPE") == "btrfs";
  EXPECT_TRUE(stat_local(top).st_dev != first_device || has_made_up_numbers);
  EXPECT_EQ(must(read(file.handle)), "text");
  EXPECT_EQ(must(attributes(file.handle)).file_system_id, file.attributes.file_system_id);
  unmount();
}

class Crash : public Disk {
 protected:
  // Stops the file system without letting it write anything more, and mounts it again.
  void crash() {
    constexpr unsigned long kShutDown = _IOR('X', 125, uint32_t);
    const uint32_t without_flushing_the_log = 2;
    ASSERT_EQ(
        ioctl(io::Fd(open(top.c_str(), O_RDONLY)).get(), kShutDown, &without_flushing_the_log), 0);
    mount_disk();
  }
};
IN_MODES(Crash, kModes[0], kModes[1]);

TEST_P(Crash, LosesUnstableWritesAndNoOthers) {
  mount_disk();
  const Handle file = must(create(own_folder(), "file")).handle;
  must(write(file, "file", 0, Stability::kFileSync));
  crash();
  must(write(file, "data", 4, Stability::kDataSync));
  crash();
  must(write(file, "committed", 8));
  must(commit(file));
  crash();
  must(write(file, "lost", 17));
  crash();
  EXPECT_EQ(must(read(file)), "filedatacommitted");
}

class CrashAfterChanges : public Crash {};
IN_MODES(CrashAfterChanges, kModes[0]);

TEST_P(CrashAfterChanges, LosesNone) {
  mount_disk();
  const Handle folder = own_folder();
  crash();
  const Handle file = must(create(folder, "first")).handle;
  crash();
  must(link(file, folder, "second"));
  crash();
  must(rename(folder, "second", folder, "third"));
  crash();
  must(remove(folder, "first"));
  crash();
  must(set(file, {.mode = 0123}));
  crash();
  const Handle symlink =
      must(create(folder, "link", {.type = FileType::kSymlink, .link_target = "x"})).handle;
  crash();
  must(set(symlink, {.uid = 77}));
  crash();
  const Attributes left = must(look_up(folder, "third")).attributes;
  EXPECT_EQ(left.links, 1U);
  EXPECT_EQ(left.mode, 0123U);
  EXPECT_EQ(must(attributes(symlink)).uid, 77U);
}

// DISK is a small ext4 with quotas and no journal, which goes on after errors.
class SmallExt4 : public Disk {};
IN_MODES(SmallExt4, kModes[0], kModes[1]);

TEST_P(SmallExt4, AFullDiskIsReportedAndKeepsRootsReserve) {
  mount_disk();
  const Handle folder = own_folder();
  const Handle of_root = must(create(folder, "root")).handle;
  caller = user(1001, 1001);
  EXPECT_EQ(fill(must(create(folder, "big")).handle), Failure::kNoSpace);
  caller = user(0, 0);
  const std::string block(100'000, 'x');
  EXPECT_EQ(must(write(of_root, block, 0, Stability::kFileSync)).bytes, block.size());

  const uint64_t while_full = usage().free_bytes;
  must(remove(folder, "big"));
  EXPECT_TRUE(eventually([&] { return usage().free_bytes > while_full + (4 << 20); }));
}

TEST_P(SmallExt4, AQuotaHolds) {
  mount_disk("usrquota");
  constexpr int kLimited = 1002;
  dqblk limit{.dqb_bhardlimit = 1000, .dqb_valid = QIF_BLIMITS};
  ASSERT_EQ(quotactl(QCMD(unsigned{Q_SETQUOTA}, USRQUOTA), setting("DISK").c_str(), kLimited,
                     reinterpret_cast<char*>(&limit)),
            0);
  const Handle folder = own_folder();
  caller = user(kLimited, kLimited);
  const Handle file = must(create(folder, "big")).handle;
  EXPECT_EQ(fill(file), Failure::kQuota);
  EXPECT_LE(must(attributes(file)).size_bytes, 1000U << 10);
  must(remove(folder, "big"));
}

TEST_P(SmallExt4, AFailedWriteBackIsAnErrorAndChangesTheVerifier) {
  LoopDevice device;
  mount_on_top(device.path(), "ext4", "errors=continue");
  const Handle folder = own_folder();
  const Handle file = must(create(folder, "file")).handle;
  const Handle witness = must(create(folder, "witness")).handle;
  const std::string block(4096, 'x');
  const WriteVerifier first = must(write(file, block, 0, Stability::kFileSync)).verifier;

  device.set_broken(true);
  EXPECT_EQ(must(write(file, block)).verifier, first);
  EXPECT_EQ(failure(commit(file)), Failure::kIo);
  EXPECT_EQ(failure(write(file, block, 0, Stability::kDataSync)), Failure::kIo);
  const WriteVerifier second = must(write(file, block)).verifier;
  EXPECT_NE(second, first);

  // With no commit, the failure comes to light when the idle file is closed.
  EXPECT_TRUE(eventually([&] { return must(write(witness, "")).verifier != second; }));
  device.set_broken(false);
  unmount();
}

class Subvolumes : public Disk {};
IN_MODES(Subvolumes, kModes[0]);

TEST_P(Subvolumes, HaveFileIdsOfTheirOwn) {
  mount_disk();
  std::vector<Entry> twins;
  for (const char* name : {"a", "b"}) {
    btrfs_ioctl_vol_args arguments{};
    arguments.name[0] = name[0];
    ASSERT_EQ(ioctl(io::Fd(open(top.c_str(), O_RDONLY)).get(), BTRFS_IOC_SUBVOL_CREATE, &arguments),
              0);
    twins.push_back(must(create(find(name), "file")));
    must(write(twins.back().handle, name));
  }
  ASSERT_EQ(stat_local(path("a/file")).st_ino, stat_local(path("b/file")).st_ino);
  EXPECT_NE(twins[0].attributes.file_id, twins[1].attributes.file_id);
  Listing listing;
  must(list(find("b"), listing, 100, Details::kNamesOnly));
  EXPECT_EQ(listing.items.back().file_id, twins[1].attributes.file_id);
  restart();
  EXPECT_EQ(must(read(twins[0].handle)), "a");
  EXPECT_EQ(must(read(twins[1].handle)), "b");
}

class Memory : public Mounted {};
IN_MODES(Memory, kModes[0]);

TEST_P(Memory, AFullTmpfsIsReportedAndARemovalMakesRoomAtOnce) {
  mount_on_top("none", "tmpfs", "size=1m");
  EXPECT_EQ(fill(make_file("big")), Failure::kNoSpace);
  must(remove(root, "big"));
  EXPECT_EQ(usage().free_bytes, 1U << 20);
}

TEST_P(Memory, ANewFileSystemInThePlaceOfTheOldHasOtherHandles) {
  mount_on_top("none", "tmpfs");
  const Handle old_root = root;
  mount_on_top("none", "tmpfs");
  EXPECT_EQ(failure(attributes(old_root)), Failure::kStale);
}

TEST_P(Memory, NoexecDoesNotBindClients) {
  mount_on_top("none", "tmpfs");
  ASSERT_EQ(::mount("", top.c_str(), "", MS_REMOUNT | MS_BIND | MS_NOEXEC, ""), 0);
  restart();
  const Handle program = make_file("program", "text", 0711);
  const Handle of_group = make_file("of-group", "text", 0710);
  const Handle plain = make_file("plain", "text", 0644);
  EXPECT_NE(rights(program) & kMayExecute, 0U);
  EXPECT_EQ(rights(plain) & kMayExecute, 0U);
  caller = user(1001, 1001);
  EXPECT_EQ(rights(program), kMayExecute);
  EXPECT_EQ(must(read(program)), "text");
  EXPECT_EQ(failure(read(of_group)), Failure::kAccessDenied);
  caller = user(1001, 0);
  EXPECT_EQ(rights(of_group), kMayExecute);
}

class Overlay : public Mounted {};
IN_MODES(Overlay, kModes[0], kModes[2]);

TEST_P(Overlay, ALowerFileKeepsItsHandleUntilItIsDeleted) {
  for (const char* folder : {"/lower", "/lower/folder"}) mkdir((scratch + folder).c_str(), 0755);
  write_local(scratch + "/lower/folder/changed", "text");
  write_local(scratch + "/lower/folder/deleted", "text");
  std::this_thread::sleep_for(std::chrono::milliseconds(30));  // A tick of the files' clock.
  for (const char* folder : {"/upper", "/work"}) mkdir((scratch + folder).c_str(), 0755);
  const std::string layers =
      "lowerdir=" + scratch + "/lower,upperdir=" + scratch + "/upper,workdir=" + scratch + "/work";
  mount_on_top("none", "overlay", layers);

  const Handle folder = find("folder");
  const Handle changed = must(look_up(folder, "changed")).handle;
  const Handle deleted = must(look_up(folder, "deleted")).handle;
  EXPECT_EQ(must(read(changed)), "text");
  must(write(changed, "n"));
  EXPECT_EQ(must(read(changed)), "next");
  EXPECT_EQ(find("folder"), folder);
  EXPECT_EQ(must(look_up(folder, "changed")).handle, changed);
  must(remove(folder, "deleted"));
  EXPECT_EQ(failure(read(deleted)), Failure::kStale);

  must(rename(folder, "changed", root, "moved"));
  mount_on_top("none", "overlay", layers);
  EXPECT_EQ(must(read(changed)), "next");
  must(create(folder, "deleted"));
  EXPECT_EQ(failure(read(deleted)), Failure::kStale);
}

TEST_P(Overlay, OfTwoFileSystemsNeedsXinoWithoutKernelHandles) {
  kernel_handles = KernelHandles::kUnused;
  for (const char* folder : {"/lower", "/upper", "/work"}) mkdir((scratch + folder).c_str(), 0755);
  const std::string lower = scratch + "/lower";
  ASSERT_EQ(::mount("none", lower.c_str(), "tmpfs", 0, ""), 0);
  write_local(lower + "/file", "text");
  const std::string layers =
      "lowerdir=" + lower + ",upperdir=" + scratch + "/upper,workdir=" + scratch + "/work";
  stop();
  ASSERT_EQ(::mount("none", top.c_str(), "overlay", 0, (layers + ",xino=off").c_str()), 0);
  {
    const auto opened = LocalExports::open(settings);
    EXPECT_TRUE(!opened && std::string(opened.error().message()).ends_with("xino=on"));
  }
  ASSERT_EQ(umount(top.c_str()), 0);
  mount_on_top("none", "overlay", layers + ",xino=on");
  EXPECT_EQ(must(read(find("file"))), "text");
  unmount();
  EXPECT_EQ(umount2(lower.c_str(), MNT_DETACH), 0);
}

}  // namespace
}  // namespace testing_local
