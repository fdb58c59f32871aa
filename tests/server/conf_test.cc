#include <algorithm>
#include <random>

#include "server/conf/keys.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

using namespace std::chrono_literals;

const std::string kClean =
    "[server]\n"
    "listen = 192.0.2.1, 2001:db8::1\n"
    "rdma = off\n"
    "[pool]\n"
    "max_unused = 1M\n"
    "max_size = 1536M\n"
    "[export /data]\n"
    "path = /srv/data\n"
    "clients = 192.0.2.0/24, 198.51.100.7\n"
    "read_only = yes\n";

TEST(Conf, AnEmptyFileGivesTheDocumentedDefaults) {
  const conf::Config config = config_of("");
  EXPECT_TRUE(config.server.listen.is_loopback_only());
  EXPECT_FALSE(config.wants_rdma());
  EXPECT_EQ(config.server.rdma_port, 20049);
  EXPECT_EQ(config.server.tcp_port, 2049);
  EXPECT_EQ(config.server.mount_port, 20048);
  EXPECT_EQ(config.server.nlm_port, 20047);
  EXPECT_EQ(config.server.grace, 45s);
  EXPECT_FALSE(config.server.metrics);
  EXPECT_EQ(config.pool.max_unused, 500 * kMiB);
  EXPECT_EQ(config.pool.trim_delay, 1s);
  EXPECT_TRUE(config.pool.page_align);
  EXPECT_EQ(config.rdma.credits, 64U);
}

TEST(Conf, VersionsAreReadAsPeopleWriteThem) {
  const auto offered = [](const std::string& text) {
    const conf::Versions versions = config_of("[server]\nversions = " + text).server.versions;
    return std::tuple(versions.v3, versions.v4_1, versions.v4_2);
  };
  EXPECT_EQ(offered("3"), std::tuple(true, false, false));
  EXPECT_EQ(offered("4"), std::tuple(false, true, true));
  EXPECT_EQ(offered("v4.2 V3 # both"), std::tuple(true, false, true));
  EXPECT_EQ(offered("\"3, 4.1\""), std::tuple(true, true, false));
  for (const char* bad : {"4.0", "2", "3, 5", ","}) EXPECT_FALSE(conf::parse_versions(bad)) << bad;
}

TEST(Conf, ReadsTheCleanFile) {
  const conf::Config config = config_of(kClean);
  EXPECT_EQ(config.server.listen.addresses,
            (std::vector{address("192.0.2.1"), address("2001:db8::1")}));
  EXPECT_EQ(config.server.rdma, conf::RdmaMode::kOff);
  EXPECT_EQ(config.pool.max_unused, kMiB);
  EXPECT_EQ(config.pool.max_size, 1536 * kMiB);
  ASSERT_EQ(config.exports.size(), 1U);
  EXPECT_EQ(config.exports[0].name, "/data");
  EXPECT_EQ(config.exports[0].path, "/srv/data");
  EXPECT_TRUE(config.exports[0].read_only);
  EXPECT_EQ(config.exports[0].identities.squash, nfs::access::Squash::kRoot);
}

TEST(Conf, EveryWayOfWritingItGivesTheCleanResult) {
  const std::pair<std::string_view, std::string_view> changes[] = {
      {"\n", "\r\n"},
      {"\n", "\r"},
      {"\n", "\n\n \t\n"},
      {"\n", "  # a comment = \"\n"},
      {"\n", "\t; it's a comment\n"},
      {"\n", "\n; [pool]\n# path = /\n"},
      {"[server]", "\ufeff[server]"},
      {" = ", "="},
      {" = ", "\t=\t"},
      {" = ", "\u00a0=\u00a0"},
      {"\n", "\n    "},
      {"max_unused", "MAX-UNUSED"},
      {"read_only", "Read Only"},
      {"[pool]", "[ Pool ]"},
      {"[pool]", "[pool]# sizes"},
      {"[pool]", "[pool]\n[server]\n[POOL]"},
      {"[export /data]", "[Export \"/data/\"]"},
      {"[export /data]", "[export\t//data]"},
      {"/srv/data", "\"/srv/data\""},
      {"/srv/data", "'/srv/./data/' # quoted"},
      {"/srv/data", "\u201c/srv/data\u201d"},
      {"/srv/data", "../srv/data"},
      {"= 1M", "= 1048576"},
      {"= 1M", "= 1024k"},
      {"= 1M", "= 1MB"},
      {"= 1M", "= 1 MiB"},
      {"= 1M", "= \"1m\""},
      {"= 1M", "= 1M;small"},
      {"1536M", "1.5G"},
      {"yes\n", "yes"},
      {"yes", "on"},
      {"yes", "TRUE"},
      {"yes", "1"},
      {"off", "No"},
      {"off", "false"},
      {", ", " "},
      {", ", ","},
      {", ", " , "},
      {", ", ", \\\n  "},
      {"100.7", "100.7,"},
      {"192.0.2.0/24, 198.51.100.7", "\"192.0.2.0/24\", \"198.51.100.7\""},
      {"192.0.2.0/24, 198.51.100.7", "\"192.0.2.0/24 198.51.100.7\""},
      {"/24", "/255.255.255.0"},
      {"2001:db8::1", "[2001:DB8:0::1]"}};
  const std::string expected = checked(kClean);
  for (const auto& [from, to] : changes) {
    const std::string text = replaced(kClean, from, to);
    ASSERT_NE(text, kClean);
    EXPECT_EQ(replaced(checked(text), "/conf/..", ""), expected) << text;
  }
}

TEST(Conf, ReadsUtf16) {
  std::string wide = "\xff\xfe";
  for (const char letter : kClean) wide += {letter, '\0'};
  EXPECT_EQ(checked(wide), checked(kClean));
}

TEST(Conf, PathsKeepTheirSpacesAccentsAndMarks) {
  const std::pair<std::string_view, std::string_view> paths[] = {
      {"/srv/caf\u00e9 du port", "/srv/caf\u00e9 du port"},
      {"/srv/c#;d=e", "/srv/c#;d=e"},
      {"/srv/Bob's files # his", "/srv/Bob's files"},
      {"\"/srv/take #2\" # quoted", "/srv/take #2"},
      {"/srv/caf\xe9", "/srv/caf\xe9"},
      {"files", "/conf/files"}};
  for (const auto& [written, meant] : paths) {
    const std::string text = fmt::format("[export /my caf\u00e9]\npath = {}\n", written);
    const conf::Config config = config_of(text);
    EXPECT_EQ(config.exports.at(0).path, meant);
    EXPECT_EQ(config.exports.at(0).name, "/my caf\u00e9");
    EXPECT_EQ(checked(checked(text)), checked(text));
  }
}

bool lets_in(std::string_view clients, std::string_view peer) {
  const std::string key = clients.empty() ? "" : fmt::format("clients = {}", clients);
  return config_of("[export /a]\npath = /a\n" + key)
      .exports.at(0)
      .clients.allows(address(peer), address("203.0.113.1"));
}

TEST(Conf, ClientListsLetInWhomTheyName) {
  EXPECT_TRUE(lets_in("", "127.0.0.1"));
  EXPECT_TRUE(lets_in("", "203.0.113.1"));
  EXPECT_FALSE(lets_in("", "192.0.2.7"));
  EXPECT_FALSE(lets_in("192.0.2.7", "127.0.0.1"));
  EXPECT_TRUE(lets_in("192.0.2.7 this-machine", "127.0.0.1"));
  EXPECT_TRUE(lets_in("*", "2001:db8::9"));
  EXPECT_TRUE(lets_in("0.0.0.0/0", "198.51.100.1"));
  EXPECT_FALSE(lets_in("0.0.0.0/0", "2001:db8::9"));
  EXPECT_TRUE(lets_in("192.0.2.9/255.255.255.128", "192.0.2.127"));
  EXPECT_FALSE(lets_in("192.0.2.9/255.255.255.128", "192.0.2.128"));
  EXPECT_TRUE(lets_in("2001:db8::/32", "2001:db8:ffff::1"));
  EXPECT_FALSE(lets_in("2001:db8::/32", "2001:db9::1"));
  EXPECT_TRUE(lets_in("node7.example.net", "192.0.2.7"));
  EXPECT_TRUE(lets_in("node7.example.net", "2001:db8::7"));
  EXPECT_FALSE(lets_in("node7.example.net", "192.0.2.8"));
}

TEST(Conf, ReadsUpstreamAddresses) {
  const auto upstream = config_of(
                            "[upstream]\naddress = nas.example.net, 192.0.2.9:3049 "
                            "2001:db8::9 [2001:db8::9]:3049\nreserved-port = off\n")
                            .upstreams.at(0)
                            .proxy;
  const std::vector<nfs::proxy::Target> expected{
      {"nas.example.net", 2049}, {"192.0.2.9", 3049}, {"2001:db8::9", 2049}, {"2001:db8::9", 3049}};
  EXPECT_EQ(upstream.addresses, expected);
  EXPECT_FALSE(upstream.reserved_port);
}

TEST(Conf, EachMistakeGetsItsLineItsCauseAndAFix) {
  struct Mistake {
    std::string text;
    unsigned line;
    std::string_view says;
  };
  const std::string in_export = "[export /a]\npath = /a\n";
  const Mistake mistakes[] = {
      {"[pool]\nmax_unsued = 1M", 2, "did you mean max_unused?"},
      {"[server]\nmax_size = 1G", 2, "move it to [pool]"},
      {"[server]\nthreads = 8", 2, "did you mean workers?"},
      {"[rdma]\nbanana = 1", 2, "its keys are credits, "},
      {"[pol]\nmax_size = 1G", 1, "did you mean [pool]?"},
      {"[/data]\npath = /a", 1, "[export /name]"},
      {"[pool\nmax_size = 1G", 1, "end it with ]"},
      {"max_size = 1G", 1, "put [pool] above it"},
      {"[pool]\nmax_size: 1G", 2, "key = value"},
      {"[pool]\nmax_size =", 2, "has no value"},
      {"[pool]\nmax_size = 1G\n\nMax-Size = 1G", 4, "line 2 sets it too"},
      {"[pool]\nmax_size = 1,5G", 2, "1,5G"},
      {"[pool]\nmax_size = 99999999999999T", 2, "99999999999999T"},
      {"[pool]\nmax_size = 1M", 2, "the smallest value that works is 3M"},
      {"[pool]\nmax_size = 8M\npreallocate = 9M", 3, "lower preallocate"},
      {"[pool]\n\nregion_size = 1000", 3, "region_size"},
      {"[pool]\npage_align = 4K", 2, "neither yes nor no"},
      {"[server]\ntcp_port = 65536", 2, "from 0 to 65535"},
      {"[server]\ntcp_port = 2,049", 2, "digits only"},
      {"[server]\nworkers = 18446744073709551617", 2, "out of range"},
      {"[server]\nrdma = yes", 2, "auto, required or off"},
      {"[server]\nlisten = 192.0.2.1:2049", 2, "tcp_port"},
      {"[server]\nmetrics = 2049", 2, "also serves NFS"},
      {"[server]\nstate_dir = ~/state", 2, "full path"},
      {"[rdma]\ninline_size = 1500", 2, "a multiple of 1K"},
      {"[export data]\npath = /a", 1, "[export /data]"},
      {"[export /a/../b]\npath = /a", 1, "'..'"},
      {"\n[export /a]", 2, "add path ="},
      {in_export + "[export /a/]\npath = /b", 3, "repeats line 1"},
      {in_export + "read_only = maybe", 3, "neither yes nor no"},
      {in_export + "squash = \"root", 3, "closing quote"},
      {in_export + "anon_uid = 4294967295", 3, "out of range"},
      {in_export + "no_root_squash = yes", 3, "write squash = none"},
      {in_export + "clients = 192.0.2.300", 3, "not an address"},
      {in_export + "clients = 192.0.2", 3, "not an address"},
      {in_export + "clients = 192.0.2.1-9", 3, "not an address"},
      {in_export + "clients = 192.0.2.0/33", 3, "/0 to /32"},
      {in_export + "clients = 192.0.2.0/255.0.255.0", 3, "netmask"},
      {in_export + "clients = 192.0.2.0 255.255.255.0", 3, "address/netmask"},
      {in_export + "clients = 192.0.2.*", 3, "192.0.2.0/24"},
      {in_export + "clients = 192.0.2.1; 192.0.2.2", 3, "commas"},
      {in_export + "clients = *(rw,sync)", 3, "/etc/exports"},
      {in_export + "clients = @", 3, "not an address"},
      {in_export + "anon_gid = -1", 3, "-2 for 4294967294"},
      {in_export + "mountpoint = maybe", 3, "yes, no or a full path"},
      {in_export + "/srv/a 192.0.2.0/24(rw,fsid=1)", 3, "exports_file in [server]"},
      {"\"/srv/a b\" *(ro)", 1, "exports_file in [server]"},
      {"[server]\nexports_file = yes", 2, "such as /etc/exports"},
      {"[server]\nlisten = node8.example.net", 2, "cannot resolve"},
      {in_export + "[upstream]\naddress = nas", 3, "together with the exports"},
      {"[upstream]", 1, "add address ="},
      {"[upstream]\naddress = nas:/data", 2, "host:port"},
      {"[upstream]\naddress = 127.0.0.1", 2, "this server itself"},
      {"[upstream]\naddress = nas\nmanage_gids = yes", 3, "cannot enforce manage_gids"},
      {std::string("[pool]\0", 7), 1, "not a text file"}};
  for (const Mistake& mistake : mistakes) {
    const std::vector<std::string> errors = load_text(mistake.text).errors;
    ASSERT_EQ(errors.size(), 1U) << mistake.text << "\n" << conf::join(errors, "\n");
    EXPECT_TRUE(errors[0].starts_with(fmt::format("/conf/a.conf:{}: ", mistake.line))) << errors[0];
    EXPECT_TRUE(has(errors[0], mistake.says));
  }
}

TEST(Conf, GivesAllErrorsAtOnceInTheFilesOrder) {
  const auto errors =
      load_text("[export /a]\r\n[pool]\r\nsize = 1\r\nmax_size = x\r\n", {"a=b"}).errors;
  ASSERT_EQ(errors.size(), 4U);
  EXPECT_TRUE(has(errors[0], "a.conf:1: "));
  EXPECT_TRUE(has(errors[1], "a.conf:3: "));
  EXPECT_TRUE(has(errors[2], "a.conf:4: "));
  EXPECT_TRUE(has(errors[3], "--set a=b: write section.key=value"));
}

TEST(Conf, AMissingDirectoryIsOnlyAWarning) {
  const conf::Loaded loaded = load_text("[export /a]\npath = /dev/null/a\nclients = 192.0.2.7\n");
  EXPECT_TRUE(loaded.errors.empty());
  EXPECT_TRUE(loaded.obstacles.empty());
  EXPECT_TRUE(has(conf::join(loaded.warnings), "a.conf:2: path: cannot export /dev/null/a"));
  EXPECT_TRUE(has(conf::join(loaded.warnings), "a.conf:3: clients: other machines cannot connect"));
}

TEST(Conf, WarnsOfAStateDirThatClientsCanReach) {
  const std::string text = "[export /a]\npath = /srv\n[server]\nstate_dir = ";
  EXPECT_TRUE(has(conf::join(load_text(text + "/srv/state").warnings), "set state_dir"));
  EXPECT_FALSE(has(conf::join(load_text(text + "/srv-state").warnings), "set state_dir"));
}

TEST(Conf, OverridesReplaceTheFilesValues) {
  const conf::Config config =
      config_of(kClean + "[export /v1.2]\npath = /b\n",
                {"pool.max_unused=64M", "Server.Log-Level = debug", "export.squash=all",
                 "export./v1.2.secure=yes", "export./new.path=/c"});
  EXPECT_EQ(config.pool.max_unused, 64 * kMiB);
  EXPECT_EQ(config.server.log_level, io::LogLevel::kDebug);
  ASSERT_EQ(config.exports.size(), 3U);
  EXPECT_EQ(config.exports[0].identities.squash, nfs::access::Squash::kAll);
  EXPECT_EQ(config.exports[1].identities.squash, nfs::access::Squash::kAll);
  EXPECT_FALSE(config.exports[0].secure);
  EXPECT_TRUE(config.exports[1].secure);
  EXPECT_EQ(config.exports[2].path, "/c");
}

TEST(Conf, TheTableHasEveryOptionOfThePool) {
  rdmapool::PoolSettings settings;
  std::vector<std::string_view> names;
  for (const conf::Key& key : conf::keys_of(settings)) names.push_back(key.name);
  const auto options = rdmapool::option_names();
  EXPECT_EQ(names, std::vector(options.begin(), options.end()));
}

TEST(Conf, AReloadTakesExactlyTheKeysMarkedForIt) {
  const conf::Config running = config_of("[upstream]\naddress = a\n");
  const conf::Config wanted = config_of(
      "[server]\nlisten=*\nrdma=off\nrdma_port=1\ntcp_port=2\nmount_port=3\nnlm_port=4\n"
      "portmap=off\nworkers=3\nstate_dir=/"
      "s\nmetrics_labels=all\n"
      "versions=3\nlease=9\ngrace=1\nlog_level=error\nmetrics=on\nio_uring=off\n"
      "max_connections=9\nstall_timeout=1\ndrain_timeout=1\n"
      "exports_file=/dev/null\nexports_file_manage_gids=yes\nkeytab=/k\n"
      "log_timestamps=no\naudit_log=/a\n"
      "[pool]\nstrategy=buddy\nregion_size=2M\nmax_unused=0\nmax_size=1G\npreallocate=2M\n"
      "trim_delay=0\nhuge_pages=off\nthread_cache=0\npage_align=no\n"
      "[rdma]\ncredits=2\ninline_size=1K\nshared_receive_queue=no\nremote_invalidation=no\n"
      "tos=8\nack_timeout=14\nrelaxed_ordering=no\nnuma_affinity=no\nbusy_poll=50us\n"
      "[upstream]\naddress=b\nmount_port=5\nclients=*\nsquash=all\nanon_uid=6\nanon_gid=7\n"
      "secure=yes\nreserved_port=no\nlisten=192.0.2.1\nsource_address=192.0.2.1\ncache_size=1M\n"
      "cache_trust=1\nread_only=yes\nrefuse=yes\n");
  const auto before = conf::describe(running);
  const auto after = conf::describe(wanted);
  const auto merged = conf::describe(conf::merge_reloadable(running, wanted));
  const auto named = conf::keys_needing_restart(running, wanted);
  for (size_t section = 0; section < merged.size(); ++section) {
    for (size_t i = 0; i < merged[section].settings.size(); ++i) {
      const conf::Setting& setting = merged[section].settings[i];
      if (setting.key == "numa_node") continue;  // Not every machine has a second value for it.
      const std::string key = fmt::format("{}.{}", merged[section].kind, setting.key);
      ASSERT_NE(before[section].settings[i].value.text, after[section].settings[i].value.text)
          << key;
      EXPECT_EQ(setting.value.text,
                (setting.reloadable ? after : before)[section].settings[i].value.text)
          << key;
      EXPECT_EQ(std::count(named.begin(), named.end(), key), setting.reloadable ? 0 : 1) << key;
    }
  }
}

TEST(Conf, ADamagedFileIsRefusedWithItsNameOrReadsBackAsChecked) {
  constexpr std::string_view kLetters = "[]=#;\"'\\/.,:* \t\r\n09azM\xc3\xa0";
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text = kClean;
    for (int edits = 1 + round % 3; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 2, 1, kLetters[random() % kLetters.size()]);
    }
    const conf::Loaded loaded = load_text(text);
    for (const std::string& error : loaded.errors)
      EXPECT_TRUE(error.starts_with("/conf/a.conf:")) << error;
    if (!loaded.errors.empty()) continue;
    EXPECT_EQ(checked(checked(text)), checked(text)) << text;
  }
}

}  // namespace
}  // namespace testing_server
