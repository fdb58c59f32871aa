#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <utility>

#include "io/fd.h"

namespace io {
namespace {

bool write_all(const Fd& fd, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(fd.get(), contents.data(), contents.size());
    if (written < 0) return false;
    contents.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

bool write_pieces(const Fd& fd, const std::function<std::string()>& next_piece) {
  for (std::string piece = next_piece(); !piece.empty(); piece = next_piece()) {
    if (!write_all(fd, piece)) return false;
  }
  return true;
}

Error file_error(std::string_view verb, const std::string& path, int code = errno) {
  return system_error("cannot " + std::string(verb) + " " + path, code);
}

}  // namespace

Result<std::string> read_file(const std::string& path, size_t max_bytes) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return file_error("read", path);
  std::string contents;
  std::array<char, 4096> block;
  while (contents.size() <= max_bytes) {
    const ssize_t got = read(fd.get(), block.data(), block.size());
    if (got < 0) return file_error("read", path);
    if (got == 0) return contents;
    contents.append(block.data(), static_cast<size_t>(got));
  }
  return file_error("read", path, EFBIG);
}

Result<void> replace_file(const std::string& path, std::string_view contents) {
  return replace_file_by_pieces(path, [&] { return std::string(std::exchange(contents, {})); });
}

Result<void> replace_file_by_pieces(const std::string& path,
                                    const std::function<std::string()>& next_piece) {
  const size_t name_start = path.rfind('/') + 1;
  const std::string folder = path.substr(0, name_start);
  const std::string draft = folder + "." + path.substr(name_start) + ".new";
  const Fd fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!fd) return file_error("write", path);
  if (!write_pieces(fd, next_piece) || fsync(fd.get()) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    return file_error("write", path, code);
  }
  const Fd directory(open((folder + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || fsync(directory.get()) != 0) return file_error("write", path);
  return {};
}

SysResult<void> make_private_folder(const std::string& path) {
  const size_t last_name_end = path.find_last_not_of('/') + 1;
  for (size_t end = 0; end < last_name_end;) {
    end = std::min(path.find('/', end + 1), last_name_end);
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) == 0) continue;
    if (mkdir(folder.c_str(), end == last_name_end ? 0700 : 0755) != 0 && errno != EEXIST) {
      return Errno{errno};
    }
    // The parent may be unreadable, or on a file system that cannot sync a folder.
    const Fd parent(open((folder + "/..").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (parent && fsync(parent.get()) != 0 && errno == EIO) return Errno{EIO};
  }
  return {};
}

std::string path_of_descriptor(int fd) {
  std::array<char, PATH_MAX> path;
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  const ssize_t size = ::readlink(link.c_str(), path.data(), path.size());
  return {path.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace io
