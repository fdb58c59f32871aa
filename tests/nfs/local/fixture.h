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
#include "tests/nfs/local/sandbox.h"

namespace testing_local {

using namespace nfs::access;
using namespace nfs::fs;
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

inline bool is_atomic(const Change& change) {
  return change.before && change.after && change.atomic;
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

// A whole write, as NFSv3 makes it.
inline io::Task<Result<DataWritten>> write_through(FileSystem& files, const Caller& caller,
                                                   Handle handle, uint64_t offset,
                                                   std::span<const std::byte> data,
                                                   Stability stability, Change& change) {
  const auto file = co_await files.resolve(caller, handle);
  if (!file) co_return file.error();
  const auto open =
      co_await files.open(*file, DataAccess::kWrite, DataAccess::kNone, OpenFor::kData);
  if (!open) co_return open.error();
  auto written = co_await files.write(*file, *open, offset, data, stability, change);
  co_return std::move(written);
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): its bases have one.
class StoreTest : public testing::TestWithParam<Mode> {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch.data()), nullptr) << scratch;
    top = scratch + "/data";
    ASSERT_EQ(mkdir(top.c_str(), 0), 0);
    ASSERT_EQ(chmod(top.c_str(), 0777), 0);
    settings = {.exports = {{.name = "/data", .path = top, .identities = {Squash::kNone}}},
                .state_dir = scratch + "/state"};
    kernel_handles = GetParam().kernel_handles;
    loop = must(io::Loop::create(blocking, GetParam().io_uring));
    restart();
  }

  void TearDown() override {
    stop();
    kernel_handles = KernelHandles::kFull;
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
  Result<FileRef> resolve(const Handle& handle) { return run(files->resolve(caller, handle)); }

  // Runs the task that `operation` makes of the resolved handle.
  template <class Operation>
  auto on(const Handle& handle, const Operation& operation) -> decltype(run(operation(FileRef()))) {
    const auto file = resolve(handle);
    if (!file) return file.error();
    return run(operation(*file));
  }
  // Likewise, of the file and its opening.
  template <class Operation>
  auto on_open(const Handle& handle, DataAccess access, const Operation& operation)
      -> decltype(run(operation(FileRef(), std::declval<OpenFile>()))) {
    const auto file = resolve(handle);
    if (!file) return file.error();
    const auto open = run(files->open(*file, access, DataAccess::kNone, OpenFor::kData));
    if (!open) return open.error();
    return run(operation(*file, *open));
  }

  Result<FileInfo> info(const Handle& handle, AttributeMask mask) {
    return on(handle, [&](const FileRef& file) { return files->get_attributes(file, mask); });
  }
  Result<Attributes> attributes(const Handle& handle) {
    const auto found = info(handle, kBasicAttributes);
    if (!found) return found.error();
    return found->attributes;
  }
  Acls acls(const Handle& handle) { return must(info(handle, kWithAcls)).acls.value(); }
  Usage usage() { return must(info(root, kWithUsage)).usage.value(); }
  Result<void> set(const Handle& handle, const NewAttributes& wanted,
                   const std::optional<Time>& guard = {}) {
    return on(handle, [&](const FileRef& file) {
      return files->set_attributes(file, wanted, guard, change);
    });
  }
  Rights rights(const Handle& handle) {
    constexpr Rights kEveryRight = 0x3f;
    return must(on(handle, [&](const FileRef& file) { return files->access(file, kEveryRight); }))
        .rights;
  }
  Result<Entry> look_up(const Handle& directory, std::string_view name) {
    return on(directory,
              [&](const FileRef& file) { return files->look_up(file, name, change.after); });
  }
  Handle find(std::string_view name) { return must(look_up(root, name)).handle; }
  Result<Entry> create(const Handle& directory, std::string_view name, const NewFile& wanted = {}) {
    const auto created = on(
        directory, [&](const FileRef& file) { return files->create(file, name, wanted, change); });
    if (!created) return created.error();
    was_new = created->is_new;
    return created->entry;
  }
  Handle make_file(std::string_view name, std::string_view text = "", uint32_t mode = 0644) {
    const Handle file = must(create(root, name, {.attributes = {.mode = mode}})).handle;
    if (!text.empty()) must(write(file, text));
    return file;
  }
  Handle make_directory(const Handle& parent, std::string_view name, uint32_t mode = 0755) {
    return must(create(parent, name, {FileType::kDirectory, {.mode = mode}})).handle;
  }
  Result<OpenFile> open_file(const Handle& handle, DataAccess access,
                             DataAccess deny = DataAccess::kNone,
                             OpenFor purpose = OpenFor::kData) {
    return on(handle,
              [&](const FileRef& file) { return files->open(file, access, deny, purpose); });
  }
  Result<OpenFile> open_for_locks(const Handle& handle, DataAccess access) {
    return open_file(handle, access, DataAccess::kNone, OpenFor::kLocks);
  }
  Result<DataWritten> write(const Handle& file, std::string_view text, uint64_t offset = 0,
                            Stability stability = Stability::kUnstable) {
    return run(write_through(*files, caller, file, offset, std::as_bytes(std::span(text)),
                             stability, change));
  }
  Result<WriteVerifier> commit(const Handle& handle) {
    return on_open(handle, DataAccess::kWrite, [&](const FileRef& file, const OpenFile& open) {
      return files->commit(file, open, change);
    });
  }
  Result<std::string> read(const Handle& handle, uint64_t offset = 0, size_t bytes = 4096) {
    std::string text(bytes, '?');
    const auto got =
        on_open(handle, DataAccess::kRead, [&](const FileRef& file, const OpenFile& open) {
          return files->read(file, open, offset, std::as_writable_bytes(std::span(text)));
        });
    if (!got) return got.error();
    at_end = got->end_of_file;
    return text.substr(0, got->bytes);
  }
  Result<DataRead> read_link(const Handle& link, std::span<std::byte> into) {
    return on(link, [&](const FileRef& file) { return files->read_link(file, into); });
  }
  Result<void> remove(const Handle& directory, std::string_view name) {
    return on(directory, [&](const FileRef& file) { return files->remove(file, name, change); });
  }
  Result<void> remove_directory(const Handle& directory, std::string_view name) {
    return on(directory,
              [&](const FileRef& file) { return files->remove_directory(file, name, change); });
  }
  Result<void> rename(const Handle& from, std::string_view from_name, const Handle& to,
                      std::string_view to_name) {
    const auto target = resolve(to);
    if (!target) return target.error();
    return on(from, [&](const FileRef& source) {
      return files->rename(source, from_name, *target, to_name, change, other_change);
    });
  }
  Result<Attributes> link(const Handle& handle, const Handle& directory, std::string_view name) {
    const auto target = resolve(directory);
    if (!target) return target.error();
    return on(handle,
              [&](const FileRef& file) { return files->link(file, *target, name, change); });
  }
  Result<Attributes> set_acls(const Handle& handle, const Acl* access,
                              const Acl* defaults = nullptr) {
    return on(handle, [&](const FileRef& file) { return files->set_acls(file, access, defaults); });
  }
  // Adds up to `entries` to `listing`.
  Result<Listed> list(const Handle& directory, Listing& listing, size_t entries = 100,
                      Details details = Details::kWithEntries) {
    listing.room = entries;
    return on(directory, [&](const FileRef& file) {
      return files->list(file, listing.next, details, listing);
    });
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
  bool was_new = false;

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
