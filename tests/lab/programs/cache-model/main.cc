// Changes files by several paths, and compares every read with a model in memory.
//   cache-model SEED STOP_FILE READER_FOLDER... -- WRITER_FOLDER...
// All folders show one directory. It prints a line for each round, until STOP_FILE exists.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "tests/lab/programs/support.h"

namespace {

using lab::kKiB;
using lab::kMiB;
using lab::require;

constexpr size_t kFiles = 8;
constexpr size_t kLargestBytes = 2 * kMiB;
constexpr size_t kReaders = 4;
constexpr size_t kReadsOfEach = 4;
constexpr size_t kReadSizes[] = {4 * kKiB, 100'001, 256 * kKiB, kMiB, kMiB};

bool is_nfs(const std::string& folder) {
  struct statfs status{};
  return statfs(folder.c_str(), &status) == 0 && status.f_type == NFS_SUPER_MAGIC;
}

class Model {
 public:
  Model(uint64_t seed, std::vector<std::string> readers, std::vector<std::string> writers)
      : random_(seed), readers_(std::move(readers)), writers_(std::move(writers)) {
    for (size_t file = 0; file < kFiles; ++file) replace(writers_.front(), file);
  }

  // Most files rest for some rounds, which is what lets a cache keep them.
  void run_round() {
    const size_t changed = random_.below(kFiles);
    change(writers_[random_.below(writers_.size())], changed);
    std::vector<std::jthread> threads;
    threads.emplace_back([this, changed] {
      for (const std::string& folder : readers_) compare(folder, changed, 0, kLargestBytes);
    });
    for (size_t i = 0; i < kReaders; ++i) {
      threads.emplace_back([this, seed = random_.below(1 << 30)] { read_some(lab::Random(seed)); });
    }
  }

 private:
  static std::string path_of(const std::string& folder, size_t file) {
    return folder + "/" + std::to_string(file);
  }

  // Direct I/O, so that the client's own cache hides nothing.
  static int open_in(const std::string& folder, const std::string& path, int flags) {
    const int fd = open(path.c_str(), flags | (is_nfs(folder) ? O_DIRECT : 0), 0644);
    require(fd >= 0, path, "cannot be opened");
    return fd;
  }

  static void store(const std::string& folder, const std::string& path, size_t offset,
                    const std::string& data) {
    const int fd = open_in(folder, path, O_WRONLY | O_CREAT);
    const ssize_t written = pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset));
    require(written == static_cast<ssize_t>(data.size()) && fsync(fd) == 0 && close(fd) == 0, path,
            "cannot be written");
  }

  void replace(const std::string& folder, size_t file) {
    const std::string path = path_of(folder, file);
    const std::string fresh = path + ".new";
    files_[file] = random_.bytes(kMiB / 2 + random_.below(kMiB));
    store(folder, fresh, 0, files_[file]);
    require(rename(fresh.c_str(), path.c_str()) == 0, path, "cannot be replaced");
  }

  void change(const std::string& folder, size_t file) {
    std::string& contents = files_[file];
    const std::string path = path_of(folder, file);
    // A server may remember names, so those change only through it.
    if (random_.one_in(8) && is_nfs(folder)) return replace(folder, file);
    if (random_.one_in(6)) {
      contents.resize(1 + random_.below(kLargestBytes));
      require(truncate(path.c_str(), static_cast<off_t>(contents.size())) == 0, path,
              "cannot be resized");
      return;
    }
    const size_t offset = random_.below(contents.size());
    const std::string data = random_.bytes(std::min(random_.magnitude(17), kLargestBytes - offset));
    contents.replace(offset, data.size(), data);
    store(folder, path, offset, data);
  }

  void read_some(lab::Random random) const {
    for (size_t i = 0; i < kReadsOfEach; ++i) {
      const std::string& folder = readers_[random.below(readers_.size())];
      const size_t file = random.below(kFiles);
      const size_t offset = random.one_in(2) ? 0 : random.below(files_[file].size());
      compare(folder, file, offset, random.pick(kReadSizes));
    }
  }

  void compare(const std::string& folder, size_t file, size_t offset, size_t bytes) const {
    const std::string path = path_of(folder, file);
    const int fd = open_in(folder, path, O_RDONLY);
    std::string got(bytes, '\0');
    const ssize_t count = pread(fd, got.data(), bytes, static_cast<off_t>(offset));
    require(count >= 0 && close(fd) == 0, path, "cannot be read");
    got.resize(static_cast<size_t>(count));
    const std::string expected = files_[file].substr(offset, bytes);
    const size_t same = std::ranges::mismatch(got, expected).in1 - got.begin();
    require(got == expected, path + " at " + std::to_string(offset + same),
            "is stale, or another file's");
  }

  lab::Random random_;
  const std::vector<std::string> readers_;
  const std::vector<std::string> writers_;
  std::string files_[kFiles];
};

}  // namespace

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const auto divider = std::ranges::find(words, "--");
  require(divider - words.begin() > 2 && words.end() - divider > 1, "usage",
          "cache-model SEED STOP_FILE READER_FOLDER... -- WRITER_FOLDER...");
  Model model(std::strtoull(words[0].c_str(), nullptr, 10), {words.begin() + 2, divider},
              {divider + 1, words.end()});
  for (size_t round = 1; access(words[1].c_str(), F_OK) != 0; ++round) {
    model.run_round();
    std::printf("%zu\n", round);
    std::fflush(stdout);
    usleep(500'000);
  }
}
