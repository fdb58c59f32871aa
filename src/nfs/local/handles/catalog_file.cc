#include "nfs/local/handles/catalog_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sodium.h>
#include <sys/stat.h>

#include <charconv>

#include "io/file.h"
#include "io/log.h"
#include "io/text.h"
#include "nfs/local/handles/handle_format.h"
#include "nfs/local/posix/name.h"

namespace nfs::local {
namespace {

constexpr std::string_view kCatalogTag = "nfs-rdma-proxy-catalog";
constexpr uint64_t kCatalogVersion = 1;
constexpr size_t kMaxCatalogFileBytes = size_t{1} << 30;
constexpr size_t kLeastGrowthBytes = size_t{1} << 20;
constexpr auto kRewriteRetry = std::chrono::seconds(10);
// By fs::FileType.
constexpr std::string_view kTypeLetters = "fdbclsp";

std::optional<uint64_t> take_hex(std::string_view& text) {
  const std::string_view word = io::take_until(text, ' ');
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, 16);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return number;
}

std::optional<CatalogRecord> decode_record(std::string_view text) {
  const auto parent = take_hex(text);
  const auto id = take_hex(text);
  const std::string_view letter = io::take_until(text, ' ');
  const size_t type = letter.size() == 1 ? kTypeLetters.find(letter) : std::string_view::npos;
  const auto inode = take_hex(text);
  const auto born_ns = take_hex(text);
  const auto in_use = take_hex(text);
  if (!parent || !id || type == std::string_view::npos || !inode || !born_ns || !in_use ||
      !Name::from(text) || is_dot_or_dot_dot(text)) {
    return std::nullopt;
  }
  return CatalogRecord{
      {*parent, text}, *id, {static_cast<fs::FileType>(type), *inode, *born_ns}, *in_use != 0};
}

fs::Handle handle_from_hex(std::string_view text) {
  std::array<unsigned char, fs::Handle::kMaxBytes> bytes{};
  size_t size = 0;
  sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr, &size, nullptr);
  return fs::Handle(std::as_bytes(std::span(bytes).first(size)));
}

// Gives a file's records in turn, without their NULs, and holds only a few of them at once.
class RecordReader {
 public:
  RecordReader(int fd, size_t start) : fd_(fd), offset_(start) {}

  // What is too long to be a record is cut into pieces that are none either.
  std::optional<std::string_view> next() {
    if (rest_.find('\0') == std::string_view::npos) {
      const ssize_t got = ::pread(fd_, block_.data(), block_.size(), static_cast<off_t>(offset_));
      if (got < 0) error_ = errno;
      rest_ = std::string_view(block_).substr(0, std::max<ssize_t>(got, 0));
    }
    const bool is_whole = rest_.find('\0') != std::string_view::npos;
    if (!is_whole && rest_.size() < block_.size()) return std::nullopt;
    const std::string_view record = io::take_until(rest_, '\0');
    offset_ += record.size() + (is_whole ? 1 : 0);
    return record;
  }

  size_t offset() const { return offset_; }
  int error() const { return error_; }

 private:
  const int fd_;
  size_t offset_;
  int error_ = 0;
  std::string block_ = std::string(size_t{64} << 10, '\0');
  std::string_view rest_;
};

}  // namespace

// The prefix keeps a seal from ever being a handle's signature.
std::string CatalogFile::sealed(std::string_view text) const {
  return fmt::format("{:016x} {}{}", key_.hash(fmt::format("catalog {}", text)), text, '\0');
}

std::optional<std::string_view> CatalogFile::unsealed(std::string_view record) const {
  const auto seal = take_hex(record);
  if (seal != key_.hash(fmt::format("catalog {}", record))) return std::nullopt;
  return record;
}

std::optional<CatalogRecord> CatalogFile::decode(std::string_view record) const {
  const auto text = unsealed(record);
  return text ? decode_record(*text) : std::nullopt;
}

io::Result<void> CatalogFile::load(const Visit& visit) {
  io::Fd fd(::open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!fd) {
    const int code = errno;
    return io::Error(code, fmt::format("cannot write {}: {}; set state_dir to a folder that this "
                                       "user can write",
                                       path_, io::describe_errno(code)));
  }
  fd_ = std::make_shared<const io::Fd>(std::move(fd));
  RecordReader reader(fd_->get(), 0);
  const auto header = reader.next();
  if (reader.error() != 0) return io::system_error("cannot read " + path_, reader.error());
  if (!header) {
    if (::lseek(fd_->get(), 0, SEEK_END) != 0) note_damage();
    return {};
  }
  const auto applies = load_header(*header);
  if (!applies) return applies.error();
  return *applies ? load_records(visit) : io::Result<void>();
}

// False if the records that follow are of no use.
io::Result<bool> CatalogFile::load_header(std::string_view record) {
  std::string_view header = unsealed(record).value_or("");
  const bool has_tag = io::take_until(header, ' ') == kCatalogTag;
  if (has_tag && take_hex(header) != kCatalogVersion) {
    return io::Error(EINVAL, fmt::format("{} is from a later release; run that one, or delete the "
                                         "file and mount again on every client",
                                         path_));
  }
  const auto source = take_hex(header);
  const fs::Handle root = handle_from_hex(header);
  if (!has_tag || !decode_handle(root, key_)) {
    note_damage();
    return false;
  }
  root_ = root;
  header_bytes_ = record.size() + 1;
  if (source == source_) return true;
  io::log(io::LogLevel::kWarning,
          "{} is about another disk or folder than is mounted now, so clients' handles for its "
          "export are stale; open the files again",
          path_);
  return false;
}

// A crash may cut the last records short, or leave zeros in their place. No client was told of a
// change that they record. Damage further up may hide one that was.
io::Result<void> CatalogFile::load_records(const Visit& visit) {
  RecordReader checker(fd_->get(), header_bytes_);
  size_t end = header_bytes_;
  bool has_ended = false;
  while (const auto record = checker.next()) {
    const bool is_good = decode(*record).has_value();
    if (is_good && has_ended) {
      note_damage();
      return {};
    }
    has_ended = !is_good;
    if (is_good) end = checker.offset();
  }
  if (checker.error() != 0) return io::system_error("cannot read " + path_, checker.error());

  RecordReader reader(fd_->get(), header_bytes_);
  while (reader.offset() < end) {
    const auto record = decode(reader.next().value_or(""));
    if (!record) return io::system_error("cannot read " + path_, EIO);
    visit(*record);
  }
  bytes_ = end;
  is_up_to_date_ = ::ftruncate(fd_->get(), static_cast<off_t>(end)) == 0;
  return {};
}

void CatalogFile::note_damage() const {
  io::log(io::LogLevel::kWarning,
          "{} is damaged, so clients' handles for its export are stale; open the files again, or "
          "mount again",
          path_);
}

std::string CatalogFile::encode(const CatalogRecord& record) const {
  const FileMarks& marks = record.marks;
  return sealed(fmt::format("{:x} {:x} {} {:x} {:x} {:d} {}", record.where.parent, record.id,
                            kTypeLetters[static_cast<size_t>(marks.type)], marks.inode,
                            marks.born_ns, record.in_use, record.where.name));
}

void CatalogFile::append(std::string_view records) {
  if (!fd_ || records.empty()) return;
  errno = ENOSPC;  // What a short write means.
  if (::write(fd_->get(), records.data(), records.size()) != std::ssize(records)) {
    return give_up(io::describe_errno(errno));
  }
  bytes_ += records.size();
}

bool CatalogFile::wants_rewrite() const {
  const bool is_due = !fd_ || bytes_ > 2 * rewritten_bytes_ + kLeastGrowthBytes;
  return is_due && io::Clock::now() >= retry_at_;
}

bool CatalogFile::was_deleted() const {
  struct stat status{};
  return fd_ && ::fstat(fd_->get(), &status) == 0 && status.st_nlink == 0;
}

void CatalogFile::rewrite(const std::function<std::string()>& next_records) {
  std::string text = fmt::format("{} {:x} {:016x} ", kCatalogTag, kCatalogVersion, source_);
  for (const std::byte byte : root_.bytes()) text += fmt::format("{:02x}", to_integer<int>(byte));
  const std::string header = sealed(text);
  size_t written = 0;
  const auto replaced = io::replace_file_by_pieces(path_, [&] {
    std::string piece = written == 0 ? header : next_records();
    written += piece.size();
    return piece;
  });
  if (!replaced && fd_ && is_up_to_date_ && !was_deleted() && bytes_ < kMaxCatalogFileBytes) {
    io::log(io::LogLevel::kWarning, "{}; adding to the old file for now, but see to its disk",
            replaced.error().message());
    retry_at_ = io::Clock::now() + kRewriteRetry;
    return;
  }
  io::Fd fd(replaced ? ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC) : -1);
  if (!fd) {
    const std::string why = replaced ? io::describe_errno(errno) : replaced.error().message();
    if (replaced) header_bytes_ = header.size();
    // The name may lead to the new file by now.
    if (::truncate(path_.c_str(), static_cast<off_t>(header_bytes_)) != 0) ::unlink(path_.c_str());
    return give_up(why);
  }
  fd_ = std::make_shared<const io::Fd>(std::move(fd));
  header_bytes_ = header.size();
  bytes_ = rewritten_bytes_ = written;
  is_up_to_date_ = true;
}

void CatalogFile::abandon() {
  fd_.reset();
  retry_at_ = io::Clock::time_point::max();
}

void CatalogFile::give_up(std::string_view why) {
  const bool is_emptied =
      !fd_ || (::ftruncate(fd_->get(), static_cast<off_t>(header_bytes_)) == 0 &&
               ::fdatasync(fd_->get()) == 0);
  io::log(io::LogLevel::kWarning, "cannot write {} ({}); {}", path_, why,
          is_emptied ? "see to state_dir's disk, or a restart will make its export's handles stale"
                     : "it is out of date, so delete it before the next start");
  fd_.reset();
  retry_at_ = io::Clock::now() + kRewriteRetry;
}

}  // namespace nfs::local
