// From the lines of exports(5) files to rules.
#include <algorithm>
#include <cstring>
#include <filesystem>

#include "io/file.h"
#include "server/conf/draft.h"
#include "server/conf/exports_options.h"
#include "server/conf/exports_syntax.h"

namespace server::conf {
namespace {

constexpr size_t kMaxExportsFileBytes = 4 << 20;
constexpr size_t kMaxExportsErrors = 100;

// ::/0 has IPv4 in it here, where each address has an IPv6 form, and not in exports(5).
void leave_out_ipv4(nfs::access::ClientList& list) {
  constexpr unsigned kIpv4PrefixBits = 96;
  const io::Host ipv4 = io::Address::parse("0.0.0.0")->host();
  nfs::access::NetworkSet kept;
  for (const nfs::access::Network& network : list.networks) {
    const bool has_ipv4 = network.kind == nfs::access::ClientKind::kNetwork &&
                          network.prefix_bits < kIpv4PrefixBits &&
                          nfs::access::masked(ipv4, network.prefix_bits) == network.base;
    if (!has_ipv4) kept.push_back(network);
    for (unsigned bit = network.prefix_bits; has_ipv4 && bit < kIpv4PrefixBits; ++bit) {
      io::Host beside = nfs::access::masked(ipv4, bit + 1);
      beside.at(bit / 8) ^= static_cast<uint8_t>(0x80U >> (bit % 8));
      kept.push_back({beside, bit + 1, network.kind, network.written});
    }
  }
  list.networks = std::move(kept);
}

class ExportsReader {
 public:
  ExportsReader(Draft& draft, const Resolver& resolve)
      : draft_(draft), resolve_(resolve), first_rule_(rules().size()) {}

  void read(const NamedText& file) {
    file_ = file.path;
    for (const ExportsLine& line : read_exports_lines(file.text)) {
      if (draft_.errors.size() < kMaxExportsErrors) read_line(line);
    }
  }

  void finish() {
    for (size_t index = first_rule_; index < rules().size(); ++index) {
      leave_out_ipv4(rules()[index].clients);
    }
  }

 private:
  std::vector<nfs::access::Export>& rules() { return draft_.loaded.config.exports; }
  Place place_of(const ExportsWord& word) const { return {fmt::format("{}:{}", file_, word.line)}; }

  void read_line(const ExportsLine& line) {
    if (!line.problem.empty()) return draft_.fail(place_of(line.words.back()), line.problem);
    const ExportsWord& first = line.words.front();
    if (!first.text.starts_with('/')) {
      return draft_.fail(place_of(first),
                         fmt::format("'{}' is not a full path; start the line with one, or end the "
                                     "line before with \\ to continue it",
                                     first.text));
    }
    auto path = parse_export_name(first.text);
    if (!path) return draft_.fail(place_of(first), path.error().message());
    path_ = std::move(*path);
    defaults_ = {};
    last_options_.reset();
    bool has_clients = false;
    for (const ExportsWord& word : std::span(line.words).subspan(1)) {
      if (word.text.starts_with('-')) {
        defaults_.add(std::string_view(word.text).substr(1));
        last_options_.reset();
        continue;
      }
      has_clients = true;
      if (!read_entry(word)) return;
    }
    if (!has_clients) {
      draft_.warn(place_of(first), fmt::format("{} names no client, so everybody may use it; "
                                               "write * if that is meant",
                                               path_));
      add_entry("*", "", place_of(first));
    } else if (line.words.back().text.starts_with('-')) {
      draft_.warn(place_of(line.words.back()),
                  fmt::format("{} has no effect, since no client follows it; put it after the path",
                              line.words.back().text));
    }
  }

  // Like client(options). False after an error.
  bool read_entry(const ExportsWord& word) {
    const Place place = place_of(word);
    const std::string_view text = word.text;
    const size_t open = std::min(text.find('('), text.size());
    std::string_view client = text.substr(0, open);
    std::string_view options = text.substr(open);
    if (!options.empty()) {
      if (options.find_first_of("()", 1) != options.size() - 1 || !options.ends_with(')')) {
        draft_.fail(place, fmt::format("cannot read '{}'; write client(option,option), with blanks "
                                       "only between clients",
                                       text));
        return false;
      }
      options = options.substr(1, options.size() - 2);
    }
    if (client.empty()) {
      draft_.warn(place,
                  fmt::format("{} follows a blank, so it is for everybody; remove the blank, "
                              "or write *{}",
                              text, text));
      client = "*";
    }
    if (client.starts_with("gss/")) {
      draft_.warn(place, fmt::format("{} matches no client; name the hosts, as in *(sec={})",
                                     client, client.substr(client.find('/') + 1)));
    } else if (is_address_pattern(client)) {
      draft_.warn(place, fmt::format("{} matches no client, since patterns are for names; write a "
                                     "network like 192.0.2.0/24",
                                     client));
    } else {
      return add_entry(client, options, place);
    }
    return true;
  }

  bool add_entry(std::string_view client, std::string_view list, const Place& place) {
    ExportsOptions options = defaults_;
    options.add(list);
    // Neighbours with the same options share a rule, since a line may list thousands of hosts.
    if (last_options_ != list || rules().back().origin != place.text) {
      last_options_ = list;
      nfs::access::Export rule = options.rule();
      rule.name = rule.path = path_;
      rule.clients.this_machine = false;
      rule.manage_gids = draft_.loaded.config.server.exports_file_manage_gids;
      rule.origin = place.text;
      rule.is_from_exports_file = true;
      add_rule(std::move(rule), place);
    }
    if (const auto added = add_client(rules().back().clients, client, resolve_); !added) {
      draft_.fail(place, added.error().message());
      return false;
    }
    remark_on(options, client, place);
    if (options.is_version_4_root()) note_root(place);
    return true;
  }

  void add_rule(nfs::access::Export rule, const Place& place) {
    const std::string section = Draft::section_of_rule(rules().size());
    draft_.places[section] = draft_.places[section + ".path"] = place;
    rules().push_back(std::move(rule));
  }

  void remark_on(const ExportsOptions& options, std::string_view client, const Place& place) {
    if (const std::string obstacle = options.obstacle(); !obstacle.empty()) {
      return draft_.warn(place, fmt::format("{} is refused to {}: {}", path_, client, obstacle));
    }
    for (const auto& [option, why] : options.ignored()) {
      if (!draft_.is_first_mention("option " + option)) continue;
      draft_.warn(place, fmt::format("{} has no effect, here or further on: {}", option, why));
    }
  }

  void note_root(const Place& place) {
    std::string& root = draft_.version_4_root;
    if (root.empty()) root = path_;
    if (root == path_ || !draft_.is_first_mention("root " + path_)) return;
    draft_.warn(place, fmt::format("fsid=0 has no effect, because {} is the root already; NFSv4 "
                                   "clients must mount {} by that name",
                                   root, path_));
  }

  Draft& draft_;
  const Resolver& resolve_;
  const size_t first_rule_;
  std::string file_;
  // Of the line at hand.
  std::string path_;
  ExportsOptions defaults_;
  std::optional<std::string> last_options_;  // Those of the last rule, if another may join it.
};

// In the order that exportfs reads them.
io::Result<std::vector<std::string>> extra_exports_files(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    const std::string name = at->path().filename();
    std::error_code no_type;
    if (name.ends_with(".exports") && !name.starts_with('.') && !at->is_directory(no_type)) {
      paths.push_back(at->path());
    }
  }
  if (error && error.value() != ENOENT && error.value() != ENOTDIR) {
    return io::system_error("cannot read " + folder, error.value());
  }
  std::sort(paths.begin(), paths.end(), [](const std::string& one, const std::string& other) {
    return ::strverscmp(one.c_str(), other.c_str()) < 0;
  });
  return paths;
}

}  // namespace

io::Result<std::vector<NamedText>> read_exports_files(const std::string& path) {
  auto paths = extra_exports_files(path + ".d");
  if (!paths) return paths.error();
  paths->insert(paths->begin(), path);
  std::vector<NamedText> files;
  for (const std::string& one : *paths) {
    auto text = io::read_file(one, kMaxExportsFileBytes);
    if (!text) return text.error();
    files.push_back({one, std::move(*text)});
  }
  return files;
}

void add_exports_files(Draft& draft, std::span<const NamedText> files, const Resolver& resolve) {
  ExportsReader reader(draft, resolve);
  for (const NamedText& file : files) reader.read(file);
  reader.finish();
}

void add_names_below_root(Draft& draft) {
  const std::string& root = draft.version_4_root;
  if (root.empty() || root == "/") return;
  std::vector<nfs::access::Export>& rules = draft.loaded.config.exports;
  std::set<std::string> taken;
  for (const nfs::access::Export& rule : rules) taken.insert(rule.name);
  for (size_t index = 0, end = rules.size(); index < end; ++index) {
    nfs::access::Export rule = rules[index];
    if (!(rule.name + "/").starts_with(root + "/")) continue;
    rule.name = rule.name == root ? "/" : rule.name.substr(root.size());
    rule.is_from_exports_file = true;
    if (!taken.contains(rule.name)) {
      rules.push_back(std::move(rule));
    } else if (draft.is_first_mention("name " + rule.name)) {
      draft.warn(draft.place_in_rule(index),
                 fmt::format("fsid=0 would make {0} the export {1}, but that name is taken; NFSv4 "
                             "clients must mount it as {0}",
                             rules[index].name, rule.name));
    }
  }
}

}  // namespace server::conf
