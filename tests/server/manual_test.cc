// Keeps the manual and the examples true. It runs at the top of the tree.
#include <fstream>
#include <sstream>

#include "server/conf/keys.h"
#include "server/stats/snapshot.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

std::string file_text(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_NE(text.str(), "") << "cannot read " << path;
  return text.str();
}

// From `start` up to the next `end`.
std::string part_of(const std::string& text, const std::string& start, std::string_view end) {
  const size_t from = text.find(start);
  if (from == std::string::npos) return "";
  return text.substr(from, text.find(end, from + start.size()) - from);
}

TEST(Manual, EveryKeyIsDocumentedWithItsDefaultAndWhetherItReloads) {
  const std::string page = file_text("docs/configuration.md");
  const std::string man = replaced(file_text("packaging/nfs-rdma-proxy.conf.5.in"), "\\-", "-");
  const std::string examples = file_text("conf/exports.conf") + file_text("conf/proxy.conf");
  for (const conf::Section& section : conf::describe_defaults()) {
    const std::string table = part_of(page, fmt::format("\n## [{}", section.kind), "\n## ");
    const std::string list = part_of(man, fmt::format("\n.SS [{}", section.kind), "\n.S");
    const std::string example = part_of(examples, fmt::format("\n[{}", section.kind), "\n[");
    for (const auto& [key, value, reloadable] : section.settings) {
      const std::string shown = value.text.empty() ? "" : fmt::format("`{}`", value.text);
      EXPECT_TRUE(has(table, fmt::format("| `{}` | {} | {} |", key, shown.empty() ? "none" : shown,
                                         reloadable ? "yes" : "no")));
      EXPECT_TRUE(has(list, fmt::format(".B {} = {}", key, value.text)));
      EXPECT_TRUE(has(example, fmt::format("{} = ", key)));
    }
  }
}

TEST(Manual, TheExamplesAreValidAndTheirCommentsShowTheDefaults) {
  for (const char* path : {"conf/exports.conf", "conf/proxy.conf"}) {
    const std::string text = file_text(path) + "[server]\nstate_dir = /state\n";
    std::string uncommented = replaced(text, "\n#state_dir", "\n# state_dir");
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      uncommented = replaced(uncommented, std::string("\n#") + letter, std::string("\n") + letter);
    }
    EXPECT_NE(uncommented, text);
    EXPECT_EQ(checked(uncommented), checked(text));
  }
}

TEST(Manual, ItsConfFilesAreValid) {
  constexpr std::string_view kFence = "```ini\n";
  for (const char* path : {"docs/configuration.md", "docs/pool-sizing.md", "docs/operating.md",
                           "docs/proxy.md", "docs/read-cache.md", "docs/kerberos.md"}) {
    const std::string page = file_text(path);
    EXPECT_TRUE(has(page, kFence));
    for (size_t at = page.find(kFence); at != page.npos; at = page.find(kFence, at)) {
      at += kFence.size();
      config_of(page.substr(at, page.find("```", at) - at));
    }
  }
}

TEST(Manual, ItsMemoryBudgetIsWhatCheckPrints) {
  const std::string text = checked("[server]\nworkers = 2\n[pool]\nmax_size = 64M\n");
  EXPECT_TRUE(has(file_text("docs/pool-sizing.md"), text.substr(text.find("# Memory budget"))));
}

TEST(Manual, TheExampleAlertsUseOnlyMetricsThatExist) {
  stats::Snapshot snapshot{.locks = nfs::v3::nlm::Stats(),
                           .upstream = nfs::proxy::Stats(),
                           .upstreams = {stats::Upstream()}};
  const std::string metrics = stats::prometheus_text(snapshot);
  const std::string alerts = replaced(file_text("conf/prometheus-alerts.yml"), "_bucket", "");
  size_t used = 0;
  for (size_t at = 0; (at = alerts.find("nfs_rdma_proxy_", at + 1)) != alerts.npos; ++used) {
    const size_t end = alerts.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at);
    EXPECT_TRUE(has(metrics, fmt::format("# TYPE {} ", alerts.substr(at, end - at))));
  }
  EXPECT_GT(used, 0U);
}

}  // namespace
}  // namespace testing_server
