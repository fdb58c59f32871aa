#include "server/stats/sample.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "io/log.h"

namespace server::stats {
namespace {

using rpc::Load;
using rpc::LoadKind;
using rpc::LoadTable;
using rpc::Origin;

struct Party {
  explicit Party(const Origin& origin) : client(origin.client), uid(origin.uid) {}
  auto operator<=>(const Party&) const = default;

  io::Host client;
  std::optional<uint32_t> uid;
};

// The entries that belong to one row.
struct RowParts {
  void add(const Origin& from, const Load& more, Order order) {
    load += more;
    uint64_t& part = by_party[Party(from)];
    part += amount_of(more, order);
    if (main != nullptr && part <= main_part) return;
    main = &from;
    main_part = part;
  }

  Load load;
  std::map<Party, uint64_t> by_party;
  const Origin* main = nullptr;
  uint64_t main_part = 0;
  std::string_view handle;
};

bool is_busier(const Load& left, const Load& right, Order order) {
  return std::pair(amount_of(left, order), left.weight()) >
         std::pair(amount_of(right, order), right.weight());
}

template <class Key>
std::vector<const RowParts*> busiest_of(const std::map<Key, RowParts>& all,
                                        const SampleRequest& request) {
  std::vector<const RowParts*> busiest;
  busiest.reserve(all.size());
  for (const auto& [key, parts] : all) busiest.push_back(&parts);
  std::ranges::stable_sort(busiest, [&](const RowParts* left, const RowParts* right) {
    return is_busier(left->load, right->load, request.order);
  });
  busiest.resize(std::min<size_t>(busiest.size(), request.rows));
  return busiest;
}

std::string text_of_host(const io::Host& host) {
  sockaddr_in6 address{.sin6_family = AF_INET6};
  std::memcpy(&address.sin6_addr, host.data(), host.size());
  return io::Address(reinterpret_cast<const sockaddr*>(&address)).host_text();
}

Subject subject_of(const Origin& origin) {
  return {.client = text_of_host(origin.client), .uid = origin.uid};
}

Subject client_of(const Origin& origin) {
  Subject subject = subject_of(origin);
  subject.name = subject.client;
  return subject;
}

Subject user_of(const Origin& origin) {
  Subject subject = subject_of(origin);
  subject.name = origin.uid ? std::to_string(*origin.uid) : std::string(LoadTable::kNone);
  return subject;
}

Subject target_of(const Origin& origin) {
  Subject subject = subject_of(origin);
  subject.name = io::printable(origin.target->name);
  if (origin.target->kind == LoadKind::kUpstream) {
    subject.upstream = subject.name;
    subject.name.insert(0, subject.name.empty() ? "upstream" : "upstream ");
  } else if (subject.name != LoadTable::kNone) {
    subject.export_name = subject.name;
  }
  return subject;
}

Subject file_of(const Origin& origin, std::string_view handle, const FindPlace& find_place) {
  Subject subject = target_of(origin);
  if (handle.empty()) return subject;
  for (const char byte : handle)
    subject.handle += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  if (!subject.upstream) subject.place = find_place(handle);
  subject.place.path = io::printable(subject.place.path);
  if (!subject.place.path.empty()) {
    subject.name = subject.place.path;
  } else if (subject.place.inode) {
    subject.name += fmt::format(", inode {}", *subject.place.inode);
  } else {
    subject.name += ", handle " + subject.handle;
  }
  return subject;
}

void add_slowest_calls(Sample& sample, const std::vector<std::unique_ptr<WorkerSample>>& workers,
                       size_t most, const FindPlace& find_place) {
  std::vector<const rpc::RunningCall*> calls;
  for (const auto& worker : workers) {
    sample.calls_in_flight += worker->running_calls;
    for (const rpc::RunningCall& call : worker->oldest_calls) calls.push_back(&call);
  }
  std::ranges::sort(calls, std::greater(), &rpc::RunningCall::age);
  calls.resize(std::min(calls.size(), most));
  for (const rpc::RunningCall* call : calls) {
    sample.slowest_calls.push_back({file_of(call->origin, call->file.text(), find_place),
                                    std::string(call->operation),
                                    std::chrono::duration<double>(call->age).count()});
  }
}

}  // namespace

std::optional<Order> order_named(std::string_view name) {
  const auto* const found = std::ranges::find(kOrderNames, name);
  if (found == kOrderNames.end()) return std::nullopt;
  return static_cast<Order>(found - kOrderNames.begin());
}

uint64_t amount_of(const Load& load, Order order) {
  switch (order) {
    case Order::kCalls:
      return load.calls;
    case Order::kBytes:
      return load.received_bytes + load.sent_bytes;
    case Order::kErrors:
      return load.errors;
    case Order::kTime:
      return load.total_nanoseconds;
    case Order::kLoad:
      break;
  }
  return load.weight();
}

std::string SampleRequest::text() const {
  return fmt::format("top {} {} {}\n\n", milliseconds, rows,
                     kOrderNames.at(static_cast<size_t>(order)));
}

std::optional<SampleRequest> SampleRequest::parse(std::string_view text) {
  std::istringstream words{std::string(text)};
  SampleRequest request;
  std::string verb;
  std::string order_name;
  words >> verb >> request.milliseconds >> request.rows >> order_name;
  const std::optional<Order> named = order_named(order_name);
  if (verb != "top" || !named || request.milliseconds > kLongestMilliseconds ||
      request.rows > kMostRows) {
    return std::nullopt;
  }
  request.order = *named;
  return request;
}

void keep_busiest(std::vector<SampleRow>& rows, const Load& total, Order order, size_t most) {
  std::erase_if(rows, [](const SampleRow& row) { return row.is_rest; });
  std::ranges::stable_sort(rows, [order](const SampleRow& left, const SampleRow& right) {
    return is_busier(left.load, right.load, order);
  });
  rows.resize(std::min(rows.size(), most));
  Load shown;
  for (const SampleRow& row : rows) shown += row.load;
  if (shown.calls >= total.calls) return;
  rows.push_back({{.name = std::string(LoadTable::kOther)},
                  {total.calls - shown.calls, total.errors - shown.errors,
                   total.received_bytes - shown.received_bytes, total.sent_bytes - shown.sent_bytes,
                   total.total_nanoseconds - shown.total_nanoseconds},
                  true});
}

void summarize(Sample& sample, const std::vector<std::unique_ptr<WorkerSample>>& workers,
               const SampleRequest& request, const FindPlace& find_place) {
  using Target = std::pair<LoadKind, std::string_view>;
  std::map<io::Host, RowParts> clients;
  std::map<std::optional<uint32_t>, RowParts> users;
  std::map<Target, RowParts> targets;
  std::map<std::pair<Target, std::string_view>, RowParts> files;
  const auto add_by_origin = [&](const Origin& origin, const Load& load) {
    sample.total += load;
    clients[origin.client].add(origin, load, request.order);
    users[origin.uid].add(origin, load, request.order);
    const rpc::LoadRow& target = *origin.target;
    if (target.kind == LoadKind::kExport && target.name == LoadTable::kOther) return;
    targets[{target.kind, target.name}].add(origin, load, request.order);
  };
  for (const auto& worker : workers) {
    sample.total += worker->window.rest;
    for (const auto& entry : worker->window.origins.entries()) add_by_origin(entry.key, entry.load);
    for (const auto& [hash, use, load] : worker->window.files.entries()) {
      add_by_origin(use.origin, load);
      RowParts& file = files[{{use.origin.target->kind, use.origin.target->name}, use.file.text()}];
      file.add(use.origin, load, request.order);
      file.handle = use.file.text();
    }
  }

  for (const RowParts* row : busiest_of(clients, request)) {
    sample.clients.push_back({client_of(*row->main), row->load});
  }
  for (const RowParts* row : busiest_of(users, request)) {
    sample.users.push_back({user_of(*row->main), row->load});
  }
  for (const RowParts* row : busiest_of(targets, request)) {
    sample.exports.push_back({target_of(*row->main), row->load});
  }
  for (const RowParts* row : busiest_of(files, request)) {
    sample.files.push_back({file_of(*row->main, row->handle, find_place), row->load});
  }
  for (auto* rows : {&sample.clients, &sample.users, &sample.exports, &sample.files}) {
    keep_busiest(*rows, sample.total, request.order, request.rows);
  }
  add_slowest_calls(sample, workers, request.rows, find_place);
}

}  // namespace server::stats
