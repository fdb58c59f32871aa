#include "server/report/audit_line.h"

#include "io/log.h"
#include "server/report/json.h"

namespace server::report {

std::string audit_line(const rpc::audit::Event& event) {
  Json line{{"time", io::timestamp_of(event.time)}};
  const auto add_text = [&line](const std::string& field, std::string_view text) {
    if (!text.empty()) line[field] = io::printable(text);
  };
  const auto add_number = [&line](const std::string& field, std::optional<uint64_t> number) {
    if (number) line[field] = *number;
  };
  const auto add_place = [&](const std::string& prefix, const rpc::audit::Place& place) {
    add_text(prefix + "path", place.path);
    add_number(prefix + "inode", place.inode);
    add_text(prefix + "handle", place.handle);
    add_text(prefix + "name", place.name);
  };

  if (event.client) add_text("client", event.client->host_text());
  if (event.version != 0) add_number("version", event.version);
  add_number("uid", event.uid);
  if (event.as_uid != event.uid) add_number("as_uid", event.as_uid);
  add_text("principal", event.principal);
  add_text("export", event.export_name);
  add_text("upstream", event.upstream);
  add_text("operation", event.operation);
  add_place("", event.place);
  add_place("to_", event.to);
  for (const auto& [field, value] : event.details) {
    if (const auto* text = std::get_if<std::string>(&value)) add_text(std::string(field), *text);
    if (const auto* number = std::get_if<uint64_t>(&value)) add_number(std::string(field), *number);
  }
  add_number("bytes", event.bytes);
  add_number("count", event.count);
  add_text("result", event.result);
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace server::report
