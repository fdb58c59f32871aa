#include "server/conf/exports_options.h"

#include <algorithm>
#include <array>

#include "io/text.h"
#include "server/conf/flavors.h"
#include "server/conf/keys.h"
#include "server/conf/text.h"

namespace server::conf {
namespace {

// They ask for what this server always does.
constexpr std::array<std::string_view, 4> kAlwaysSo{"no_subtree_check", "hide", "acl", "no_pnfs"};

struct IgnoredOption {
  std::string_view name;
  std::string_view why;
};
constexpr std::array<IgnoredOption, 10> kIgnoredOptions{{
    {"wdelay", "writes are never delayed, and those in flight share a sync"},
    {"no_wdelay", "writes are never delayed"},
    {"subtree_check",
     "handles cannot be forged, and a directory that leaves the export goes stale, but a file that "
     "leaves it stays usable to a client that has its handle"},
    {"nohide", "NFSv3 clients must mount this export too, unless the one above it has crossmnt"},
    {"no_acl", "ACLs are served wherever the file system has them"},
    {"nordirplus", "READDIRPLUS is always served; clients can mount with nordirplus"},
    {"pnfs", "there is no pNFS, so all data passes through this server"},
    {"security_label", "clients see no security labels"},
    {"replicas", "clients are not told of other servers"},
    {"reexport", "no file system needs an fsid"},
}};

bool lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    if (io::take_until(words, ':') == word) return true;
  }
  return false;
}

// Sets `field` if `option` is one of the two words.
bool set_either(std::string_view option, std::string_view yes, std::string_view no, bool& field) {
  if (option != yes && option != no) return false;
  field = option == yes;
  return true;
}

bool is_root_fsid(std::string_view value) {
  constexpr size_t kLongestNumber = 16;  // A UUID has 32 digits.
  if (value.starts_with("0x")) value.remove_prefix(2);
  return value == "root" || (!value.empty() && value.size() <= kLongestNumber &&
                             value.find_first_not_of('0') == std::string_view::npos);
}

}  // namespace

void ExportsOptions::add(std::string_view list) {
  for (NamedFlavor& flavor : named_) flavor.is_current = false;
  while (!list.empty()) {
    const std::string_view option = trim(io::take_until(list, ','));
    if (!option.empty()) add_one(option);
  }
}

void ExportsOptions::add_one(std::string_view option) {
  if (add_flavor_option(option) || add_switch(option)) return;
  std::string_view value = option;
  const std::string_view name = io::take_until(value, '=');
  if (add_assignment(name, value)) return;
  for (const IgnoredOption& ignored : kIgnoredOptions) {
    if (ignored.name == name) return ignored_.push_back({std::string(name), ignored.why});
  }
  cannot_serve(
      fmt::format("the option '{}' is unknown, and may be meant to restrict access", option));
}

// After a sec=, such an option is for that one's flavors, and for those that are named later.
bool ExportsOptions::add_flavor_option(std::string_view option) {
  const auto add_to = [option](FlavorOptions& options) {
    return set_either(option, "ro", "rw", options.read_only) ||
           set_either(option, "secure", "insecure", options.secure) ||
           set_either(option, "root_squash", "no_root_squash", options.root_squash) ||
           set_either(option, "all_squash", "no_all_squash", options.all_squash);
  };
  for (NamedFlavor& flavor : named_) {
    if (flavor.is_current) add_to(flavor.options);
  }
  return add_to(latest_);
}

bool ExportsOptions::add_switch(std::string_view option) {
  return set_either(option, "sync", "async", rule_.sync) ||
         set_either(option, "crossmnt", "nocrossmnt", rule_.crossmnt) ||
         set_either(option, "insecure_locks", "secure_locks", rule_.insecure_locks) ||
         set_either(option, "no_auth_nlm", "auth_nlm", rule_.insecure_locks) ||
         std::count(kAlwaysSo.begin(), kAlwaysSo.end(), option) > 0;
}

bool ExportsOptions::add_assignment(std::string_view name, std::string_view value) {
  if (name == "anonuid") {
    add_id(name, value, rule_.identities.anon_uid);
  } else if (name == "anongid") {
    add_id(name, value, rule_.identities.anon_gid);
  } else if (name == "mountpoint" || name == "mp") {
    if (value.empty()) {
      rule_.mountpoint = kOwnPath;
    } else if (value.starts_with('/')) {
      rule_.mountpoint = *parse_path(value, "");
    } else {
      cannot_serve(fmt::format("{}={} is not a full path", name, value));
    }
  } else if (name == "fsid") {
    if (is_root_fsid(value)) {
      is_version_4_root_ = true;
    } else {
      ignored_.push_back({"fsid", "an export's id comes from its name and its file system"});
    }
  } else if (name == "sec") {
    add_flavors(value);
  } else if (name == "xprtsec") {
    transports_ = fmt::format("xprtsec={}", value);
    allows_plain_transport_ = allows_plain_transport_ || lists(value, "none");
    if (lists(value, "none") && value != "none") {
      ignored_.push_back({"xprtsec=tls", "there is no TLS, so clients connect without it"});
    }
  } else if (name == "refer") {
    cannot_serve("refer= sends clients to another server, which this one cannot do");
  } else if (name == "squash_uids" || name == "squash_gids") {
    cannot_serve(fmt::format("{}= cannot be enforced here", name));
  } else {
    return false;
  }
  return true;
}

void ExportsOptions::add_flavors(std::string_view list) {
  flavors_ = fmt::format("sec={}", list);
  for (NamedFlavor& flavor : named_) flavor.is_current = false;
  while (!list.empty()) {
    const std::string_view name = io::take_until(list, ':');
    const std::optional<rpc::Security> security = security_named(name);
    if (!security) {
      ignored_.push_back(
          {fmt::format("sec={}", name), "the flavors are sys, krb5, krb5i and krb5p"});
      continue;
    }
    const auto known = std::ranges::find(named_, *security, &NamedFlavor::security);
    if (known == named_.end()) {
      named_.push_back({*security, latest_});
    } else {
      known->is_current = true;
    }
  }
}

void ExportsOptions::add_id(std::string_view name, std::string_view value, uint32_t& id) {
  const auto parsed = parse_id(value);
  if (!parsed) return cannot_serve(fmt::format("{}: {}", name, parsed.error().message()));
  id = *parsed;
}

void ExportsOptions::cannot_serve(std::string why) {
  if (obstacle_.empty()) obstacle_ = std::move(why);
}

std::string ExportsOptions::obstacle() const {
  if (!flavors_.empty() && named_.empty()) {
    return flavors_ + " names none of sys, krb5, krb5i and krb5p";
  }
  if (!transports_.empty() && !allows_plain_transport_) {
    return transports_ + " demands TLS, and there is none here";
  }
  return obstacle_;
}

nfs::access::Squash ExportsOptions::FlavorOptions::squash() const {
  using nfs::access::Squash;
  return all_squash ? Squash::kAll : root_squash ? Squash::kRoot : Squash::kNone;
}

// The rule's own settings are those of sys, or else of the first flavor.
nfs::access::Export ExportsOptions::rule() const {
  auto base = std::ranges::find(named_, rpc::Security::kSys, &NamedFlavor::security);
  if (base == named_.end()) base = named_.begin();
  const FlavorOptions options = named_.empty() ? latest_ : base->options;
  nfs::access::Export rule = rule_;
  rule.read_only = options.read_only;
  rule.secure = options.secure;
  rule.identities.squash = options.squash();
  if (!named_.empty()) rule.sec.clear();
  for (const NamedFlavor& named : named_) {
    nfs::access::Flavor& flavor = rule.sec.emplace_back(nfs::access::Flavor{named.security});
    if (named.options.read_only != options.read_only) flavor.read_only = named.options.read_only;
    if (named.options.squash() != options.squash()) flavor.squash = named.options.squash();
  }
  rule.refuse = !obstacle().empty();
  return rule;
}

}  // namespace server::conf
