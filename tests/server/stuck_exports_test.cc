#include "server/stats/snapshot.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

TEST(StuckExports, AreNamedInEveryReport) {
  stats::Snapshot snapshot{.exports = nfs::local::ExportStats{.served = 2}};
  EXPECT_FALSE(has(*report::stats_table(report::stats_json(snapshot)), "Stuck"));
  EXPECT_TRUE(has(stats::prometheus_text(snapshot), "\nnfs_rdma_proxy_exports_stuck 0\n"));

  snapshot.exports->stuck.push_back({.name = "/a\"b", .seconds = 4.5, .calls = 28});
  const std::string json = report::stats_json(snapshot);
  EXPECT_TRUE(has(json, "\"stuck_exports\""));
  EXPECT_TRUE(has(*report::stats_table(json),
                  "export /a\"b has not answered for 4.5 s, and holds 28 calls"));
  const std::string metrics = stats::prometheus_text(snapshot);
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_exports_stuck 1\n"));
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_export_stuck_seconds{export=\"/a\\\"b\"} 4.5\n"));
}

}  // namespace
}  // namespace testing_server
