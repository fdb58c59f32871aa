// Writes numbered files, in each way that promises stable storage, and checks them afterwards.
//
//   durable-writer write FOLDER STOP_FILE    prints how many are stable so far, until STOP_FILE
//   exists durable-writer verify FOLDER COUNT

#include <fcntl.h>

#include "io/fd.h"
#include "tests/lab/programs/support.h"

namespace {

using lab::require;

// Together these keep a fast machine from filling the disk.
constexpr size_t kMaxFiles = 1000;
constexpr useconds_t kPauseMicroseconds = 20'000;

// With no flag, fsync makes the promise.
constexpr int kOpenFlags[] = {0, O_SYNC, O_DSYNC, O_DIRECT};

// One file in five takes several WRITEs and a COMMIT.
std::string contents_of(size_t number) {
  lab::Random random(number);
  return random.bytes(number % 5 == 0 ? lab::kMiB + random.magnitude(16) : random.magnitude(16));
}

std::string path_of(const std::string& folder, size_t number) {
  return folder + "/" + std::to_string(number);
}

void write_file(const std::string& folder, size_t number) {
  const std::string path = path_of(folder, number);
  const std::string contents = contents_of(number);
  const int flags = kOpenFlags[number % std::size(kOpenFlags)];
  io::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | flags, 0644));
  require(static_cast<bool>(file), path, "cannot create");
  require(write(file.get(), contents.data(), contents.size()) == std::ssize(contents), path,
          "short write");
  if (flags == 0) require(fsync(file.get()) == 0, path, "cannot sync");
  std::printf("%zu\n", number + 1);
  std::fflush(stdout);
  require(close(file.release()) == 0, path, "cannot close");
}

void write_files(const std::string& folder, const char* stop_file) {
  for (size_t number = 0; access(stop_file, F_OK) != 0; ++number) {
    require(number < kMaxFiles, folder, "was never told to stop");
    write_file(folder, number);
    usleep(kPauseMicroseconds);
  }
}

void verify_files(const std::string& folder, size_t count) {
  require(count > 0, folder, "there is nothing to verify");
  for (size_t number = 0; number < count; ++number) {
    const std::string path = path_of(folder, number);
    const io::Fd file(open(path.c_str(), O_RDONLY));
    require(static_cast<bool>(file), path, "is lost");
    require(lab::read_to_end(file.get()) == contents_of(number), path, "has wrong bytes");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string command = argc == 4 ? argv[1] : "";
  if (command == "write") {
    write_files(argv[2], argv[3]);
  } else if (command == "verify") {
    verify_files(argv[2], std::stoull(argv[3]));
  } else {
    std::fputs("usage: durable-writer write FOLDER STOP_FILE | verify FOLDER COUNT\n", stderr);
    return 2;
  }
  return 0;
}
