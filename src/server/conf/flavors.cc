#include "server/conf/flavors.h"

#include <algorithm>
#include <array>

#include "io/text.h"
#include "server/conf/text.h"
#include "server/conf/values.h"

namespace server::conf {
namespace {

using nfs::access::Flavor;

// In the order of Squash.
constexpr std::array<std::string_view, 3> kSquashWords{"root_squash", "all_squash",
                                                       "no_root_squash"};

bool set_flavor_option(std::string_view word, Flavor& flavor) {
  const auto* const squash = std::ranges::find(kSquashWords, word);
  if (squash != kSquashWords.end()) {
    flavor.squash = static_cast<nfs::access::Squash>(squash - kSquashWords.begin());
    return true;
  }
  if (word != "ro" && word != "rw") return false;
  flavor.read_only = word == "ro";
  return true;
}

}  // namespace

std::optional<rpc::Security> security_named(std::string_view name) {
  const auto* const found = std::ranges::find(rpc::kSecurityNames, name == "unix" ? "sys" : name);
  if (found == rpc::kSecurityNames.end()) return std::nullopt;
  return static_cast<rpc::Security>(found - rpc::kSecurityNames.begin());
}

io::Result<std::vector<Flavor>> parse_flavors(std::string_view text) {
  std::vector<Flavor> flavors;
  for (std::string_view item : split_list(text)) {
    Flavor* last = nullptr;
    while (!item.empty()) {
      const std::string word = canonical_name(io::take_until(item, ':'));
      if (const auto security = security_named(word)) {
        const auto known = std::ranges::find(flavors, *security, &Flavor::security);
        last = known != flavors.end() ? &*known : &flavors.emplace_back(Flavor{*security});
      } else if (!word.empty() && (last == nullptr || !set_flavor_option(word, *last))) {
        return invalid(
            fmt::format("'{}' is not a flavor; write any of sys, krb5, krb5i and krb5p", word));
      }
    }
  }
  if (flavors.empty()) return invalid("it names no flavor; write sys, krb5, krb5i or krb5p");
  return flavors;
}

std::vector<std::string> words_of(const std::vector<Flavor>& flavors) {
  std::vector<std::string> words;
  for (const Flavor& flavor : flavors) {
    std::string& word = words.emplace_back(rpc::name_of(flavor.security));
    if (flavor.read_only) word += *flavor.read_only ? ":ro" : ":rw";
    if (flavor.squash)
      word.append(":").append(kSquashWords.at(static_cast<size_t>(*flavor.squash)));
  }
  return words;
}

}  // namespace server::conf
