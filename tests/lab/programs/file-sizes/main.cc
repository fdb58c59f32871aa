// Writes files of awkward sizes and reads them back, buffered and direct.
//
//   file-sizes FOLDER [SERVER_FOLDER]
//
// The sizes straddle the inline thresholds (1 KiB, 4 KiB) and the largest call (1 MiB), with every
// remainder mod 4, because XDR pads to four bytes and chunks carry no padding.

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kPastEndBytes = 8 * kKiB + 1;
constexpr size_t kBufferBytes = kMiB + 16 * kKiB;
constexpr unsigned char kUnread = 0xa5;

alignas(4096) unsigned char written[kBufferBytes];
alignas(4096) unsigned char read_back[kBufferBytes];

void require(bool holds, const std::string& path, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s: %s (last error: %s)\n", path.c_str(), what, std::strerror(errno));
  std::exit(1);
}

class File {
 public:
  File(const std::string& path, int flags) : path_(path), fd_(open(path.c_str(), flags, 0644)) {
    require(fd_ >= 0, path_, "cannot open");
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { require(close(fd_) == 0, path_, "cannot close"); }

  int fd() const { return fd_; }

 private:
  std::string path_;
  int fd_;
};

// Differs from file to file, so that bytes left in a recycled buffer cannot pass.
void fill(size_t size, uint64_t seed) {
  uint64_t state = seed * 0x9e3779b97f4a7c15 + 1;
  for (size_t offset = 0; offset < size; offset += sizeof state) {
    state = state * 6364136223846793005 + 1442695040888963407;
    std::memcpy(written + offset, &state, sizeof state);
  }
}

void write_file(const std::string& path, size_t size, int mode) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL | mode);
  require(write(file.fd(), written, size) == static_cast<ssize_t>(size), path, "short write");
}

void verify_file(const std::string& path, size_t size, size_t asked, int mode) {
  const File file(path, O_RDONLY | mode);
  require(posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED) == 0, path, "cannot drop the cache");
  std::memset(read_back, kUnread, asked);
  require(pread(file.fd(), read_back, asked, 0) == static_cast<ssize_t>(size), path,
          "read a wrong length");
  require(std::memcmp(read_back, written, size) == 0, path, "read wrong bytes");
  require(pread(file.fd(), read_back, kPastEndBytes, static_cast<off_t>(size)) == 0, path,
          "read data after the end");
}

std::vector<size_t> sizes() {
  std::vector<size_t> all = {0, 1, 2, 3};
  // Headers take up part of an inline message, so the switch to chunks comes a little early.
  for (const size_t around : {kKiB - 160, kKiB, 4 * kKiB - 160, 4 * kKiB, kMiB}) {
    for (size_t size = around - 2; size <= around + 1; ++size) all.push_back(size);
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::fputs("usage: file-sizes FOLDER [SERVER_FOLDER]\n", stderr);
    return 2;
  }
  for (const size_t size : sizes()) {
    for (const int mode : {0, O_DIRECT}) {
      const std::string name = (mode == 0 ? "/buffered-" : "/direct-") + std::to_string(size);
      const std::string path = argv[1] + name;
      fill(size, size + mode);
      write_file(path, size, mode);
      if (argc == 3) verify_file(argv[2] + name, size, size + kPastEndBytes, 0);
      verify_file(path, size, size + kPastEndBytes, mode);
      // Only a direct read asks the server for an exact, unpadded count.
      if (mode == O_DIRECT) verify_file(path, size, size, mode);
      require(unlink(path.c_str()) == 0, path, "cannot remove");
    }
  }
  return 0;
}
