// One step of what people do all day on a mount, timed.
//
//   everyday-work STEP FOLDER [IDLE_PID]
//
// Prints files a second, or MiB a second for a checkpoint. The CPU time of IDLE_PID, a loop that
// runs only while everything else waits, is left out. Run the steps in the order of all_steps().

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <numeric>
#include <utility>

#include "tests/lab/programs/support.h"

namespace {

using lab::require;
using Work = std::function<void()>;

constexpr size_t kProcesses = 4;
constexpr size_t kSmallFiles = 1000;
constexpr size_t kSmallFileBytes = 3 * lab::kKiB;
constexpr size_t kTreeFiles = 600;
constexpr size_t kTreeFilesPerFolder = 12;
constexpr size_t kSamples = 1000;
constexpr size_t kSampleBytes = 16 * lab::kKiB;
constexpr size_t kCheckpointMiB = 64;

void await_child(pid_t child) {
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child", "failed");
}

void in_processes(const std::function<void(size_t process)>& work) {
  std::vector<pid_t> children;
  for (size_t process = 0; process < kProcesses; ++process) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    work(process);
    _exit(0);
  }
  std::ranges::for_each(children, await_child);
}

void run_program(std::vector<const char*> words) {
  words.push_back(nullptr);
  pid_t child = 0;
  errno =
      posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()), environ);
  require(errno == 0, words[0], "cannot be started");
  await_child(child);
}

void write_file(const std::string& path, const std::string& contents) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
  require(fd >= 0 && std::cmp_equal(write(fd, contents.data(), contents.size()), contents.size()) &&
              close(fd) == 0,
          path, "cannot be written");
}

void read_file(const std::string& path, size_t bytes) {
  static char block[2 * kSampleBytes];
  const int fd = open(path.c_str(), O_RDONLY);
  require(fd >= 0 && std::cmp_equal(read(fd, block, sizeof block), bytes) && close(fd) == 0, path,
          "cannot be read");
}

std::string small_folder(size_t process) { return "small-" + std::to_string(process); }

// Each process has a folder, since a client lets only one at a time change a folder.
void for_small_files(const std::function<void(const std::string& path)>& work) {
  in_processes([&](size_t process) {
    for (size_t file = 0; file < kSmallFiles / kProcesses; ++file) {
      work(small_folder(process) + "/file-" + std::to_string(file));
    }
  });
}

void list_with_attributes(size_t process) {
  const std::string name = small_folder(process);
  DIR* const folder = opendir(name.c_str());
  require(folder != nullptr, name, "cannot be opened");
  size_t bytes = 0;
  while (const dirent* entry = readdir(folder)) {
    struct stat status{};
    require(fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0, entry->d_name,
            "has no attributes");
    if (S_ISREG(status.st_mode)) bytes += status.st_size;
  }
  closedir(folder);
  require(bytes == kSmallFiles / kProcesses * kSmallFileBytes, name, "is listed wrongly");
}

std::string sample_path(size_t sample) {
  return "samples/class-" + std::to_string(sample % 10) + "/" + std::to_string(sample);
}

void read_epoch() {
  std::vector<size_t> order(kSamples);
  std::iota(order.begin(), order.end(), 0);
  lab::Random random(1);
  for (size_t left = kSamples; left > 1; --left)
    std::swap(order[left - 1], order[random.below(left)]);
  in_processes([&](size_t process) {
    for (size_t at = process; at < kSamples; at += kProcesses) {
      read_file(sample_path(order[at]), kSampleBytes);
    }
  });
}

void write_checkpoint() {
  const std::string block(lab::kMiB, 'x');
  const int fd = open("checkpoint.partial", O_WRONLY | O_CREAT | O_TRUNC, 0644);
  for (size_t written = 0; written < kCheckpointMiB; ++written) {
    require(write(fd, block.data(), block.size()) == lab::kMiB, "the checkpoint",
            "cannot be written");
  }
  require(fsync(fd) == 0 && close(fd) == 0 && rename("checkpoint.partial", "checkpoint") == 0,
          "the checkpoint", "cannot be finished");
}

void write_with_folders(const std::filesystem::path& path, const std::string& contents) {
  std::filesystem::create_directories(path.parent_path());
  write_file(path, contents);
}

// Half of the tree's files are under 4 KiB, and the largest have 64 KiB.
void prepare() {
  lab::Random random(1);
  for (size_t process = 0; process < kProcesses; ++process) {
    std::filesystem::create_directory(small_folder(process));
  }
  for (size_t sample = 0; sample < kSamples; ++sample) {
    write_with_folders(sample_path(sample), random.bytes(kSampleBytes));
  }
  for (size_t file = 0; file < kTreeFiles; ++file) {
    const size_t folder = file / kTreeFilesPerFolder;
    write_with_folders("clone/tree/part-" + std::to_string(folder / 5) + "/module-" +
                           std::to_string(folder) + "/source-" + std::to_string(file) + ".c",
                       random.bytes(256 * random.magnitude(8)));
  }
  run_program({"tar", "-C", "clone", "--mtime=@1700000000", "-cf", "tree.tar", "tree"});
  run_program({"git", "-C", "clone", "init", "-q", "--template=", "-b", "main"});
  run_program({"git", "-C", "clone", "-c", "core.compression=0", "add", "."});
  run_program({"git", "-C", "clone", "-c", "user.name=bench", "-c", "user.email=bench@localhost",
               "-c", "maintenance.auto=false", "commit", "-qm", "Add the tree"});
}

struct Step {
  std::string_view name;
  size_t count;
  Work work;
};

std::vector<Step> all_steps() {
  const auto each_file = [](void (*work)(const std::string&)) {
    return [work] { for_small_files(work); };
  };
  const auto program = [](const std::vector<const char*>& words) {
    return [words] { run_program(words); };
  };
  return {
      {"prepare", 1, prepare},
      {"create", kSmallFiles, each_file([](const std::string& path) {
         write_file(path, std::string(kSmallFileBytes, 'x'));
       })},
      {"read", kSmallFiles,
       each_file([](const std::string& path) { read_file(path, kSmallFileBytes); })},
      {"list", kSmallFiles, [] { in_processes(list_with_attributes); }},
      {"rename", kSmallFiles, each_file([](const std::string& path) {
         require(rename(path.c_str(), (path + ".old").c_str()) == 0, path, "cannot be renamed");
       })},
      {"remove", kSmallFiles, each_file([](const std::string& path) {
         require(unlink((path + ".old").c_str()) == 0, path, "cannot be removed");
       })},
      {"unpack", kTreeFiles, program({"tar", "-xf", "tree.tar"})},
      {"remove-tree", kTreeFiles, program({"rm", "-r", "tree"})},
      {"git-status", kTreeFiles, program({"git", "-C", "clone", "status", "--porcelain"})},
      {"epoch", kSamples, read_epoch},
      {"checkpoint", kCheckpointMiB, write_checkpoint},
  };
}

double seconds_on(clockid_t clock) {
  timespec now{};
  require(clock_gettime(clock, &now) == 0, "a clock", "cannot be read");
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<Step> steps = all_steps();
  const auto step = argc < 3 ? steps.end() : std::ranges::find(steps, argv[1], &Step::name);
  if (step == steps.end()) {
    std::fputs("usage: everyday-work STEP FOLDER [IDLE_PID]\n", stderr);
    return 2;
  }
  require(chdir(argv[2]) == 0, argv[2], "cannot be entered");
  clockid_t idle{};
  require(argc < 4 || clock_getcpuclockid(std::stoi(argv[3]), &idle) == 0, "IDLE_PID",
          "is unknown");
  const auto busy_seconds = [&] {
    return seconds_on(CLOCK_MONOTONIC) - (argc < 4 ? 0 : seconds_on(idle));
  };
  const double start = busy_seconds();
  step->work();
  std::printf("%.1f\n", static_cast<double>(step->count) / (busy_seconds() - start));
}
