// Fails each system call of each operation in turn, and tries the operation again as a client does.
// LAB_SEED chooses each operation's file system and caller, and among the errors that fit a call.
// LAB_MATRIX=whole tries them all.
#include <sys/xattr.h>

#include <filesystem>
#include <random>
#include <set>

#include "tests/nfs/local/watched_fixture.h"

namespace testing_local {
namespace {

bool is_one_of(long number, std::initializer_list<long> numbers) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

std::vector<int> errors_that_fit(long number) {
  if (is_one_of(number, {SYS_openat, SYS_openat2, SYS_open_by_handle_at})) {
    return {EMFILE, ENOMEM, EIO};
  }
  if (is_one_of(number, {SYS_setgroups, SYS_setfsuid, SYS_setfsgid, SYS_setresuid, SYS_capset,
                         SYS_unshare})) {
    return {ENOMEM};
  }
  return {ENOMEM, EIO};
}

std::string attribute_values(const std::string& path) {
  std::array<char, 512> names{};
  std::array<char, 512> value{};
  const ssize_t size = llistxattr(path.c_str(), names.data(), names.size());
  std::string text;
  for (ssize_t at = 0; at < size; at += std::ssize(std::string_view(&names[at])) + 1) {
    const ssize_t bytes = lgetxattr(path.c_str(), &names[at], value.data(), value.size());
    text.append(&names[at]).append(value.data(), std::max<ssize_t>(bytes, 0));
  }
  return text;
}

// All that an operation may change below `top`, but for the times that the clock gives.
std::set<std::string> picture_of(const std::string& top) {
  constexpr time_t kLatestGivenTime = 1000;
  std::set<std::string> lines;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(top)) {
    const std::string& path = entry.path().native();
    const struct stat status = stat_local(path);
    std::string line = path.substr(top.size());
    for (const int64_t number :
         {int64_t{status.st_mode}, static_cast<int64_t>(status.st_nlink), int64_t{status.st_uid},
          std::min(status.st_mtime, kLatestGivenTime)}) {
      line += " " + std::to_string(number);
    }
    if (S_ISREG(status.st_mode)) {
      std::array<char, 64> data{};
      const ssize_t bytes =
          pread(io::Fd(open(path.c_str(), O_RDONLY)).get(), data.data(), data.size(), 0);
      line.append(" ").append(data.data(), std::max<ssize_t>(bytes, 0));
    }
    lines.insert(line + attribute_values(path));
  }
  return lines;
}

bool tries_everything() {
  const char* const matrix = std::getenv("LAB_MATRIX");
  return matrix != nullptr && std::string_view(matrix) == "whole";
}

size_t open_descriptors() {
  using Entries = std::filesystem::directory_iterator;
  return std::distance(Entries("/proc/self/fd"), Entries());
}

// Notes which of the scene's files pass the change point.
struct NotingWatcher final : nfs::state::ChangeWatcher {
  Result<void> before_change(const nfs::state::FileKey& file) override {
    if (names.contains(file.inode)) passed.insert(names[file.inode]);
    return {};
  }
  std::map<uint64_t, std::string> names;
  std::set<std::string> passed;
};

class FailedCalls : public WatchedStoreTest {
 protected:
  // What the client learns from a reply, as text.
  using Answer = Result<std::string>;

  enum class Kind : uint8_t {
    kAllOrNothing,
    kRepeatable,    // A failure may leave a part done, which the retry does again.
    kAfterRestart,  // All or nothing, and the server has never seen the file.
  };

  struct Operation {
    const char* name;
    std::function<Answer()> attempt;
    Kind kind = Kind::kAllOrNothing;
  };

  // Made anew for each trial. Of these, the server has only `top` open.
  struct Scene {
    Handle top;
    Handle own;       // The caller's file, with "text" in it.
    Handle shared;    // The server's, which anyone may write.
    Handle readonly;  // The caller's, with mode 0400.
    Handle folder;    // Empty.
    Handle symlink;
    Time own_changed;
  };

  static Answer told(const Result<void>& result) {
    if (!result) return result.error();
    return std::string();
  }
  template <class T, class Describe>
  static Answer told(const Result<T>& result, const Describe& describe) {
    if (!result) return result.error();
    std::ostringstream text;
    text << describe(*result);
    return text.str();
  }
  static std::string summary(const Attributes& file) {
    return std::to_string(file.mode) + " " + std::to_string(file.links) + " " +
           std::to_string(file.type == FileType::kRegular ? file.size_bytes : 0);
  }

  Operation creating(const char* name, const char* entry, const NewFile& wanted,
                     Kind kind = Kind::kAllOrNothing) {
    const auto describe = [this](const Entry& made) {
      return summary(made.attributes) + (was_new ? " new" : "");
    };
    return {name, [=, this] { return told(create(scene.top, entry, wanted), describe); }, kind};
  }

  // Not every file system that the tests run on has these.
  static Answer unless_unsupported(Answer answer) {
    if (!answer && answer.error() == Failure::kNotSupported) return std::string("unsupported");
    return answer;
  }

  Answer use_extended_attribute() {
    const auto file = resolve(scene.own);
    if (!file) return file.error();
    const auto value = std::as_bytes(std::span("value"));
    const auto set = run(files->set_xattr(*file, "name", value, XattrMode::kEither, change));
    if (!set) return unless_unsupported(set.error());
    const auto names = run(files->list_xattrs(*file));
    if (!names) return names.error();
    const auto got = run(files->get_xattr(*file, "name"));
    if (!got) return got.error();
    return std::to_string(names->size()) + " " + std::to_string(got->size());
  }

  Answer remove_extended_attribute() {
    calls.unwatched([this] { lsetxattr(path("scene/own").c_str(), "user.name", "", 0, 0); });
    return unless_unsupported(told(on(scene.own, [this](const FileRef& file) {
      return files->remove_xattr(file, "name", change);
    })));
  }

  Answer punch_hole() {
    return told(
        on_open(scene.own, DataAccess::kWrite, [this](const FileRef& file, const OpenFile& open) {
          return files->change_space(file, open, {0, 2}, Space::kDeallocate);
        }));
  }

  Answer seek_hole() {
    const auto seek = [this](const FileRef& file, const OpenFile& open) {
      return files->seek(file, open, 0, Content::kHole);
    };
    return told(on_open(scene.own, DataAccess::kRead, seek),
                [](const Sought& found) { return found.offset; });
  }

  Answer duplicate(bool by_cloning) {
    const auto from = resolve(scene.own);
    const auto to = resolve(scene.shared);
    if (!from || !to) return from ? to.error() : from.error();
    const auto reader =
        run(files->open(*from, DataAccess::kRead, DataAccess::kNone, OpenFor::kData));
    if (!reader) return reader.error();
    const auto writer =
        run(files->open(*to, DataAccess::kWrite, DataAccess::kNone, OpenFor::kData));
    if (!writer) return writer.error();
    const Transfer transfer{*from, *reader, 0, *to, *writer, 0, 0};
    if (by_cloning) return unless_unsupported(told(run(files->clone(transfer))));
    return told(run(files->copy(transfer)), [](const Copied& copied) { return copied.bytes; });
  }

  // A row for each operation of fs::FileSystem, and for each way through one.
  std::vector<Operation> operations() {
    using enum AclEntry::Tag;
    static const Acl acl{
        {kOwner, 7}, {kUser, 6, geteuid()}, {kOwningGroup, 5}, {kMask, 7}, {kOther, 0}};
    static constexpr NewTime kGiven{NewTime::How::kGiven, {5, 0}};
    const NewAttributes wanted{
        .mode = 0640, .uid = caller.credentials->uid, .size_bytes = 2, .modified = kGiven};
    const auto is_folder = [this](const Handle& handle) { return handle == scene.folder; };
    const auto bytes = [](const auto& moved) { return moved.bytes; };
    return {
        {"mount", [=, this] { return told(mount("/data/scene/folder"), is_folder); }},
        {"get_attributes", [this] { return told(attributes(scene.folder), summary); }},
        {"get_attributes after a restart", [this] { return told(attributes(scene.own), summary); },
         Kind::kAfterRestart},
        {"get_attributes with every mask",
         [this] {
           return told(info(scene.top, kWithUsage | kWithLimits | kWithAcls), [](const auto& all) {
             return all.acls->access.size() + all.limits->max_name_bytes;
           });
         }},
        {"set_attributes", [=, this] { return told(set(scene.own, wanted)); }, Kind::kRepeatable},
        {"set_attributes with a guard",
         [=, this] { return told(set(scene.own, wanted, scene.own_changed)); }, Kind::kRepeatable},
        {"set_attributes to now",
         [this] { return told(set(scene.shared, {.modified = {NewTime::How::kNow}})); }},
        {"access",
         [this] {
           const auto ask = [this](const FileRef& file) { return files->access(file, 0x3f); };
           return told(on(scene.shared, ask),
                       [](const Granted& granted) { return granted.rights; });
         }},
        {"set_acls", [this] { return told(set_acls(scene.folder, &acl, &acl), summary); },
         Kind::kRepeatable},
        {"read_link",
         [=, this] {
           std::array<std::byte, kMaxPathBytes> target;
           return told(read_link(scene.symlink, target), bytes);
         }},
        {"open for locks",
         [this] {
           return told(open_for_locks(scene.shared, DataAccess::kReadWrite),
                       [](const OpenFile& open) { return static_cast<int>(open.access()); });
         }},
        {"read", [this] { return read(scene.shared); }},
        {"write",
         [=, this] { return told(write(scene.shared, "more", 2, Stability::kFileSync), bytes); },
         Kind::kRepeatable},
        {"write despite the mode",
         [=, this] { return told(write(scene.readonly, "more"), bytes); }},
        {"commit", [this] { return told(commit(scene.own), [](WriteVerifier) { return 0; }); }},
        {"look_up",
         [=, this] {
           return told(look_up(scene.top, "folder"),
                       [=](const Entry& entry) { return is_folder(entry.handle); });
         }},
        {"list",
         [this] {
           Listing listing;
           return told(list(scene.folder, listing),
                       [&](const Listed&) { return listing.items.size(); });
         }},
        creating("guarded create", "new", {.attributes = {.mode = 0666, .size_bytes = 3}}),
        creating("exclusive create", "new", {.mode = CreateMode::kExclusive, .verifier = 7}),
        creating("truncating create", "own",
                 {.attributes = {.size_bytes = 0}, .mode = CreateMode::kUnchecked},
                 Kind::kRepeatable),
        creating("create a directory", "new", {FileType::kDirectory, {.mode = 0777}}),
        creating("create a symlink", "new", {.type = FileType::kSymlink, .link_target = "own"}),
        creating("create a FIFO", "new", {FileType::kFifo, {.modified = kGiven}}),
        {"remove", [this] { return told(remove(scene.top, "own")); }},
        {"remove_directory", [this] { return told(remove_directory(scene.top, "folder")); }},
        {"rename over a file",
         [this] { return told(rename(scene.top, "own", scene.top, "shared")); }},
        {"rename to another directory",
         [this] { return told(rename(scene.top, "own", scene.folder, "moved")); }},
        {"link", [this] { return told(link(scene.own, scene.folder, "twin"), summary); }},
        {"extended attributes", [this] { return use_extended_attribute(); }, Kind::kRepeatable},
        {"remove_xattr", [this] { return remove_extended_attribute(); }, Kind::kRepeatable},
        {"change_space", [this] { return punch_hole(); }, Kind::kRepeatable},
        {"seek", [this] { return seek_hole(); }},
        {"copy", [this] { return duplicate(false); }, Kind::kRepeatable},
        {"clone", [this] { return duplicate(true); }, Kind::kRepeatable},
    };
  }

  void fail_each_call_of(const Operation& operation) {
    SCOPED_TRACE(operation.name);
    stop();
    const size_t descriptors = open_descriptors();
    restart();
    set_scene(operation);
    untouched_ = picture();
    expected_ = {must(operation.attempt()), picture(), watcher_.passed};

    const size_t rounds = tries_everything() ? 3 : 1;
    for (size_t round = 0; round < rounds; ++round) {
      std::mt19937 random(seed);
      size_t index = 0;
      while (fail_call(operation, index, random() + round)) ++index;
      EXPECT_GT(index, 0U);
      trials += index;
    }
    stop();
    EXPECT_EQ(open_descriptors(), descriptors);
  }

  static unsigned seed_from_environment() {
    const char* const text = std::getenv("LAB_SEED");
    return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : 1;
  }

  const unsigned seed = seed_from_environment();
  size_t trials = 0;
  Scene scene;

 private:
  struct Outcome {
    std::string answer;
    std::set<std::string> picture;
    std::set<std::string> passed;
  };

  std::set<std::string> picture() {
    std::set<std::string> lines;
    calls.unwatched([&] { lines = picture_of(path("scene")); });
    return lines;
  }

  void make_files() {
    const std::string at = path("scene/");
    const auto remove_one = [](const char* name, const struct stat*, int, FTW*) {
      return ::remove(name);
    };
    nftw(at.c_str(), remove_one, 4, FTW_DEPTH | FTW_PHYS);
    for (const char* name : {"", "folder"}) ASSERT_EQ(mkdir((at + name).c_str(), 0700), 0);
    for (const char* name : {"own", "shared", "readonly"}) {
      ASSERT_EQ(pwrite(io::Fd(creat((at + name).c_str(), 0600)).get(), "text", 4, 0), 4);
    }
    ASSERT_EQ(symlink("own", (at + "symlink").c_str()), 0);
    const std::map<std::string, mode_t> modes{
        {"", 0777}, {"folder", 0755}, {"own", 0644}, {"shared", 0666}, {"readonly", 0400}};
    watcher_.names.clear();
    for (const auto& [name, mode] : modes) {
      ASSERT_EQ(chmod((at + name).c_str(), mode), 0);
      watcher_.names[stat_local(at + name).st_ino] = name;
      if (name.empty() || name == "shared") continue;
      ASSERT_EQ(chown((at + name).c_str(), caller.credentials->uid, caller.credentials->gid), 0);
    }
  }

  void set_scene(const Operation& operation) {
    calls.unwatched([this] { make_files(); });
    const Caller tested = std::exchange(caller, user(geteuid(), getegid()));
    scene.top = find("scene");
    Listing listing;  // Unlike a look-up, it leaves the files closed.
    must(list(scene.top, listing));
    caller = tested;
    std::map<std::string, Entry> entries;
    for (const Listing::Item& item : listing.items) entries[item.name] = item.details.value();
    scene = {scene.top,
             entries["own"].handle,
             entries["shared"].handle,
             entries["readonly"].handle,
             entries["folder"].handle,
             entries["symlink"].handle,
             entries["own"].attributes.changed};
    if (operation.kind == Kind::kAfterRestart) restart();
    store->change_point().set_watcher(&watcher_);
    watcher_.passed.clear();
  }

  // False if the operation makes no call with this index.
  bool fail_call(const Operation& operation, size_t index, size_t choice) {
    set_scene(operation);
    size_t seen = 0;
    long number = 0;
    int error = 0;
    const auto judge = [&](const SystemCalls::Call& call) {
      if (seen++ != index) return 0;
      number = call.number;
      const std::vector<int> errors = errors_that_fit(number);
      return error = errors[choice % errors.size()];
    };
    const Answer answer = judged_by(judge, operation.attempt);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": call " << index << ", system call "
                                    << number << ", fails with errno " << error);
    if (answer) {
      expect_done(answer);
    } else {
      expect_good_retry(operation, answer.error(), number, error);
    }
    for (const Handle& file : {scene.own, scene.shared, scene.readonly}) {
      EXPECT_NE(failure(open_file(file, DataAccess::kNone, DataAccess::kReadWrite)),
                Failure::kShareDenied);
    }
    return error != 0;
  }

  void expect_good_retry(const Operation& operation, Failure first, long number, int error) {
    ASSERT_EQ(first, error == EIO ? Failure::kIo : Failure::kTryLater);
    if (error == EIO && is_one_of(number, {SYS_fsync, SYS_syncfs})) {
      // The client must hear that the disk has failed, though the change cannot be taken back.
      EXPECT_EQ(picture(), expected_.picture);
      return;
    }
    if (operation.kind != Kind::kRepeatable) {
      EXPECT_EQ(picture(), untouched_);
    }
    // "Try again" gets the very same call. After an error, a client looks at the file first.
    if (error == EIO) scene.own_changed = must(attributes(scene.own)).changed;
    watcher_.passed.clear();
    expect_done(operation.attempt());
  }

  void expect_done(const Answer& answer) {
    ASSERT_EQ(failure(answer), std::nullopt);
    EXPECT_EQ(*answer, expected_.answer);
    EXPECT_EQ(picture(), expected_.picture);
    EXPECT_EQ(watcher_.passed, expected_.passed);
  }

  NotingWatcher watcher_;
  std::set<std::string> untouched_;
  Outcome expected_;
};
IN_MODES(FailedCalls, kInMemory, kSearchedOnDisk);

TEST_P(FailedCalls, LeaveARetryRightAndLeakNothing) {
  watch([this] {
    const std::array callers{caller, another_user_if_possible()};
    for (size_t row = 0; row < operations().size(); ++row) {
      const bool is_here = ((row + seed) % 3 == 0) == is_in_memory();
      // Changing users doubles the calls, and they are the same ones in every operation.
      const size_t chosen = is_in_memory() && (row + seed) % 2 == 0 ? 1 : 0;
      for (size_t index = 0; index < callers.size(); ++index) {
        if (!(is_here && index == chosen) && !tries_everything()) continue;
        caller = callers[index];
        fail_each_call_of(operations()[row]);
      }
    }
  });
  RecordProperty("trials", std::to_string(trials));
}

class FailedCreates : public StoreTest {};
IN_MODES(FailedCreates, kModes[0]);

TEST_P(FailedCreates, LeaveNoFile) {
  for (const FileType type : {FileType::kRegular, FileType::kDirectory, FileType::kFifo}) {
    const NewFile wanted{type, {.modified = {NewTime::How::kGiven, {0, UTIME_NOW}}}};
    EXPECT_EQ(failure(create(root, "new", wanted)), Failure::kInvalid);
    EXPECT_TRUE(std::filesystem::is_empty(top));
  }
}

TEST_P(FailedCreates, AreNotCausedByTheChangePointOfTheNewFile) {
  struct RefusingAllButOne final : nfs::state::ChangeWatcher {
    Result<void> before_change(const nfs::state::FileKey& file) override {
      if (file.inode != allowed) return Failure::kTryLater;
      return {};
    }
    uint64_t allowed = 0;
  } watcher;
  watcher.allowed = stat_local(top).st_ino;
  store->change_point().set_watcher(&watcher);
  EXPECT_EQ(must(create(root, "new", {.attributes = {.size_bytes = 3}})).attributes.size_bytes, 3U);
}

}  // namespace
}  // namespace testing_local
