// A store on a real FUSE file system, in a mount namespace of the program's own. It takes root.
#pragma once

#include <fmt/core.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {

// The commands run in the scratch folder. `serve` stays in the foreground, and mounts on "data".
struct FuseKind {
  const char* name;
  const char* format;
  const char* serve;
};

inline constexpr std::array kFuseKinds{
    FuseKind{"bindfs", "mkdir back", "exec bindfs -f back data"},
    FuseKind{"mergerfs", "mkdir back other",
             "exec mergerfs -f -o allow_other,use_ino,minfreespace=0 $PWD/back:$PWD/other data"},
    FuseKind{"mergerfs_by_path", "mkdir back",
             "exec mergerfs -f -o allow_other,use_ino,inodecalc=path-hash,minfreespace=0 "
             "$PWD/back data"},
    FuseKind{"unionfs", "mkdir back", "exec unionfs -f -o allow_other $PWD/back=RW data"},
    FuseKind{"ntfs_3g", "truncate -s 8M disk && mkntfs -FQq disk",
             "exec ntfs-3g -o no_detach disk data"},
    // The loop device goes when the daemon closes it.
    FuseKind{"exfat_fuse", "truncate -s 8M disk && mkfs.exfat disk",
             "loop=$(losetup -f --show disk) && exec 3<$loop && losetup -d $loop && "
             "exec mount.exfat-fuse -d $loop data"}};

inline std::vector<Mode> fuse_modes(std::initializer_list<std::string_view> only = {}) {
  std::vector<Mode> modes;
  for (const FuseKind& kind : kFuseKinds) {
    if (only.size() != 0 && std::ranges::count(only, std::string_view(kind.name)) == 0) continue;
    modes.push_back({kind.name, KernelHandles::kFull, io::UseIoUring::kIfAllowed});
  }
  return modes;
}

#define ON_FUSE(Suite, ...)                                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(fuse_modes({__VA_ARGS__})), \
                           testing::PrintToStringParamName())

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): its bases have one.
class FuseTest : public WatchedStoreTest {
 protected:
  void SetUp() override {
    static const bool has_namespace = enter_namespace();
    WatchedStoreTest::SetUp();
    if (!has_namespace) GTEST_SKIP() << "mounting FUSE file systems takes root and /dev/fuse";
    stop();
    shell(kind().format);
    mount_fuse();
    restart();
  }

  void TearDown() override {
    unmount_fuse();
    StoreTest::TearDown();
  }

  static const FuseKind& kind() {
    return *std::ranges::find(kFuseKinds, std::string_view(GetParam().name), &FuseKind::name);
  }

  void shell(const char* command) const {
    int status = 0;
    ::waitpid(start(command), &status, 0);
    if (status != 0) throw std::runtime_error(read_local(scratch + "/output"));
  }

  void mount_fuse() {
    daemon_ = start(kind().serve);
    bool has_ended = false;
    eventually([&] {
      struct statfs status{};
      has_ended = ::waitpid(daemon_, nullptr, WNOHANG) != 0;
      return has_ended ||
             (::statfs(top.c_str(), &status) == 0 && status.f_type == FUSE_SUPER_MAGIC);
    });
    if (!has_ended) return;
    daemon_ = 0;
    throw std::runtime_error("cannot mount: " + read_local(scratch + "/output"));
  }

  void unmount_fuse() {
    stop();
    if (daemon_ == 0) return;
    if (!eventually([&] { return ::umount(top.c_str()) == 0; })) {
      ADD_FAILURE() << "the file system stays busy";
      ::kill(daemon_, SIGKILL);
    }
    ::waitpid(std::exchange(daemon_, 0), nullptr, 0);
  }

  // While the server runs, and holds files of the dead mount.
  void replace_daemon() {
    ::kill(daemon_, SIGKILL);
    ::waitpid(std::exchange(daemon_, 0), nullptr, 0);
    ASSERT_EQ(::umount2(top.c_str(), MNT_DETACH), 0);
    mount_fuse();
  }

  // As at a reboot.
  void remount() {
    unmount_fuse();
    mount_fuse();
    restart();
  }

  // Makes the kernel forget every file that is not open, on this file system alone.
  void evict() const { ASSERT_EQ(::mount(nullptr, top.c_str(), nullptr, MS_REMOUNT, nullptr), 0); }

  std::string catalog_path() const {
    for (const auto& file : std::filesystem::directory_iterator(settings.state_dir)) {
      if (file.path().filename().string().starts_with("catalog-")) return file.path();
    }
    throw std::runtime_error("there is no catalog");
  }

 private:
  // udev would name a loop device at a time of its own choosing.
  static bool enter_namespace() {
    if (!io::Fd(::open("/dev/fuse", O_RDWR | O_CLOEXEC)) || ::unshare(CLONE_NEWNS) != 0 ||
        ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
      return false;
    }
    return ::mount("none", "/dev/disk", "tmpfs", 0, nullptr) == 0 || errno == ENOENT;
  }

  pid_t start(const char* command) const {
    const std::string script =
        fmt::format("cd {} && exec >output 2>&1 && PATH=$PATH:/usr/sbin && {}", scratch, command);
    const pid_t child = ::fork();
    if (child < 0) throw std::runtime_error("cannot fork");
    if (child != 0) return child;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
    ::_exit(127);
  }

  pid_t daemon_ = 0;
};

}  // namespace testing_local
