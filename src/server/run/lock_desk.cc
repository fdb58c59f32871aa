#include "server/run/lock_desk.h"

#include "io/text.h"
#include "server/cli/arguments.h"
#include "server/conf/values.h"
#include "server/run/control.h"
#include "server/run/held_state.h"

namespace server::run {
namespace {

io::Result<std::string> list_as_asked(const HeldState& held, std::string_view words) {
  const auto max_rows = conf::parse_number(io::take_until(words, ' '), 1, cli::kMaxLockRows);
  if (!max_rows) return max_rows.error();
  return held.list(words, *max_rows);
}

}  // namespace

bool LockDesk::takes(std::string_view request) {
  return (request.starts_with(kLocksRequest) || request.starts_with(kReleaseRequest)) &&
         request.ends_with("\n\n");
}

io::Task<std::string> LockDesk::answer(std::string_view request) {
  constexpr size_t kMaxUnanswered = 8;
  if (held_ == nullptr) {
    co_return report::locks_error_json(io::Error::fixed(
        ENOTSUP, "this server is only a proxy, and keeps no locks; ask the upstream server"));
  }
  if (unanswered_ == kMaxUnanswered) {
    co_return report::locks_error_json(io::Error::fixed(
        EBUSY, "earlier `locks` commands have not ended; see whether state_dir's disk answers"));
  }
  ++unanswered_;
  auto work = [&] { return answer_on_thread(request); };
  std::string json = co_await io::offload(thread_, work);
  --unanswered_;
  co_return json;
}

std::string LockDesk::answer_on_thread(std::string_view request) {
  request.remove_suffix(2);
  auto json = request.starts_with(kReleaseRequest)
                  ? held_->release(request.substr(kReleaseRequest.size()))
                  : list_as_asked(*held_, request.substr(kLocksRequest.size()));
  return json ? std::move(*json) : report::locks_error_json(json.error());
}

}  // namespace server::run
