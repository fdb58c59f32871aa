// A FUSE file system that is there to be stopped. Each number names a file of zeros, and what is
// written is dropped. It runs as root, until it is killed or unmounted.
//
//   isolation-daemon FOLDER

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

constexpr uint32_t kMaxDataBytes = 128 << 10;
constexpr uint64_t kFileBytes = 64 << 20;

fuse_attr attributes_of(uint64_t node) {
  const uint32_t mode = node == FUSE_ROOT_ID ? S_IFDIR | 0777 : S_IFREG | 0666;
  return {.ino = node, .size = kFileBytes, .mode = mode, .nlink = 1};
}

class Request {
 public:
  Request(int device, const char* bytes) : device_(device), body_(bytes + sizeof header_) {
    std::memcpy(&header_, bytes, sizeof header_);
  }

  void answer() const {
    static const std::vector<char> zeros(kMaxDataBytes);
    switch (header_.opcode) {
      case FUSE_INIT:
        return reply(fuse_init_out{.major = FUSE_KERNEL_VERSION,
                                   .minor = FUSE_KERNEL_MINOR_VERSION,
                                   .flags = FUSE_BIG_WRITES,
                                   .max_write = kMaxDataBytes});
      case FUSE_LOOKUP: {
        const uint64_t node = FUSE_ROOT_ID + 1 + std::strtoul(body_, nullptr, 10);
        return reply(fuse_entry_out{.nodeid = node, .attr = attributes_of(node)});
      }
      case FUSE_GETATTR:
        return reply(fuse_attr_out{.attr = attributes_of(header_.nodeid)});
      case FUSE_OPEN:
      case FUSE_OPENDIR:
        return reply(fuse_open_out{});
      case FUSE_STATFS:
        return reply(fuse_statfs_out{.st = {.bsize = 4096, .namelen = 255}});
      case FUSE_READ:
        return send(0, zeros.data(), std::min(body<fuse_read_in>().size, kMaxDataBytes));
      case FUSE_WRITE:
        return reply(fuse_write_out{.size = body<fuse_write_in>().size});
      case FUSE_FLUSH:
      case FUSE_FSYNC:
      case FUSE_RELEASE:
      case FUSE_RELEASEDIR:
        return send(0);
      case FUSE_FORGET:
      case FUSE_BATCH_FORGET:
      case FUSE_INTERRUPT:
        return;
      default:
        return send(ENOSYS);
    }
  }

 private:
  template <class Body>
  Body body() const {
    Body copy{};
    std::memcpy(&copy, body_, sizeof copy);
    return copy;
  }

  template <class Body>
  void reply(const Body& answer) const {
    send(0, &answer, sizeof answer);
  }

  // It fails if the caller has gone, which is no matter.
  void send(int error, const void* data = nullptr, size_t bytes = 0) const {
    fuse_out_header out{static_cast<uint32_t>(sizeof out + bytes), -error, header_.unique};
    const std::array<iovec, 2> parts{{{&out, sizeof out}, {const_cast<void*>(data), bytes}}};
    [[maybe_unused]] const ssize_t sent = writev(device_, parts.data(), parts.size());
  }

  const int device_;
  fuse_in_header header_{};
  const char* const body_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: isolation-daemon FOLDER\n", stderr);
    return 2;
  }
  const int device = open("/dev/fuse", O_RDWR);
  const std::string options =
      "rootmode=40000,user_id=0,group_id=0,allow_other,fd=" + std::to_string(device);
  if (device < 0 || mount("isolation", argv[1], "fuse", 0, options.c_str()) != 0) {
    std::perror("isolation-daemon: cannot mount");
    return 1;
  }
  std::vector<char> bytes(2 * kMaxDataBytes);
  while (true) {
    if (read(device, bytes.data(), bytes.size()) > 0) {
      Request(device, bytes.data()).answer();
    } else if (errno != EINTR && errno != ENOENT) {
      return 0;
    }
  }
}
