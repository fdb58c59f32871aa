#include "server/report/locks.h"

#include "io/log.h"
#include "server/report/json.h"

namespace server::report {
namespace {

using nfs::state::Held;
using LockRow = std::vector<std::string>;

constexpr std::array<const char*, Held::kKinds> kHeldKinds{"lock", "wait", "share", "delegation",
                                                           "open"};
constexpr std::array<const char*, Held::kKinds> kHeldCounts{"locks", "waits", "shares",
                                                            "delegations", "opens"};
constexpr std::array<const char*, 3> kHolderStandings{"active", "expired", "awaited"};
constexpr std::array<const char*, 4> kAccessNames{"none", "read", "write", "read-write"};

Json text_or_null(std::string_view text) {
  return text.empty() ? Json() : Json(io::printable(text));
}

Json json_of_holder(const nfs::state::Holder& holder) {
  return {{"address", text_or_null(holder.address)},
          {"name", holder.name.empty() ? Json() : Json(holder.name)},
          {"version", holder.version}};
}

Json json_of_clients(const LockListing& listing) {
  Json all = Json::array();
  for (const auto& client : listing.clients) {
    const nfs::state::Holder& holder = client->holder;
    Json& json = all.emplace_back(json_of_holder(holder));
    json["state"] = kHolderStandings.at(static_cast<size_t>(holder.standing));
    json["silent_seconds"] =
        holder.silent_for ? Json(*holder.silent_for / std::chrono::seconds(1)) : Json();
    for (size_t kind = 0; kind < Held::kKinds; ++kind) {
      json[kHeldCounts.at(kind)] = client->counts.at(kind);
    }
  }
  return all;
}

// NFSv4's owners are long and opaque, so they get a number that tells them apart.
uint32_t owner_number_of(const LockListing::Entry& entry) {
  const nfs::state::LockOwner& owner = entry.held.owner;
  if (entry.client->holder.version == 3) return owner.process;
  return static_cast<uint32_t>(std::hash<std::string>()(owner.name));
}

Json json_of_entry(const LockListing::Entry& entry) {
  const Held& held = entry.held;
  Json json{{"kind", kHeldKinds.at(static_cast<size_t>(held.kind))},
            {"export", text_or_null(entry.file.export_name)},
            {"path", text_or_null(entry.file.path)},
            {"inode", entry.file.inode},
            {"client", json_of_holder(entry.client->holder)}};
  if (held.kind == Held::Kind::kLock || held.kind == Held::Kind::kWait) {
    const nfs::state::ByteRange range = held.lock.range;
    json["mode"] = held.lock.mode == nfs::state::LockMode::kShared ? "shared" : "exclusive";
    json["first_byte"] = range.first;
    json["last_byte"] = range.last == nfs::state::ByteRange::kEnd ? Json() : Json(range.last);
    json["owner"] = owner_number_of(entry);
  } else {
    json["access"] = kAccessNames.at(static_cast<size_t>(held.access));
    json["deny"] = kAccessNames.at(static_cast<size_t>(held.deny));
    json["uid"] = held.uid ? Json(*held.uid) : Json();
  }
  return json;
}

std::string cell_of(const Json& value, std::string_view if_null = "-") {
  if (value.is_null()) return std::string(if_null);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// What clients can choose goes in the last column, where it moves no other.
std::string aligned(const std::vector<LockRow>& rows) {
  std::vector<size_t> widths(rows.front().size() - 1);
  for (const LockRow& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const LockRow& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text += row.back() + '\n';
  }
  return text;
}

std::string counts_text(const Json& client) {
  std::string text;
  for (size_t kind = 0; kind < Held::kKinds; ++kind) {
    const uint64_t count = client.at(kHeldCounts.at(kind));
    if (count == 0) continue;
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count,
                        (count == 1 ? kHeldKinds : kHeldCounts).at(kind));
  }
  return text.empty() ? "nothing" : text;
}

std::string table_of_holders(const Json& clients) {
  std::vector<LockRow> rows{{"CLIENT", "NFS", "STATE", "SILENT", "HAS", "NAME"}};
  for (const Json& client : clients) {
    const Json& silent = client.at("silent_seconds");
    rows.push_back({cell_of(client.at("address")), cell_of(client.at("version")),
                    cell_of(client.at("state")), silent.is_null() ? "-" : cell_of(silent) + " s",
                    counts_text(client), cell_of(client.at("name"))});
  }
  return aligned(rows);
}

LockRow row_of_entry(const Json& entry) {
  std::string mode;
  std::string bytes = "-";
  std::string owner = "-";
  if (entry.contains("mode")) {
    mode = cell_of(entry.at("mode"));
    bytes = cell_of(entry.at("first_byte")) + "-" + cell_of(entry.at("last_byte"), "end");
    owner = cell_of(entry.at("owner"));
  } else {
    mode = cell_of(entry.at("access"));
    if (entry.at("deny") != "none") mode += ", deny " + cell_of(entry.at("deny"));
    if (!entry.at("uid").is_null()) owner = "uid " + cell_of(entry.at("uid"));
  }
  const std::string unnamed = fmt::format("inode {} of {}", cell_of(entry.at("inode")),
                                          cell_of(entry.at("export"), "an export that is away"));
  const Json& client = entry.at("client");
  return {cell_of(client.at("address")),
          cell_of(client.at("version")),
          cell_of(entry.at("kind")),
          mode,
          bytes,
          owner,
          cell_of(entry.at("path"), unnamed)};
}

std::string text_of_listing(const Json& answer) {
  if (answer.at("clients").empty()) return "No client holds a lock, an open or a delegation.\n";
  std::string text = table_of_holders(answer.at("clients"));
  std::vector<LockRow> rows{{"CLIENT", "NFS", "KIND", "MODE", "BYTES", "OWNER", "FILE"}};
  for (const Json& entry : answer.at("held")) rows.push_back(row_of_entry(entry));
  if (rows.size() > 1) text += '\n' + aligned(rows);
  if (const uint64_t count = answer.at("clients_left_out"); count > 0) {
    text += fmt::format("{} more clients are left out; --client shows any one.\n", count);
  }
  if (const uint64_t count = answer.at("held_left_out"); count > 0) {
    text += fmt::format("{} more are left out; --client narrows the list.\n", count);
  }
  return text;
}

std::string text_of_release(const Json& answer) {
  std::string text = "Released:\n" + table_of_holders(answer.at("released"));
  for (const Json& warning : answer.at("warnings")) text += "warning: " + cell_of(warning) + '\n';
  return text;
}

}  // namespace

std::string locks_json(const LockListing& listing) {
  Json held = Json::array();
  for (const LockListing::Entry& entry : listing.entries) held.push_back(json_of_entry(entry));
  return to_text({{"clients", json_of_clients(listing)},
                  {"clients_left_out", listing.clients_left_out},
                  {"held", std::move(held)},
                  {"held_left_out", listing.entries_left_out}});
}

std::string released_json(const LockListing& listing, const std::vector<std::string>& warnings) {
  return to_text({{"released", json_of_clients(listing)}, {"warnings", warnings}});
}

std::string locks_error_json(const io::Error& error) {
  return to_text({{"error", std::string(error.message())}, {"code", error.code()}});
}

io::Result<std::string> locks_text(std::string_view json) {
  try {
    const Json answer = Json::parse(json);
    if (answer.contains("error")) {
      return io::Error(answer.at("code").get<int>(), cell_of(answer.at("error")));
    }
    return answer.contains("released") ? text_of_release(answer) : text_of_listing(answer);
  } catch (const Json::exception&) {
    return io::Error::fixed(EBADMSG, "the server's answer cannot be read; restart the server");
  }
}

}  // namespace server::report
