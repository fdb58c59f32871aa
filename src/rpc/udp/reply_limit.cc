#include "rpc/udp/reply_limit.h"

#include <algorithm>

namespace rpc::udp {

bool ReplyLimit::allows(size_t call_bytes, size_t reply_bytes, bool is_stranger,
                        io::Clock::time_point now) {
  if (reply_bytes <= call_bytes) return true;
  if (is_stranger || reply_bytes > kMaxReplyBytes) return false;
  if (reply_bytes <= kShortReplyBytes) return true;

  constexpr io::Duration kSecond = std::chrono::seconds(1);
  const io::Duration cost =
      kSecond * static_cast<int64_t>(reply_bytes) / static_cast<int64_t>(kLongReplyBytesPerSecond);
  const std::lock_guard lock(mutex_);
  const auto whole_at = std::max(whole_at_, now) + cost;
  if (whole_at > now + kSecond) return false;
  whole_at_ = whole_at;
  return true;
}

}  // namespace rpc::udp
