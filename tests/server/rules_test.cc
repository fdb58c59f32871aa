// Several rules for one export, from sections and from an exports file.
#include "server/conf/client_rules.h"
#include "server/conf/flavors.h"
#include "server/conf/unresolved_hosts.h"
#include "tests/nfs/local/fake_names.h"
#include "tests/nfs/v3/scratch.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

using nfs::access::Export;
using nfs::access::Squash;

const std::string kWithExportsFile = "[server]\nlisten = *\nexports_file = /etc/exports\n";

conf::Loaded load_exports(const std::string& text, const std::string& more_conf = "",
                          std::vector<std::string> overrides = {}) {
  conf::Source source{.file = "/conf/a.conf", .overrides = std::move(overrides)};
  source.may_look_at = [](const std::string&) { return false; };
  source.read_exports = [&](const std::string& path) {
    return std::vector<conf::NamedText>{{path, text}};
  };
  return conf::parse(kWithExportsFile + more_conf, source, look_up_node7);
}

conf::Config exports_of(const std::string& text) {
  const conf::Loaded loaded = load_exports(text);
  EXPECT_EQ(conf::join(loaded.errors, "\n"), "") << text;
  return loaded.config;
}

Export rule_with(const std::string& options) {
  return exports_of(fmt::format("/a *({})", options)).exports.at(0);
}

std::string warnings_of(const std::string& text) {
  return conf::join(load_exports(text).warnings, "\n");
}

conf::ClientRules rules_for(const conf::Config& config, std::string_view client) {
  testing_names::FakeNames names;
  names.add("192.0.2.7", "node7.example.net");
  names.add("192.0.2.8", "node8.example.net");
  names.netgroups = {{"lab", "node7.example.net"}, {"lab", "node8.example.net"}};
  return conf::rules_for_client(config, address(client), false, names);
}

std::string access_to(const conf::Config& config, std::string_view name, std::string_view client) {
  for (const conf::RuleForClient& one : rules_for(config, client).exports) {
    if (one.name == name) return std::string(one.access);
  }
  return "not exported";
}

// What `check` prints of the rules, without their places.
std::string shown_rules(conf::Config config) {
  for (Export& rule : config.exports) rule.is_from_exports_file = false;
  config = conf::resolve_auto(config, kMachine);
  return report::settings_text(config, conf::Budget::of(config, kMachine));
}

TEST(Rules, ARepeatedSectionSharesOnlyThePath) {
  const std::string text =
      "[export /e]\nclients = 192.0.2.0/24\nread_only = yes\nmountpoint = yes\n"
      "[export /e/]\npath = /srv/e\nclients = 192.0.2.9\nsquash = none\n";
  const conf::Config config = config_of(text);
  ASSERT_EQ(config.exports.size(), 2U);
  EXPECT_EQ(config.exports[0].path, "/srv/e");
  EXPECT_EQ(config.exports[0].mountpoint, "/srv/e");
  EXPECT_EQ(config.exports[0].identities.squash, Squash::kRoot);
  EXPECT_EQ(access_to(config, "/e", "192.0.2.9"), "read-write");
  EXPECT_EQ(access_to(config, "/e", "192.0.2.10"), "read-only");
  EXPECT_EQ(access_to(config, "/e", "198.51.100.1"), "refused");
  EXPECT_EQ(checked(checked(text)), checked(text));
  EXPECT_EQ(access_to(config_of(text, {"export./e.read_only=yes"}), "/e", "192.0.2.9"),
            "read-only");
}

TEST(Rules, TheMostSpecificKindWinsWhateverTheOrder) {
  std::vector<std::string> entries{"*", "@lab", "*.EXAMPLE.net", "192.0.2.0/24",
                                   "node7.example.net"};
  for (; !entries.empty(); entries.pop_back()) {
    for (const bool backwards : {false, true}) {
      std::vector<std::string> line = entries;
      line.back() += "(rw)";
      if (backwards) std::reverse(line.begin(), line.end());
      const std::string text = "/a " + conf::join(line, " ");
      EXPECT_EQ(access_to(exports_of(text), "/a", "192.0.2.7"), "read-write") << text;
    }
  }
}

TEST(Rules, WithinAKindTheFirstWinsAndAHiddenEntryIsNamed) {
  const std::string hidden = "/a 192.0.2.0/24(ro)\n/a 192.0.2.0/28(rw)\n";
  EXPECT_EQ(access_to(exports_of(hidden), "/a", "192.0.2.7"), "read-only");
  EXPECT_TRUE(has(warnings_of(hidden),
                  "/etc/exports:2: this rule of /a does not apply to 192.0.2.0/28, because "
                  "192.0.2.0/24 at /etc/exports:1 comes first"));
  const std::string shown = "/a 192.0.2.0/28(rw) 192.0.2.0/24(ro)";
  EXPECT_EQ(access_to(exports_of(shown), "/a", "192.0.2.7"), "read-write");
  EXPECT_EQ(access_to(exports_of(shown), "/a", "192.0.2.16"), "read-only");
  EXPECT_EQ(warnings_of(shown), "");
  EXPECT_EQ(access_to(exports_of("/a node?.*(ro) *.example.net(rw)"), "/a", "192.0.2.7"),
            "read-only");
}

TEST(Rules, CheckSaysWhichRuleAppliesAndWhy) {
  const conf::ClientRules rules =
      rules_for(exports_of("/a *(ro)\n/a @lab(rw)\n/b 198.51.100.1\n"), "192.0.2.8");
  const std::string text = report::client_text(rules);
  EXPECT_TRUE(has(text,
                  "Client 192.0.2.8: its name is node8.example.net\n\n/a: read-write\n"
                  "  it matches the netgroup @lab at /etc/exports:2; * at /etc/exports:1 is less "
                  "specific\n  path = /a, read_only = no, squash = root,"));
  EXPECT_TRUE(has(text, "\n/b: refused\n  no rule has it among its clients\n"));
  EXPECT_TRUE(has(report::client_json(rules), "\"origin\": \"/etc/exports:2\""));
}

TEST(Rules, TheNewKeysAreRead) {
  const std::string text =
      "[export /a]\npath = /a\nanon_uid = -2\nanon_gid = -2147483648\nsync = no\ncrossmnt = yes\n"
      "mountpoint = /mnt/disk/\ninsecure_locks = yes\nclients = node[1-3].example.net, @lab\n";
  const conf::Loaded loaded = load_text(text);
  const Export& rule = loaded.config.exports.at(0);
  EXPECT_EQ(rule.identities.anon_uid, 4294967294U);
  EXPECT_EQ(rule.identities.anon_gid, 2147483648U);
  EXPECT_TRUE(!rule.sync && rule.crossmnt && rule.insecure_locks);
  EXPECT_EQ(rule.mountpoint, "/mnt/disk");
  EXPECT_EQ(rule.clients.groups, (nfs::access::HostGroups{"node[1-3].example.net", "@lab"}));
  EXPECT_TRUE(has(conf::join(loaded.warnings), "a.conf:5: sync = no: if this machine crashes"));
  EXPECT_EQ(checked(checked(text)), checked(text));
}

TEST(Rules, ARetiredHostIsAWarningAndCanBeAddedLater) {
  conf::Loaded loaded = load_exports("/a gone.example(rw) *(ro)\n/b gone.example\n");
  ASSERT_EQ(loaded.warnings.size(), 1U);
  EXPECT_TRUE(has(loaded.warnings[0], "/etc/exports:1: clients: cannot resolve 'gone.example'"));
  EXPECT_EQ(conf::unresolved_hosts(loaded.config), std::set<std::string>{"gone.example"});
  EXPECT_EQ(access_to(loaded.config, "/b", "192.0.2.9"), "refused");
  conf::add_resolved_hosts(loaded.config, {{"gone.example", {address("192.0.2.9").host()}}});
  EXPECT_EQ(access_to(loaded.config, "/a", "192.0.2.9"), "read-write");
  EXPECT_EQ(access_to(loaded.config, "/b", "192.0.2.9"), "read-only");
  EXPECT_TRUE(conf::unresolved_hosts(loaded.config).empty());
}

TEST(Rules, AReloadKeepsAHostsAddressOnlyIfNoNameServerAnswers) {
  const std::string text = "[export /a]\npath = /a\nclients = node7.example.net\n";
  for (const int code : {EAGAIN, EHOSTUNREACH}) {
    const auto fail = [code](std::string_view) -> io::Result<std::vector<io::Address>> {
      return io::Error::fixed(code, "no address");
    };
    const conf::Config merged =
        conf::merge_reloadable(config_of(text), conf::parse(text, {"a.conf"}, fail).config);
    EXPECT_EQ(access_to(merged, "/a", "192.0.2.7"), code == EAGAIN ? "read-write" : "refused");
  }
}

TEST(ExportsFile, HasItsOwnDefaults) {
  const Export rule = exports_of("/srv/a node7.example.net").exports.at(0);
  EXPECT_EQ(rule.name, "/srv/a");
  EXPECT_EQ(rule.path, "/srv/a");
  EXPECT_TRUE(rule.read_only && rule.secure && rule.sync);
  EXPECT_FALSE(rule.clients.this_machine || rule.crossmnt || rule.insecure_locks ||
               rule.manage_gids || rule.refuse);
  EXPECT_EQ(rule.identities.squash, Squash::kRoot);
  EXPECT_EQ(rule.identities.anon_uid, 65534U);
  EXPECT_TRUE(
      load_exports("/a *", "exports_file_manage_gids = yes").config.exports.at(0).manage_gids);
}

TEST(ExportsFile, EachOptionSetsItsKey) {
  const Export loose =
      rule_with("rw,insecure,async,no_root_squash,anonuid=-2,anongid=7,crossmnt,mp,no_auth_nlm");
  EXPECT_FALSE(loose.read_only || loose.secure || loose.sync || loose.refuse);
  EXPECT_TRUE(loose.crossmnt && loose.insecure_locks);
  EXPECT_EQ(loose.identities.squash, Squash::kNone);
  EXPECT_EQ(loose.identities.anon_uid, 4294967294U);
  EXPECT_EQ(loose.identities.anon_gid, 7U);
  EXPECT_EQ(loose.mountpoint, "/a");
  EXPECT_EQ(rule_with("mountpoint=/mnt").mountpoint, "/mnt");
  EXPECT_EQ(rule_with("all_squash,no_root_squash").identities.squash, Squash::kAll);
  EXPECT_TRUE(rule_with("rw,ro").read_only);
}

TEST(ExportsFile, EveryWayOfWritingItGivesTheCleanResult) {
  const std::string clean = "\"/srv/my files\" 192.0.2.0/24(rw,insecure)\n/b *(ro)\n";
  const std::pair<std::string_view, std::string_view> changes[] = {
      {"\n", "\r\n"},
      {"\n", "  # a comment's \" does not go on \\\n"},
      {"\n", "\n\n \t\n#/c *(rw)\n"},
      {"\n/b", "\n   /b/"},
      {"*(ro)\n", "*"},
      {"*(ro)", "*()"},
      {"*(ro)", "(ro)"},
      {" *(ro)", ""},
      {" *(ro)", " -ro"},
      {"\"/srv/my files\"", "\ufeff/srv/my\\040files"},
      {"\"/srv/my files\"", "/srv/\"my files\""},
      {" 192", "\t\t192"},
      {" 192", "\\\n192"},
      {" 192", " \\ \r\n\t192"},
      {"/24", "/255.255.255.0"},
      {"insecure", "insecure,sync,no_subtree_check,"},
      {"192.0.2.0/24(rw,insecure)", "-rw,insecure 192.0.2.0/24"},
      {"192.0.2.0/24(rw,insecure)", "-ro -insecure 192.0.2.0/24(rw)"}};
  for (const auto& [from, to] : changes) {
    const std::string text = replaced(clean, from, to);
    ASSERT_NE(text, clean);
    EXPECT_EQ(shown_rules(exports_of(text)), shown_rules(exports_of(clean))) << text;
  }
  EXPECT_EQ(exports_of("/srv/c#\\134\\9 *").exports.at(0).path, "/srv/c#\\\\9");
}

TEST(ExportsFile, DefaultOptionsAreForTheRestOfTheirLine) {
  const conf::Config config =
      exports_of("/a 192.0.2.1 -rw 192.0.2.2 192.0.2.3(ro)\n/a 192.0.2.4\n");
  EXPECT_EQ(access_to(config, "/a", "192.0.2.1"), "read-only");
  EXPECT_EQ(access_to(config, "/a", "192.0.2.2"), "read-write");
  EXPECT_EQ(access_to(config, "/a", "192.0.2.3"), "read-only");
  EXPECT_EQ(access_to(config, "/a", "192.0.2.4"), "read-only");
}

TEST(ExportsFile, WhatCannotBeEnforcedRefusesItsClientsAndOnlyThose) {
  for (const char* option :
       {"sec=spkm3", "sec=none", "sec=", "xprtsec=tls", "xprtsec=tls:mtls", "refer=/b@other",
        "squash_uids=0-50", "readonly", "RO", "anonuid=-1", "anongid=staff", "mp=disk"}) {
    const std::string text = fmt::format("/a 192.0.2.7(rw,{}) 192.0.2.0/24(rw) *(rw)", option);
    EXPECT_EQ(access_to(exports_of(text), "/a", "192.0.2.7"), "refused") << option;
    EXPECT_EQ(access_to(exports_of(text), "/a", "192.0.2.8"), "read-write") << option;
    EXPECT_TRUE(has(warnings_of(text), "/etc/exports:1: /a is refused to 192.0.2.7: "));
  }
  EXPECT_TRUE(exports_of("/a -sec=none *(rw)").exports.at(0).refuse);
}

TEST(ExportsFile, TheOptionsOfAnotherFlavorDoNotLoosenSys) {
  EXPECT_TRUE(rule_with("sec=sys,ro,sec=krb5,rw").read_only);
  EXPECT_TRUE(rule_with("sec=krb5,rw,sec=sys,ro").read_only);
  EXPECT_EQ(rule_with("sec=sys,sec=krb5,no_root_squash").identities.squash, Squash::kRoot);
  for (const char* options : {"rw,sec=krb5:sys", "sec=sys,rw", "rw,xprtsec=none:tls"}) {
    EXPECT_FALSE(rule_with(options).read_only || rule_with(options).refuse) << options;
  }
}

TEST(ExportsFile, EachFlavorKeepsItsOwnOptions) {
  const std::pair<const char*, const char*> cases[] = {
      {"rw", "sys"},
      {"rw,sec=krb5p:krb5i", "krb5p, krb5i"},
      {"sec=krb5p,rw,sec=sys,ro", "krb5p:rw, sys"},
      {"sec=krb5p,rw,no_root_squash,sec=krb5,ro,root_squash", "krb5p, krb5:ro:root_squash"}};
  for (const auto& [options, flavors] : cases) {
    EXPECT_EQ(conf::join(conf::words_of(rule_with(options).sec)), flavors);
    EXPECT_FALSE(rule_with(options).refuse) << options;
  }
}

TEST(ExportsFile, WarnsOfWhatMayNotBeMeant) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"/a *(nohide)", "nohide has no effect"},
      {"/a *(subtree_check)", "subtree_check has no effect"},
      {"/a *(fsid=7)", "fsid has no effect"},
      {"/a *(sec=none:sys)", "sec=none has no effect"},
      {"/a *(rw,async)", "async: if this machine crashes"},
      {"/a 192.0.2.7 (rw)", "(rw) follows a blank, so it is for everybody"},
      {"/a", "names no client"},
      {"/a * -rw", "-rw has no effect"},
      {"/a 192.0.2.*(rw)", "matches no client"},
      {"/a gss/krb5(rw)", "matches no client"}};
  for (const auto& [text, says] : cases) EXPECT_TRUE(has(warnings_of(text), says));
  EXPECT_EQ(load_exports("/a *(pnfs)\n/b *(pnfs,no_subtree_check)").warnings.size(), 1U);
  EXPECT_TRUE(exports_of("/a 192.0.2.*(rw) gss/krb5(rw)").exports.empty());
}

TEST(ExportsFile, ALineThatCannotBeReadIsAnError) {
  const std::pair<std::string, std::string_view> mistakes[] = {
      {"/a *(rw, sync)", ":1: cannot read '*(rw,'"},
      {"/a a(rw),b(ro)", "blanks only between clients"},
      {"/a *(rw)\n  192.0.2.7(ro)", ":2: '192.0.2.7(ro)' is not a full path"},
      {"/a \\\n 192.0.2.0/33", ":2: '/33' is not a prefix"},
      {"/my files 192.0.2.300", "not an address"},
      {"\"/a *(rw)", "closing quote"},
      {"/a\\000 *", "\\000"},
      {"/a/../b *", "'..'"},
      {"/a 192.0.2.1(mp=/b) 192.0.2.2(mp=/c)", "has one for all its clients"}};
  for (const auto& [text, says] : mistakes) {
    const std::vector<std::string> errors = load_exports(text).errors;
    ASSERT_EQ(errors.size(), 1U) << text;
    EXPECT_TRUE(errors[0].starts_with("/etc/exports:")) << errors[0];
    EXPECT_TRUE(has(errors[0], says));
  }
}

TEST(ExportsFile, AnIpv6NetworkHasNoIpv4Hosts) {
  const conf::Config config = exports_of("/a ::/0(rw)");
  EXPECT_EQ(access_to(config, "/a", "2001:db8::1"), "read-write");
  EXPECT_EQ(access_to(config, "/a", "::1"), "read-write");
  EXPECT_EQ(access_to(config, "/a", "192.0.2.7"), "refused");
}

TEST(ExportsFile, ARootGivesEachExportBelowItAShortNameWithTheSameRules) {
  const conf::Loaded loaded = load_exports(
      "/export *(fsid=0)\n/export/home *(rw)\n/exported *\n/export/taken *(rw)\n/taken *(ro)\n",
      "[export /export/home]\nclients = 192.0.2.7\nrefuse = yes\n");
  ASSERT_EQ(conf::join(loaded.errors), "");
  std::set<std::string> served;
  for (const Export& rule : loaded.config.exports) served.insert(rule.name + "=" + rule.path);
  EXPECT_EQ(served, (std::set<std::string>{"/=/export", "/export=/export", "/home=/export/home",
                                           "/export/home=/export/home", "/exported=/exported",
                                           "/export/taken=/export/taken", "/taken=/taken"}));
  EXPECT_EQ(access_to(loaded.config, "/home", "192.0.2.7"), "refused");
  EXPECT_EQ(access_to(loaded.config, "/home", "192.0.2.8"), "read-write");
  EXPECT_TRUE(has(conf::join(loaded.warnings), "the export /taken, but that name is taken"));
}

TEST(ExportsFile, WarnsWhereTheKernelKeptAnInnerExportReadOnly) {
  const auto warns = [](const std::string& text) {
    conf::Source source{.file = "/conf/a.conf"};
    source.read_exports = [&](const std::string& path) {
      return std::vector<conf::NamedText>{{path, text}};
    };
    const conf::Loaded loaded = conf::parse(kWithExportsFile, source, look_up_node7);
    return std::ranges::count_if(loaded.warnings,
                                 [](const auto& one) { return has(one, "is writable here"); });
  };
  EXPECT_EQ(warns("/proc *(ro,fsid=0)\n/proc/self/task *(rw)\n"), 1);
  EXPECT_EQ(warns("/proc *(rw)\n/proc/self/task *(rw)\n"), 0);
  EXPECT_EQ(warns("/proc *(ro)\n/proc/self/task *(ro)\n"), 0);
  EXPECT_EQ(warns("/proc *(ro)\n/proc/self *(rw)\n/proc/self/task *(rw)\n"), 1);
  EXPECT_EQ(warns("/ *(ro)\n/proc *(rw)\n"), 0) << "the kernel changes rules at a mount point";
}

TEST(ExportsFile, OverridesReachItsRulesAndCheckShowsThemAsComments) {
  const conf::Config config = conf::resolve_auto(
      load_exports("/a\\012b *(rw)", "", {"export.read_only=yes"}).config, kMachine);
  EXPECT_TRUE(config.exports.at(0).read_only);
  const std::string text = report::settings_text(config, conf::Budget::of(config, kMachine));
  EXPECT_TRUE(has(text, "# From /etc/exports:1\n#[export /a\\x0ab]\n"));
  const conf::Loaded again = load_exports("/a\\012b *(rw)", replaced(text, "exports_file =", "#"));
  EXPECT_EQ(again.config.exports.size(), 1U);
}

TEST(ExportsFile, ItsFolderIsReadInOrder) {
  const testing_nfs::Scratch scratch;
  const std::string path = scratch.path("exports");
  EXPECT_TRUE(has(conf::join(load_text("[server]\nexports_file = " + path).errors),
                  "a.conf:2: exports_file: cannot read " + path));
  scratch.put("exports", "/main *");
  scratch.make_folder("exports.d");
  scratch.make_folder("exports.d/folder.exports");
  for (const std::string name : {"10.exports", "9.exports", ".hidden.exports", "a.exports~"}) {
    scratch.put("exports.d/" + name, fmt::format("/{} *", name));
  }
  std::vector<std::string> names;
  for (const Export& rule : config_of("", {"server.exports_file=" + path}).exports) {
    names.push_back(rule.name);
  }
  EXPECT_EQ(names, (std::vector<std::string>{"/main", "/9.exports", "/10.exports"}));
}

}  // namespace
}  // namespace testing_server
