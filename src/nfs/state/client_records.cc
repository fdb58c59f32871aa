#include "nfs/state/client_records.h"

#include <fmt/core.h>

#include "io/file.h"
#include "io/text.h"

namespace nfs::state {
namespace {

constexpr std::string_view kRecordsHeading = "nfs-rdma-proxy lock clients 1";

std::string records_path(const std::string& state_dir) { return state_dir + "/lock-clients"; }

// A link-local address names an interface, which may be gone by now.
std::optional<io::Address> parse_recorded(std::string_view text) {
  const auto address = io::Address::parse(text);
  return address ? address : io::Address::parse(text.substr(0, text.find('%')));
}

io::Error unreadable_records(const std::string& path, size_t line) {
  return {EINVAL,
          fmt::format("{}, line {}: it is damaged, or from a newer version; remove the file "
                      "to start without it, and clients will not reclaim their locks",
                      path, line)};
}

}  // namespace

io::Result<std::vector<Route>> read_client_records(const std::string& state_dir) {
  const std::string path = records_path(state_dir);
  std::vector<Route> clients;
  const auto contents = io::read_file(path);
  if (!contents && contents.error().code() == ENOENT) return clients;
  if (!contents) return contents.error();

  std::string_view text = *contents;
  if (io::take_until(text, '\n') != kRecordsHeading) return unreadable_records(path, 1);
  while (!text.empty()) {
    std::string_view line = io::take_until(text, '\n');
    const auto peer = parse_recorded(io::take_until(line, ' '));
    const auto local = parse_recorded(line);
    if (!peer || !local) return unreadable_records(path, clients.size() + 2);
    clients.push_back({*peer, *local});
  }
  return clients;
}

io::Result<void> write_client_records(const std::string& state_dir,
                                      const std::vector<Route>& clients) {
  std::string text = fmt::format("{}\n", kRecordsHeading);
  for (const Route& client : clients) {
    text += fmt::format("{} {}\n", client.peer.host_text(), client.local.host_text());
  }
  return io::replace_file(records_path(state_dir), text);
}

}  // namespace nfs::state
