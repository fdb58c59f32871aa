#include "server/conf/suggestions.h"

#include <algorithm>
#include <array>

#include "io/text.h"
#include "server/conf/text.h"
#include "server/conf/values.h"

namespace server::conf {
namespace {

// A word of exports(5), nfs.conf or smb.conf, with our values for its yes and its no. With neither,
// it is only another name.
struct Translation {
  std::string_view theirs;
  std::string_view ours;
  std::string_view for_yes;
  std::string_view for_no;
};
constexpr auto kTranslations = std::to_array<Translation>({
    {"ro", "read_only", "yes", "no"},
    {"rw", "read_only", "no", "yes"},
    {"read_write", "read_only", "no", "yes"},
    {"writable", "read_only", "no", "yes"},
    {"writeable", "read_only", "no", "yes"},
    {"insecure", "secure", "no", "yes"},
    {"async", "sync", "no", "yes"},
    {"root_squash", "squash", "root", "none"},
    {"no_root_squash", "squash", "none", "root"},
    {"all_squash", "squash", "all", "root"},
    {"no_all_squash", "squash", "root", "all"},
    {"secure_locks", "insecure_locks", "no", "yes"},
    {"auth_nlm", "insecure_locks", "no", "yes"},
    {"no_auth_nlm", "insecure_locks", "yes", "no"},
    {"nocrossmnt", "crossmnt", "no", "yes"},
    {"noresvport", "reserved_port", "no", "yes"},
    {"resvport", "reserved_port"},
    {"mp", "mountpoint"},
    {"threads", "workers"},
    {"port", "tcp_port"},
    {"host", "listen"},
    {"grace_time", "grace"},
    {"lease_time", "lease"},
});

constexpr auto kOnlyInExportsFiles = std::to_array<std::string_view>(
    {"subtree_check", "no_subtree_check", "wdelay", "no_wdelay", "hide", "nohide", "acl", "no_acl",
     "pnfs", "no_pnfs", "fsid", "nordirplus", "security_label", "refer", "replicas", "reexport",
     "xprtsec", "squash_uids", "squash_gids"});

constexpr auto kNegations = std::to_array<std::string_view>(
    {"no", "no_", "not_", "non", "non_", "un", "in", "dis", "disable_"});

constexpr auto kAntonyms = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"min", "max"}, {"write", "read"}, {"local", "remote"}, {"strict", "relaxed"}});

// A slip of the finger is allowed for, after the negation.
bool is_negation_of(std::string_view word, std::string_view plain) {
  return std::ranges::any_of(kNegations, [&](std::string_view negation) {
    if (!word.starts_with(negation) || plain.starts_with(negation)) return false;
    return !nearest(word.substr(negation.size()), std::array{plain}).empty();
  });
}

bool are_opposites(std::string_view key, std::string_view known) {
  while (!key.empty() && !known.empty()) {
    if (is_negation_of(key, known) || is_negation_of(known, key)) return true;
    const std::pair words(io::take_until(key, '_'), io::take_until(known, '_'));
    if (std::ranges::count(kAntonyms, words) > 0) return true;
  }
  return false;
}

std::string translate(const Translation& word, std::string_view value) {
  if (word.for_yes.empty()) return fmt::format("did you mean {}?", word.ours);
  const auto yes = parse_boolean(value);
  if (!yes) return fmt::format("for {}, write {} = {}", word.theirs, word.ours, word.for_yes);
  return fmt::format("write {} = {}", word.ours, *yes ? word.for_yes : word.for_no);
}

}  // namespace

std::string suggest_for_key(std::string_view key, std::string_view value,
                            std::span<const std::string_view> known) {
  if (std::ranges::count(kOnlyInExportsFiles, key) > 0) {
    return "this option of exports(5) has no key here, so leave it out";
  }
  // Their words are candidates too, so that a slip in one does not lead to its opposite.
  std::vector<std::string_view> candidates(known.begin(), known.end());
  for (const Translation& word : kTranslations) {
    if (std::ranges::count(known, word.ours) > 0) candidates.push_back(word.theirs);
  }
  const std::string_view guess = nearest(key, candidates);
  if (guess.empty()) return {};
  const auto* const word = std::ranges::find(kTranslations, guess, &Translation::theirs);
  const bool is_theirs = word != kTranslations.end() && std::ranges::count(known, guess) == 0;
  if (are_opposites(key, guess)) {
    return is_theirs ? "" : fmt::format("there is {}, but it means the opposite", guess);
  }
  return is_theirs ? translate(*word, value) : fmt::format("did you mean {}?", guess);
}

}  // namespace server::conf
