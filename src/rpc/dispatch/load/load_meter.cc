#include "rpc/dispatch/load/load_meter.h"

namespace rpc {
namespace {

constexpr size_t kMaxKnownExports = 65536;  // Reloads and mounts can make new ones without end.

uint64_t mix(uint64_t hash, uint64_t word) {
  return (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
}

uint64_t word_at(const void* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

uint64_t hash_of(const Origin& origin) {
  const uint64_t host = mix(word_at(origin.client.data()), word_at(&origin.client[8]));
  return mix(mix(host, origin.uid.value_or(0)), reinterpret_cast<uintptr_t>(origin.target));
}

uint64_t hash_of(uint64_t hash, std::string_view bytes) {
  if (bytes.size() < sizeof hash) return mix(hash, std::hash<std::string_view>()(bytes));
  const char* const last = bytes.data() + bytes.size() - sizeof hash;  // It may overlap another.
  for (const char* at = bytes.data(); at < last; at += sizeof hash) hash = mix(hash, word_at(at));
  return mix(hash, word_at(last));
}

void add_by_origin(LoadWindow& window, const Origin& origin, const Load& load) {
  window.origins.add(hash_of(origin), origin, load,
                     [&window](const auto& displaced) { window.rest += displaced.load; });
}

}  // namespace

void CallActivity::note_export(uint64_t id, std::string_view name) {
  if (linked()) target_ = &meter_->row_of_export(id, name);
}

ConnectionRows LoadMeter::rows_for(const io::Address& peer, bool is_stranger,
                                   const std::optional<std::string>& upstream) {
  const std::string client = is_stranger ? std::string(LoadTable::kOther) : peer.host_text();
  return {peer.host(), table_->client_row(client, this),
          upstream ? &table_->target_row(LoadKind::kUpstream, *upstream, this)
                   : &table_->target_row(LoadKind::kExport, LoadTable::kNone, this)};
}

LoadRow& LoadMeter::row_of_export(uint64_t id, std::string_view name) {
  if (last_export_.first == id && last_export_.second != nullptr) return *last_export_.second;
  if (exports_.size() >= kMaxKnownExports) exports_.clear();
  LoadRow*& row = exports_[id];
  if (row == nullptr) row = &table_->target_row(LoadKind::kExport, name, this);
  last_export_ = {id, row};
  return *row;
}

void LoadMeter::end(CallActivity& call, io::Duration elapsed, size_t sent_bytes, bool has_failed) {
  call.unlink();
  const Load load{1, has_failed ? 1U : 0U, call.received_bytes_, sent_bytes,
                  static_cast<uint64_t>(std::chrono::nanoseconds(elapsed).count())};
  const size_t bucket = ProcedureCounters::bucket_of(load.total_nanoseconds);
  call.rows_->client->add(load, bucket);
  call.target_->add(load, bucket);
  if (!windows_.empty()) add_to_windows(call, load);
}

void LoadMeter::add_to_windows(const CallActivity& call, const Load& load) {
  const Origin origin{call.rows_->host, call.uid_, call.target_};
  const std::string_view file = call.file_.text();
  for (LoadWindow& window : windows_) {
    if (file.empty()) {
      add_by_origin(window, origin, load);
      continue;
    }
    window.files.add(hash_of(hash_of(origin), file), FileUse::View{origin, call.file_}, load,
                     [&window](const auto& displaced) {
                       add_by_origin(window, displaced.key.origin, displaced.load);
                     });
  }
}

std::vector<RunningCall> LoadMeter::oldest_calls(size_t most) {
  const io::Clock::time_point now = io::Clock::now();
  std::vector<RunningCall> oldest;
  for (const CallActivity& call : running_) {
    if (oldest.size() == most) break;
    oldest.push_back({{call.rows_->host, call.uid_, call.target_},
                      call.file_,
                      call.operation_,
                      now - call.began_});
  }
  return oldest;
}

size_t LoadMeter::running_calls() {
  size_t count = 0;
  for ([[maybe_unused]] const CallActivity& call : running_) ++count;
  return count;
}

}  // namespace rpc
