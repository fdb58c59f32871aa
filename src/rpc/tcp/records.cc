#include "rpc/tcp/records.h"

#include <sys/socket.h>

#include <algorithm>

namespace rpc::tcp {
namespace {

constexpr size_t kMarkBytes = 4;
constexpr uint32_t kLastFragment = 0x80000000;
constexpr size_t kMaxFragments = 8192;
constexpr size_t kLargeRecordBytes = 2048;
// A peer that always has more to read must not keep the loop from the others.
constexpr unsigned kReadsPerPoll = 32;
constexpr size_t kPiecesPerSend = 256;

// Waits for the socket, and takes the time that it waited out of `patience`.
io::Task<io::SysResult<void>> wait_within(io::Socket& socket, io::Readiness readiness,
                                          io::Duration& patience) {
  const bool limited = patience != io::kForever;
  const auto start = limited ? io::Clock::now() : io::Clock::time_point();
  auto wait =
      readiness == io::Readiness::kReadable ? socket.readable(patience) : socket.writable(patience);
  const auto ready = co_await wait;
  if (limited) patience = std::max(patience - (io::Clock::now() - start), io::Duration::zero());
  co_return ready;
}

}  // namespace

RecordReader::RecordReader(io::Socket& socket, size_t max_record_bytes, io::Duration record_timeout)
    : socket_(socket), max_record_bytes_(max_record_bytes), record_timeout_(record_timeout) {}

io::Task<io::SysResult<void>> RecordReader::next_record(io::Duration idle_timeout) {
  patience_ = record_timeout_;
  return read_mark(idle_timeout, true);
}

io::Task<io::SysResult<void>> RecordReader::read_mark(io::Duration idle_timeout,
                                                      bool starts_record) {
  while (buffered() < kMarkBytes) {
    io::Duration& patience = starts_record && buffered() == 0 ? idle_timeout : patience_;
    const auto received = co_await receive({}, patience);
    if (!received) co_return received.error();
  }
  if (starts_record) record_bytes_ = fragments_ = 0;
  const uint32_t mark = load_u32(&ahead_[ahead_start_]);
  ahead_start_ += kMarkBytes;
  last_fragment_ = (mark & kLastFragment) != 0;
  fragment_left_ = mark & ~kLastFragment;
  record_bytes_ += fragment_left_;
  if (record_bytes_ > max_record_bytes_ || ++fragments_ > kMaxFragments) {
    co_return io::Errno{EMSGSIZE};
  }
  co_return io::SysResult<void>();
}

io::Task<io::SysResult<size_t>> RecordReader::read(std::span<std::byte> into) {
  size_t filled = 0;
  while (filled < into.size() && !at_record_end()) {
    if (fragment_left_ == 0) {
      const auto mark = co_await read_mark({}, false);
      if (!mark) co_return mark.error();
      continue;
    }
    const auto wanted = into.subspan(filled, std::min(into.size() - filled, fragment_left_));
    size_t got = std::min(buffered(), wanted.size());
    if (got > 0) {
      std::memcpy(wanted.data(), &ahead_[ahead_start_], got);
      ahead_start_ += got;
    } else {
      const auto received = co_await receive(wanted, patience_);
      if (!received) co_return received.error();
      got = *received;
    }
    filled += got;
    fragment_left_ -= got;
  }
  co_return filled;
}

size_t RecordReader::room_ahead(size_t wanted_bytes) const {
  if (!expects_large_ && record_bytes_ <= kLargeRecordBytes) return ahead_.size() - ahead_end_;
  return wanted_bytes == fragment_left_ ? kMarkBytes - ahead_end_ : 0;
}

// Reads something: into `into`, whose share it returns, and then ahead.
io::Task<io::SysResult<size_t>> RecordReader::receive(std::span<std::byte> into,
                                                      io::Duration& patience) {
  std::memmove(ahead_.data(), ahead_.data() + ahead_start_, buffered());  // Part of a mark.
  ahead_end_ -= std::exchange(ahead_start_, 0);
  std::array<iovec, 2> parts{{{into.data(), into.size()}, {&ahead_[ahead_end_], 0}}};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};

  while (true) {
    if (reads_before_poll_ == 0) {
      const auto ready = co_await wait_within(socket_, io::Readiness::kReadable, patience);
      if (!ready) co_return ready.error();
      reads_before_poll_ = kReadsPerPoll;
    }
    --reads_before_poll_;
    parts[1].iov_len = room_ahead(into.size());
    const ssize_t result = recvmsg(socket_.fd(), &header, 0);
    if (result == 0) co_return io::Errno{ECONNRESET};
    if (result < 0 && errno != EAGAIN && errno != EINTR) co_return io::Errno{errno};
    const auto got = static_cast<size_t>(std::max<ssize_t>(result, 0));
    if (got < parts[0].iov_len + parts[1].iov_len) reads_before_poll_ = 0;  // There is no more.
    if (got == 0) continue;
    ahead_end_ += got - std::min(got, into.size());
    co_return std::min(got, into.size());
  }
}

struct RecordWriter::Record : io::ListNode, std::suspend_always {
  explicit Record(const Message& content) : message(content), bytes(content.whole_size()) {
    store_u32(mark.data(), kLastFragment | static_cast<uint32_t>(bytes));
    bytes += kMarkBytes;
  }
  void await_suspend(std::coroutine_handle<> task) { sender = task; }

  Message message;
  size_t bytes;
  std::array<std::byte, kMarkBytes> mark{};
  std::coroutine_handle<> sender;
  int error = 0;
};

RecordWriter::RecordWriter(io::Socket& socket, io::Duration record_timeout)
    : socket_(socket), record_timeout_(record_timeout), flush_job_([this] { flush(); }) {}

io::Task<io::SysResult<void>> RecordWriter::send(Message message) {
  Record record(message);
  queue_.push_back(record);
  if (!std::exchange(flushing_, true)) io::Loop::current().defer(flush_job_);
  co_await record;
  if (record.error != 0) co_return io::Errno{record.error};
  co_return io::SysResult<void>();
}

io::Detached RecordWriter::flush() {
  io::Duration patience = record_timeout_;
  bool more = true;
  while (more) {
    gather();
    const msghdr header{.msg_iov = pieces_.data(), .msg_iovlen = pieces_.size()};
    const ssize_t sent = sendmsg(socket_.fd(), &header, MSG_NOSIGNAL);
    int error = sent < 0 ? errno : 0;
    if (error == EAGAIN || error == EINTR) {
      const auto ready = co_await wait_within(socket_, io::Readiness::kWritable, patience);
      if (ready) continue;
      error = ready.error().code;
    }

    io::List<Record> finished;
    if (error == 0) {
      advance(static_cast<size_t>(sent), finished);
    } else {
      socket_.shut_down();
      for (Record& record : queue_) record.error = error;
      finished.append(queue_);
      front_sent_bytes_ = 0;
    }
    if (!finished.empty()) patience = record_timeout_;
    // With nothing left queued, the last sender to resume may destroy this writer.
    more = flushing_ = !queue_.empty();
    while (Record* record = finished.pop_front()) record->sender.resume();
  }
}

void RecordWriter::gather() {
  pieces_.clear();
  size_t skip = front_sent_bytes_;
  const auto add = [&](Bytes piece, const rdmapool::Slice* /*memory*/) {
    const size_t skipped = std::min(skip, piece.size());
    skip -= skipped;
    if (skipped == piece.size() || pieces_.size() == kPiecesPerSend) return;
    pieces_.push_back({const_cast<std::byte*>(piece.data()) + skipped, piece.size() - skipped});
  };
  for (Record& record : queue_) {
    if (pieces_.size() == kPiecesPerSend) break;
    add(record.mark, nullptr);
    record.message.for_each_run(add);
  }
}

void RecordWriter::advance(size_t sent_bytes, io::List<Record>& finished) {
  front_sent_bytes_ += sent_bytes;
  while (!queue_.empty() && front_sent_bytes_ >= queue_.front().bytes) {
    front_sent_bytes_ -= queue_.front().bytes;
    finished.push_back(queue_.front());
  }
}

}  // namespace rpc::tcp
