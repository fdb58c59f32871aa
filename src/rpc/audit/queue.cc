#include "rpc/audit/queue.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rpc::audit {
namespace {

size_t heap_bytes_of(const Event& event) {
  size_t bytes = sizeof event + event.principal.size() + event.export_name.size() +
                 event.upstream.size() + event.result.size();
  for (const Place* place : {&event.place, &event.to}) {
    bytes += place->path.size() + place->handle.size() + place->name.size();
  }
  for (const Detail& detail : event.details) {
    const std::string* const text = std::get_if<std::string>(&detail.value);
    bytes += sizeof detail + (text != nullptr ? text->size() : 0);
  }
  return bytes;
}

io::Host host_of(const Event& event) { return event.client ? event.client->host() : io::Host(); }

// All but its time and its amounts. Each text has its length, so none can pass for the next.
std::string kind_of(const Event& event) {
  const io::Host host = host_of(event);
  std::string kind(host.begin(), host.end());
  const auto add_number = [&kind](std::optional<uint64_t> number) {
    if (number) kind += fmt::format_int(*number).c_str();
    kind += ' ';
  };
  const auto add_text = [&](std::string_view text) {
    add_number(text.size());
    kind += text;
  };
  add_number(event.version);
  add_number(event.uid);
  for (const std::string* text :
       {&event.principal, &event.export_name, &event.upstream, &event.result}) {
    add_text(*text);
  }
  add_text(event.operation);
  for (const Place* place : {&event.place, &event.to}) {
    add_number(place->inode);
    for (const std::string* text : {&place->path, &place->handle, &place->name}) add_text(*text);
  }
  for (const Detail& detail : event.details) {
    add_text(detail.field);
    if (const auto* text = std::get_if<std::string>(&detail.value)) add_text(*text);
    if (const auto* number = std::get_if<uint64_t>(&detail.value)) add_number(*number);
  }
  return kind;
}

Event without_particulars(const Event& event) {
  return {.time = event.time,
          .client = event.client,
          .version = event.version,
          .export_name = event.export_name,
          .upstream = event.upstream,
          .operation = event.operation,
          .result = event.result};
}

}  // namespace

bool Queue::Room::has(const io::Host& host, size_t bytes) const {
  const auto own = taken_by_host_.find(host);
  const bool is_greedy = own != taken_by_host_.end() && own->second >= bytes_ / 8;
  return taken_ + bytes <= (is_greedy ? bytes_ / 2 : bytes_);
}

void Queue::Room::take(const io::Host& host, size_t bytes) {
  taken_ += bytes;
  taken_by_host_[host] += bytes;
}

void Queue::add(Event event) {
  const std::lock_guard lock(mutex_);
  admit(std::move(event));
}

void Queue::add_repeating(Event event) {
  std::string kind = kind_of(event);
  const io::Host host = host_of(event);
  const bool has_failed = event.result != kSucceeded;
  const std::lock_guard lock(mutex_);
  if (add_to_sum(kind, event)) return;

  const auto failures = distinct_failures_.find(host);
  const bool fails_too_often = has_failed && failures != distinct_failures_.end() &&
                               failures->second >= limits_.distinct_failures;
  if (!fails_too_often && repeat_room_.has(host, heap_bytes_of(event) + kind.size())) {
    if (has_failed) ++distinct_failures_[host];
    begin_sum(std::move(kind), event);
  } else if (has_failed) {
    event = without_particulars(event);
    kind = kind_of(event);
    if (add_to_sum(kind, event)) return;
    // A host can have only a few of these.
    if (repeat_room_.has_for_any_host(heap_bytes_of(event) + kind.size())) {
      begin_sum(std::move(kind), event);
    }
  }
  admit(std::move(event));
}

bool Queue::add_to_sum(const std::string& kind, const Event& event) {
  const auto known = repeats_.find(kind);
  if (known == repeats_.end()) return false;
  Event& sum = known->second;
  sum.time = event.time;
  ++sum.count;
  if (event.bytes) sum.bytes = sum.bytes.value_or(0) + *event.bytes;
  return true;
}

void Queue::begin_sum(std::string kind, const Event& event) {
  if (repeats_.empty()) window_end_ = io::Clock::now() + limits_.window;
  repeat_room_.take(host_of(event), heap_bytes_of(event) + kind.size());
  Event& sum = repeats_.emplace(std::move(kind), event).first->second;
  sum.count = 0;
  sum.bytes.reset();
}

void Queue::admit(Event event) {
  const size_t bytes = heap_bytes_of(event);
  if (!waiting_room_.has(host_of(event), bytes)) {
    ++waiting_.lost;
    return;
  }
  if (waiting_.events.empty()) changed_.notify_one();
  waiting_room_.take(host_of(event), bytes);
  waiting_.events.push_back(std::move(event));
}

void Queue::end_window() {
  const auto first = static_cast<ptrdiff_t>(waiting_.events.size());
  for (auto& [kind, sum] : repeats_) {
    if (sum.count > 0) waiting_.events.push_back(std::move(sum));
  }
  std::ranges::sort(waiting_.events.begin() + first, waiting_.events.end(), {}, &Event::time);
  repeats_.clear();
  repeat_room_.clear();
  distinct_failures_.clear();
}

Queue::Batch Queue::take() {
  std::unique_lock lock(mutex_);
  while (true) {
    const bool is_flushed = std::exchange(is_flushed_, false);
    if (is_flushed || (!repeats_.empty() && io::Clock::now() >= window_end_)) end_window();
    if (is_flushed || !waiting_.events.empty() || waiting_.lost > 0) break;
    if (repeats_.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, io::Clock::time_point(window_end_));
    }
  }
  waiting_room_.clear();
  return std::exchange(waiting_, {});
}

void Queue::flush() {
  const std::lock_guard lock(mutex_);
  is_flushed_ = true;
  changed_.notify_one();
}

}  // namespace rpc::audit
