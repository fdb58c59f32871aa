#include "nfs/local/handles/handle_key.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sodium.h>
#include <sys/stat.h>

#include <cstdlib>

#include "io/fd.h"
#include "io/file.h"

namespace nfs::local {
namespace {

constexpr std::string_view kKeyFileTag = "nfs-rdma-proxy-handle-key 1 ";

std::string key_file_path(const std::string& state_dir) { return state_dir + "/handle.key"; }

std::string key_file_text(const HandleKey::Bytes& bytes) {
  std::string text(kKeyFileTag);
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text + fmt::format(" {:016x}\n", HandleKey(bytes).hash(kKeyFileTag));
}

bool sync_folder(const std::string& path) {
  const io::Fd folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder && ::fsync(folder.get()) == 0;
}

io::Result<void> make_state_dir(const std::string& path) {
  const auto made = io::make_private_folder(path);
  if (made) return {};
  const int code = made.error().code;
  return io::Error(
      code, fmt::format("cannot create {}: {}; set state_dir to a folder that this user can write",
                        path, io::describe_errno(code)));
}

// The file appears whole or not at all, and never replaces one that another process has made.
io::Result<void> create_key_file(const std::string& state_dir, const std::string& path) {
  HandleKey::Bytes bytes;
  randombytes_buf(bytes.data(), bytes.size());
  const std::string text = key_file_text(bytes);

  std::string draft = path + ".XXXXXX";
  const io::Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (file) errno = ENOSPC;  // What a short write means.
  const bool made = file && ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                    ::fsync(file.get()) == 0 &&
                    (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int code = errno;
  if (file) ::unlink(draft.c_str());
  if (!made) {
    return io::Error(code, fmt::format("cannot write {}: {}; set state_dir to a folder that this "
                                       "user can write",
                                       path, io::describe_errno(code)));
  }
  if (!sync_folder(state_dir)) return io::system_error("cannot sync " + state_dir);
  return {};
}

io::Result<HandleKey> read_key_file(const std::string& state_dir, const std::string& path) {
  const io::Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 256> buffer{};
  const ssize_t size = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0) {
    const int code = errno;
    return io::Error(code, fmt::format("cannot read {}: {}; run as its owner, or set state_dir",
                                       path, io::describe_errno(code)));
  }
  HandleKey::Bytes bytes{};
  const bool is_hex = sodium_hex2bin(bytes.data(), bytes.size(), &buffer[kKeyFileTag.size()],
                                     2 * bytes.size(), nullptr, nullptr, nullptr) == 0;
  if (!is_hex || key_file_text(bytes) != std::string_view(buffer.data(), size)) {
    return io::Error(EINVAL, fmt::format("{} is damaged; restore it from a backup, or delete it "
                                         "and mount again on every client",
                                         path));
  }
  return HandleKey(bytes, state_dir);
}

}  // namespace

io::Result<HandleKey> HandleKey::load_or_create(const std::string& state_dir) {
  if (sodium_init() < 0) return io::Error::fixed(EIO, "cannot initialise libsodium");
  if (auto made = make_state_dir(state_dir); !made) return made.error();
  const std::string path = key_file_path(state_dir);
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 && errno == ENOENT) {
    if (auto made = create_key_file(state_dir, path); !made) return made.error();
  }
  return read_key_file(state_dir, path);
}

std::string HandleKey::make_private(const std::string& state_dir) {
  const std::string path = key_file_path(state_dir);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return "";
  if (::chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0) {
    const int code = errno;
    return fmt::format("{} is open to other users, and cannot be changed: {}; give it mode 0600",
                       path, io::describe_errno(code));
  }
  return fmt::format(
      "{} was open to other users, and now has mode 0600; if one may have read it, delete it, "
      "restart, and mount again on every client",
      path);
}

uint64_t HandleKey::hash(std::span<const std::byte> message) const {
  uint64_t digest = 0;
  crypto_shorthash_siphash24(reinterpret_cast<unsigned char*>(&digest),
                             reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                             bytes_.data());
  return le64toh(digest);
}

}  // namespace nfs::local
