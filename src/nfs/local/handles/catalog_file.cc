#include "nfs/local/handles/catalog_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sodium.h>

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

// A crash may cut the last records short, or leave zeros in their place. No client was told of a
// change that they record. Damage further up may hide one that was.
bool CatalogFile::is_intact(std::string_view records) const {
  bool has_ended = false;
  for (size_t end = 0; (end = records.find('\0')) != std::string_view::npos;) {
    const auto text = unsealed(records.substr(0, end));
    const bool is_good = text && decode_record(*text);
    if (is_good && has_ended) return false;
    has_ended = !is_good;
    records.remove_prefix(end + 1);
  }
  return true;
}

io::Result<void> CatalogFile::load(const Visit& visit) {
  io::Fd fd(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!fd) {
    const int code = errno;
    return io::Error(code, fmt::format("cannot write {}: {}; set state_dir to a folder that this "
                                       "user can write",
                                       path_, io::describe_errno(code)));
  }
  const auto contents = io::read_file(path_, kMaxCatalogFileBytes);
  if (!contents) return contents.error();
  fd_ = std::make_shared<const io::Fd>(std::move(fd));
  if (contents->empty()) return {};

  const auto note_damage = [this] {
    io::log(io::LogLevel::kWarning,
            "{} is damaged, so clients' handles for its export are stale; open the files again, or "
            "mount again",
            path_);
  };
  std::string_view records = *contents;
  std::string_view header = unsealed(io::take_until(records, '\0')).value_or("");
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
    return {};
  }
  root_ = root;
  header_bytes_ = contents->size() - records.size();
  if (source != source_) return {};
  if (!is_intact(records)) {
    note_damage();
    return {};
  }
  while (const auto text = unsealed(io::take_until(records, '\0'))) {
    if (const auto record = decode_record(*text)) visit(*record);
  }
  return {};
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
  return fd_ ? bytes_ > 2 * rewritten_bytes_ + kLeastGrowthBytes : io::Clock::now() >= retry_at_;
}

void CatalogFile::rewrite(std::string records) {
  std::string text = fmt::format("{} {:x} {:016x} ", kCatalogTag, kCatalogVersion, source_);
  for (const std::byte byte : root_.bytes()) text += fmt::format("{:02x}", to_integer<int>(byte));
  const std::string header = sealed(text);
  records.insert(0, header);
  const auto replaced = io::replace_file(path_, records);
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
  bytes_ = rewritten_bytes_ = records.size();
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
