#include "nfs/proxy/read_cache/trusted_answers.h"

namespace nfs::proxy {
namespace {

constexpr size_t kAnswersPartOfCache = 4;
constexpr size_t kEntryOverheadBytes = 192;

}  // namespace

size_t TrustedAnswers::Entry::charged_bytes() const {
  return question.size() + answer.size() + kEntryOverheadBytes;
}

size_t TrustedAnswers::most_bytes(const CacheSettings& settings) {
  return settings.trust > io::Duration::zero() ? settings.size_bytes / kAnswersPartOfCache : 0;
}

void TrustedAnswers::configure(const CacheSettings& settings) {
  const size_t limit_bytes = most_bytes(settings);
  const std::lock_guard lock(mutex_);
  if (trust_ == settings.trust && limit_bytes_ == limit_bytes) return;
  trust_ = settings.trust;
  limit_bytes_ = limit_bytes;
  is_on_ = limit_bytes > 0;
  by_question_.clear();
  held_bytes_ = 0;
}

bool TrustedAnswers::recall(rpc::Bytes question, rpc::XdrWriter& out) {
  const auto now = io::Clock::now();
  const std::lock_guard lock(mutex_);
  const auto found = by_question_.find(rpc::as_text(question));
  if (found == by_question_.end() || now >= found->second->expiry) return false;
  out.fixed(rpc::as_bytes(found->second->answer));
  return true;
}

void TrustedAnswers::keep(rpc::Bytes question, rpc::Bytes answer, io::Clock::time_point asked) {
  auto entry = std::make_unique<Entry>();
  entry->question = rpc::as_text(question);
  entry->answer = rpc::as_text(answer);
  const std::string_view key = entry->question;

  const std::lock_guard lock(mutex_);
  entry->expiry = asked + trust_;
  if (const auto found = by_question_.find(key); found != by_question_.end())
    remove(*found->second);
  held_bytes_ += entry->charged_bytes();
  by_age_.push_back(*entry);
  by_question_.emplace(key, std::move(entry));
  while (!by_age_.empty() && (held_bytes_ > limit_bytes_ || by_age_.front().expiry <= asked)) {
    remove(by_age_.front());
  }
}

void TrustedAnswers::remove(Entry& entry) {
  held_bytes_ -= entry.charged_bytes();
  by_question_.erase(by_question_.find(entry.question));
}

}  // namespace nfs::proxy
