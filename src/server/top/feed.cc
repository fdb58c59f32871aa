#include "server/top/feed.h"

#include <pwd.h>
#include <sys/eventfd.h>

#include "io/background_thread.h"
#include "io/log.h"
#include "server/report/top_json.h"
#include "server/run/control.h"

namespace server::top {
namespace {

constexpr size_t kMaxUserNames = 10'000;

std::string name_of_uid(uint32_t uid) {
  std::array<char, 16384> storage{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? io::printable(found->pw_name) : "";
}

}  // namespace

io::Result<stats::Sample> Feed::take(const stats::SampleRequest& request) {
  const auto answer = run::ask_server(config_, request.text());
  if (!answer && answer.error().code() == EPIPE) {
    return io::Error::fixed(
        EPIPE, "the server gave no sample; if it is older than this command, restart it");
  }
  if (!answer) return answer.error();
  auto sample = report::sample_from(*answer);
  if (!sample) return sample;
  for (auto* rows : {&sample->clients, &sample->exports, &sample->users, &sample->files}) {
    for (stats::SampleRow& row : *rows) name_user(row.subject);
  }
  for (stats::SlowCall& call : sample->slowest_calls) name_user(call.subject);
  return sample;
}

void Feed::name_user(stats::Subject& subject) {
  if (!subject.uid) return;
  if (user_names_.size() >= kMaxUserNames) user_names_.clear();
  const auto [known, is_new] = user_names_.try_emplace(*subject.uid);
  if (is_new) known->second = name_of_uid(*subject.uid);
  subject.user = known->second;
}

PendingSample::PendingSample(std::shared_ptr<Feed> feed, const stats::SampleRequest& request,
                             std::chrono::milliseconds delay)
    : ready_(std::make_shared<io::Fd>(eventfd(0, EFD_CLOEXEC))) {
  const auto promise = std::make_shared<std::promise<io::Result<stats::Sample>>>();
  result_ = promise->get_future();
  io::start_background_thread("sample", [from = std::move(feed), request, delay, promise,
                                         ready = ready_] {
    std::this_thread::sleep_for(delay);
    promise->set_value(from->take(request));
    eventfd_write(ready->get(), 1);
  }).detach();
}

}  // namespace server::top
