// RPC record marking on a stream socket (RFC 5531, section 11).
#pragma once

#include <sys/uio.h>

#include <array>
#include <vector>

#include "io/socket.h"
#include "io/wakeup.h"
#include "rpc/wire/xdr.h"

namespace rpc::tcp {

// Gives each record as a stream of bytes, whatever its fragments, so that the caller chooses
// where they go. Small records are read ahead, many to a system call; after a large one, only the
// next mark is, so a run of large ones goes straight to the caller's memory.
//
// Errors: ECONNRESET at the end of the stream, ETIMEDOUT if a record that has begun takes longer
// than `record_timeout` of waiting, EMSGSIZE past `max_record_bytes`, and the socket's own.
// Threads: one task at a time.
class RecordReader {
 public:
  RecordReader(io::Socket& socket, size_t max_record_bytes, io::Duration record_timeout);

  // Waits for the next record. The one before must have been read to its end.
  io::Task<io::SysResult<void>> next_record(io::Duration idle_timeout = io::kForever);

  // Fills `into`, or gives fewer bytes because the record ended.
  io::Task<io::SysResult<size_t>> read(std::span<std::byte> into);

  // Bytes left in the fragment at hand, and so in the record if that is its last.
  size_t fragment_left() const { return fragment_left_; }
  bool in_last_fragment() const { return last_fragment_; }
  bool at_record_end() const { return last_fragment_ && fragment_left_ == 0; }

  // Bytes that have been read ahead, and which read() will therefore copy.
  size_t buffered() const { return ahead_end_ - ahead_start_; }
  // While this is set, every record is read as if it followed a large one.
  void expect_large_records(bool expected) { expects_large_ = expected; }
  void set_max_record_bytes(size_t bytes) { max_record_bytes_ = bytes; }

 private:
  static constexpr size_t kReadAheadBytes = 4096;

  io::Task<io::SysResult<void>> read_mark(io::Duration idle_timeout, bool starts_record);
  io::Task<io::SysResult<size_t>> receive(std::span<std::byte> into, io::Duration& patience);
  size_t room_ahead(size_t wanted_bytes) const;

  io::Socket& socket_;
  size_t max_record_bytes_;
  const io::Duration record_timeout_;
  io::Duration patience_{};  // What is left of the timeout for this record.
  size_t record_bytes_ = 0;
  size_t fragments_ = 0;
  size_t fragment_left_ = 0;
  bool last_fragment_ = true;
  bool expects_large_ = false;
  unsigned reads_before_poll_ = 0;
  size_t ahead_start_ = 0;
  size_t ahead_end_ = 0;
  std::array<std::byte, kReadAheadBytes> ahead_;
};

// Sends messages as records, in order, without copying them. All that are ready go out in one
// system call before the loop sleeps. A failure, or a record that takes longer than
// `record_timeout`, shuts the socket down.
//
// Threads: any number of tasks on the socket's loop.
// Ownership: every send() must have returned before this is destroyed, and a sender may destroy
// it as soon as that is so.
class RecordWriter {
 public:
  RecordWriter(io::Socket& socket, io::Duration record_timeout);

  // Returns when the kernel has all of `message`, or never will.
  io::Task<io::SysResult<void>> send(Message message);

 private:
  struct Record;

  io::Detached flush();
  void gather();
  void advance(size_t sent_bytes, io::List<Record>& finished);

  io::Socket& socket_;
  const io::Duration record_timeout_;
  io::List<Record> queue_;
  size_t front_sent_bytes_ = 0;
  std::vector<iovec> pieces_;
  io::Callback flush_job_;
  bool flushing_ = false;
};

}  // namespace rpc::tcp
