// A store on a scratch folder, with blocking forms of its calls. TEST_TMPDIR chooses the file
// system.
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "io/blocking_pool.h"
#include "io/wakeup.h"
#include "nfs/local/local_exports.h"

namespace testing_local {

using namespace nfs::access;
using namespace nfs::fs;
using nfs::local::KernelHandles;
using nfs::local::LocalExports;

struct Mode {
  const char* name;
  KernelHandles kernel_handles;
  io::UseIoUring io_uring;
};

inline constexpr std::array kModes{
    Mode{"KernelHandles", KernelHandles::kFull, io::UseIoUring::kIfAllowed},
    Mode{"SearchedWithThreads", KernelHandles::kCompareOnly, io::UseIoUring::kNo},
    Mode{"BirthTimes", KernelHandles::kUnused, io::UseIoUring::kIfAllowed}};

inline void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.name; }

#define IN_EVERY_MODE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(kModes), testing::PrintToStringParamName())

template <class T>
std::optional<Failure> failure(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error());
}

// Ends the test if there is no value.
template <class T, class E>
T must(io::Result<T, E>&& result, int line = __builtin_LINE()) {
  if (!result) {
    std::string why;
    if constexpr (std::is_same_v<E, Failure>) {
      why = "Failure " + std::to_string(static_cast<int>(result.error()));
    } else {
      why = result.error().message();
    }
    throw std::runtime_error("line " + std::to_string(line) + ": " + why);
  }
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

inline void write_local(const std::string& path, std::string_view text) {
  std::ofstream(path) << text;
}

inline std::string read_local(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline struct stat stat_local(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(lstat(path.c_str(), &status), 0) << path;
  return status;
}

template <class Condition>
bool eventually(const Condition& condition) {
  const auto deadline = io::Clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (io::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

inline Caller user(uint32_t uid, uint32_t gid, std::span<const uint32_t> groups = {}) {
  const io::Address here = *io::Address::parse("127.0.0.1");
  return {here, here, true, Credentials{uid, gid, groups}};
}

struct Listing final : DirectorySink {
  struct Item {
    std::string name;
    uint64_t file_id;
    std::optional<Entry> details;
  };

  bool add(const DirectoryEntry& entry) override {
    if (room == 0) return false;
    --room;
    items.push_back({std::string(entry.name), entry.file_id});
    if (entry.details != nullptr) items.back().details = *entry.details;
    next = entry.next;
    return true;
  }

  size_t room = 0;
  Cookie next = Cookie::kStart;
  std::vector<Item> items;
};

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): its bases have one.
class StoreTest : public testing::TestWithParam<Mode> {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch.data()), nullptr) << scratch;
    top = scratch + "/data";
    ASSERT_EQ(mkdir(top.c_str(), 0), 0);
    ASSERT_EQ(chmod(top.c_str(), 0777), 0);
    settings = {.exports = {{.name = "/data", .path = top, .identities = {Squash::kNone}}},
                .state_dir = scratch + "/state",
                .kernel_handles = GetParam().kernel_handles};
    loop = must(io::Loop::create(blocking, GetParam().io_uring));
    restart();
  }

  void TearDown() override {
    stop();
    const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
      return ::remove(path);
    };
    EXPECT_EQ(nftw(scratch.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
  }

  void stop() {
    files.reset();
    store.reset();
  }

  void restart() {
    stop();
    store = must(LocalExports::open(settings));
    files = store->file_system();
    root = must(mount("/data"));
  }

  Export& policy() { return settings.exports.front(); }
  void reload() { must(store->reload(settings.exports)); }
  std::string path(std::string_view name) const { return top + "/" + std::string(name); }

  template <class T>
  T run(io::Task<T> task) {
    change = other_change = {};
    return loop->block_on(std::move(task));
  }

  // Starts them all before any has ended.
  void run_together(std::vector<io::Task<>>& tasks) { run(together(tasks)); }

  Result<Handle> mount(std::string_view name) { return run(files->mount(caller, name)); }
  Result<Attributes> attributes(const Handle& file) {
    return run(files->get_attributes(caller, file));
  }
  Result<void> set(const Handle& file, const NewAttributes& wanted,
                   const std::optional<Time>& guard = {}) {
    return run(files->set_attributes(caller, file, wanted, guard, change));
  }
  Rights rights(const Handle& file) {
    constexpr Rights kEveryRight = 0x3f;
    return must(run(files->access(caller, file, kEveryRight))).rights;
  }
  Result<Entry> look_up(const Handle& directory, std::string_view name) {
    return run(files->look_up(caller, directory, name, change.after));
  }
  Handle find(std::string_view name) { return must(look_up(root, name)).handle; }
  Result<Entry> create(const Handle& directory, std::string_view name, const NewFile& file = {}) {
    return run(files->create(caller, directory, name, file, change));
  }
  Handle make_file(std::string_view name, std::string_view text = "", uint32_t mode = 0644) {
    const Handle file = must(create(root, name, {.attributes = {.mode = mode}})).handle;
    if (!text.empty()) must(write(file, text));
    return file;
  }
  Handle make_directory(const Handle& parent, std::string_view name, uint32_t mode = 0755) {
    return must(create(parent, name, {FileType::kDirectory, {.mode = mode}})).handle;
  }
  Result<DataWritten> write(const Handle& file, std::string_view text, uint64_t offset = 0,
                            Stability stability = Stability::kUnstable) {
    return run(
        files->write(caller, file, offset, std::as_bytes(std::span(text)), stability, change));
  }
  Result<WriteVerifier> commit(const Handle& file) {
    return run(files->commit(caller, file, change));
  }
  Result<std::string> read(const Handle& file, uint64_t offset = 0, size_t bytes = 4096) {
    std::string text(bytes, '?');
    const auto got =
        run(files->read(caller, file, offset, std::as_writable_bytes(std::span(text))));
    if (!got) return got.error();
    at_end = got->end_of_file;
    return text.substr(0, got->bytes);
  }
  Result<void> remove(const Handle& directory, std::string_view name) {
    return run(files->remove(caller, directory, name, change));
  }
  Result<void> remove_directory(const Handle& directory, std::string_view name) {
    return run(files->remove_directory(caller, directory, name, change));
  }
  Result<void> rename(const Handle& from, std::string_view from_name, const Handle& to,
                      std::string_view to_name) {
    return run(files->rename(caller, from, from_name, to, to_name, change, other_change));
  }
  Result<Attributes> link(const Handle& file, const Handle& directory, std::string_view name) {
    return run(files->link(caller, file, directory, name, change));
  }
  Result<Attributes> set_acls(const Handle& file, const Acl* access,
                              const Acl* defaults = nullptr) {
    return run(files->set_acls(caller, file, access, defaults));
  }
  // Adds up to `entries` to `listing`.
  Result<Listed> list(const Handle& directory, Listing& listing, size_t entries = 100,
                      Details details = Details::kWithEntries) {
    listing.room = entries;
    return run(files->list(caller, directory, listing.next, details, listing));
  }

  std::string scratch = testing::TempDir() + "nfs-local-XXXXXX";
  std::string top;
  nfs::local::LocalExportsSettings settings;
  io::BlockingPool blocking;
  std::unique_ptr<io::Loop> loop;
  std::unique_ptr<LocalExports> store;
  std::unique_ptr<FileSystem> files;
  Caller caller = user(geteuid(), getegid());
  Handle root;
  Change change;  // Of the last call.
  Change other_change;
  bool at_end = false;

 private:
  static io::Task<> count_down(io::Task<>& task, size_t& left, io::Wakeup& done) {
    co_await task;
    if (--left == 0) done.notify();
  }

  static io::Task<> together(std::vector<io::Task<>>& tasks) {
    io::Wakeup done;
    size_t left = tasks.size();
    for (io::Task<>& task : tasks) io::spawn(count_down(task, left, done));
    co_await done.wait();
  }
};

}  // namespace testing_local
