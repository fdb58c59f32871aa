#include "nfs/proxy/reply_scanner.h"

#include "rpc/wire/header.h"

namespace nfs::proxy {
namespace {

constexpr uint32_t kNoError = 0;  // In reply_stat, accept_stat, nfsstat3 and nfsstat4 alike.
constexpr size_t kChannelWords = 6;
constexpr size_t kChangeInfoBytes = 20;

}  // namespace

// Reads words, and notes how long the stream must be once it has run out. Words are then 0.
class ReplyScanner::Cursor {
 public:
  Cursor(rpc::Bytes stream, size_t position) : stream_(stream), position_(position) {}

  void skip(size_t bytes) {
    if (!ran_out_) position_ += bytes;
  }
  void skip_opaque() { skip(rpc::padded(word())); }

  uint32_t word() {
    skip(kWordBytes);
    ran_out_ = missing_bytes() > 0;
    return ran_out_ ? 0 : rpc::load_u32(&stream_[position_ - kWordBytes]);
  }
  void skip_bitmap() { skip(word() * kWordBytes); }
  void find_data() { data_bytes_ = word(); }

  size_t position() const { return position_; }
  size_t missing_bytes() const {
    return position_ > stream_.size() ? position_ - stream_.size() : 0;
  }
  std::optional<size_t> data_bytes() const { return data_bytes_; }

 private:
  rpc::Bytes stream_;
  size_t position_;
  bool ran_out_ = false;
  std::optional<size_t> data_bytes_;
};

ReplyScanner::Step ReplyScanner::next(rpc::Bytes stream) {
  while (phase_ != Phase::kEnd) {
    if (const std::optional<Step> step = scan_phase(stream)) return *step;
  }
  return {};
}

std::optional<ReplyScanner::Result> ReplyScanner::next_result(rpc::Bytes stream) {
  last_result_.reset();
  while (phase_ != Phase::kEnd && !last_result_) {
    const std::optional<Step> step = scan_phase(stream);
    if (step && step->kind == Step::Kind::kNeedMore) return std::nullopt;
  }
  return last_result_;
}

// None if the next phase can follow at once.
std::optional<ReplyScanner::Step> ReplyScanner::scan_phase(rpc::Bytes stream) {
  Cursor in(stream, phase_position_);
  const Phase following = phase_ == Phase::kHeader           ? scan_header(in)
                          : phase_ == Phase::kResults3       ? scan_results3(in)
                          : phase_ == Phase::kCompoundHeader ? scan_compound_header(in)
                                                             : scan_operation(in);
  if (in.missing_bytes() > 0) return Step{Step::Kind::kNeedMore, in.missing_bytes()};
  phase_ = following;
  phase_position_ = in.position();
  if (in.data_bytes()) return Step{Step::Kind::kData, *in.data_bytes()};
  return std::nullopt;
}

ReplyScanner::Phase ReplyScanner::scan_header(Cursor& in) const {
  in.skip(2 * kWordBytes);  // The XID and the direction.
  if (in.word() != kNoError) return Phase::kEnd;
  in.skip(kWordBytes);  // The verifier's flavor.
  in.skip_opaque();
  if (in.word() != kNoError) return Phase::kEnd;
  return shape_ == ReplyShape::kCompound ? Phase::kCompoundHeader : Phase::kResults3;
}

ReplyScanner::Phase ReplyScanner::scan_results3(Cursor& in) const {
  if (in.word() != kNoError) return Phase::kEnd;
  if (in.word() != 0) in.skip(kAttributes3Bytes);
  if (shape_ == ReplyShape::kRead3) in.skip(2 * kWordBytes);  // The count and the end of file.
  in.find_data();
  return Phase::kEnd;
}

ReplyScanner::Phase ReplyScanner::scan_compound_header(Cursor& in) {
  in.skip(kWordBytes);  // The last operation's status: those before it may still have data.
  in.skip_opaque();     // The tag.
  operations_left_ = in.word();
  return operations_left_ > 0 ? Phase::kOperation : Phase::kEnd;
}

// False for a kind that neither RFC 8881 nor RFC 9754 has.
bool ReplyScanner::skip_delegation(Cursor& in) {
  enum Kind : uint32_t { kNone, kRead, kWrite, kNoneWithReason, kReadWithTimes, kWriteWithTimes };
  enum Reason : uint32_t { kContention = 1, kNoResource = 2 };
  switch (in.word()) {
    case kNone:
      return true;
    case kNoneWithReason:
      if (const uint32_t why = in.word(); why == kContention || why == kNoResource)
        in.skip(kWordBytes);
      return true;
    case kWrite:
    case kWriteWithTimes:
      in.skip(3 * kWordBytes);  // Its limit on space.
      [[fallthrough]];
    case kRead:
    case kReadWithTimes:
      in.skip(kStateIdBytes + 4 * kWordBytes);  // With the recall flag, and the start of an ACE.
      in.skip_opaque();
      return true;
    default:
      return false;
  }
}

ReplyScanner::Phase ReplyScanner::scan_operation(Cursor& in) {
  const auto operation = static_cast<Operation4>(in.word());
  if (in.word() != kNoError) return Phase::kEnd;
  const size_t position = in.position();
  switch (operation) {
    case Operation4::kLookUp:
    case Operation4::kLookUpParent:
    case Operation4::kOpenAttributes:
    case Operation4::kPutHandle:
    case Operation4::kPutPublicHandle:
    case Operation4::kPutRootHandle:
    case Operation4::kRenew:
    case Operation4::kRestoreHandle:
    case Operation4::kSaveHandle:
    case Operation4::kVerify:
    case Operation4::kVerifyDifferent:
      break;
    case Operation4::kAccess:
      in.skip(2 * kWordBytes);
      break;
    case Operation4::kSequence:
      in.skip(kSequenceResultBytes);
      break;
    case Operation4::kCreateSession:
      in.skip(kSessionIdBytes + 2 * kWordBytes);
      for (int channel = 0; channel < 2; ++channel) {
        in.skip(kChannelWords * kWordBytes);
        in.skip(in.word() * kWordBytes);
      }
      break;
    case Operation4::kGetHandle:
      in.skip_opaque();
      break;
    case Operation4::kGetAttributes:
      in.skip_bitmap();
      in.skip_opaque();
      break;
    case Operation4::kOpen:
      in.skip(kStateIdBytes + kChangeInfoBytes + kWordBytes);
      in.skip_bitmap();
      if (!skip_delegation(in)) return Phase::kEnd;
      break;
    case Operation4::kRead:
      in.skip(kWordBytes);  // The end of file.
      in.find_data();
      break;
    case Operation4::kReadLink:
      in.find_data();
      break;
    default:
      return Phase::kEnd;
  }
  if (in.missing_bytes() > 0) return Phase::kOperation;
  last_result_ = {operation, position};
  --operations_left_;
  return operations_left_ > 0 ? Phase::kOperation : Phase::kEnd;
}

}  // namespace nfs::proxy
