#include <clocale>
#include <fstream>
#include <sstream>

#include "io/log.h"
#include "nfs/proxy/call_summary.h"
#include "nfs/v4/operations/table.h"
#include "server/conf/process_memory.h"
#include "server/report/report.h"
#include "server/report/top_json.h"
#include "server/run/sampler.h"
#include "server/stats/snapshot.h"
#include "server/top/cells.h"
#include "server/top/layout.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

class InUtf8 : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr); }
  void TearDown() override { std::setlocale(LC_CTYPE, "C"); }
};

TEST_F(InUtf8, ACellIsAsWideAsAskedAndKeepsBothEnds) {
  EXPECT_EQ(top::cell("/data/a", 9), "/data/a  ");
  EXPECT_EQ(top::cell("/data/some/long/way/file", 14), "/dat..way/file");
  EXPECT_EQ(top::cell("日本語", 7), "日本語 ");
  EXPECT_EQ(top::cell("日本語の名前", 9), "日..名前 ");
  EXPECT_EQ(top::cell("e\u0301", 2), "e\u0301 ");
  EXPECT_EQ(top::cell("abc", 1), ".");
}

TEST_F(InUtf8, NoControlSequenceReachesACell) {
  EXPECT_EQ(top::cell("\x1b[2J\n\x7f", 15), R"(\x1b[2J\x0a\x7f)");
  EXPECT_EQ(top::cell(io::printable("a\\\n"), 9), R"(a\x5c\x0a)");
  EXPECT_EQ(top::cell("\xc2\x9b\x9b\xff", 16), R"(\xc2\x9b\x9b\xff)");
  EXPECT_EQ(top::cell(std::string{'\xe2', '\x80', '\xae', '\0'}, 16), R"(\xe2\x80\xae\x00)");
  std::setlocale(LC_CTYPE, "C");
  EXPECT_EQ(top::cell("é", 8), R"(\xc3\xa9)");
}

TEST(Top, NumbersFitTheirColumns) {
  for (double number = 0.01; number < 1e18; number *= 1.003) {
    ASSERT_LE(top::short_count(number).size(), 5U) << number;
    ASSERT_LE(top::short_size(number).size(), 5U) << number;
    ASSERT_LE(top::short_time(number * 1e-9).size(), 6U) << number;
  }
  EXPECT_EQ(top::short_count(12'345), "12.3k");
  EXPECT_EQ(top::short_size(4096), "4.00K");
  EXPECT_EQ(top::short_time(0.0012), "1.2ms");
}

// Client N makes N calls on a file of its own as user N, on each of two workers. Client 1 fails.
stats::Sample sample_of_crowd(uint32_t clients, const stats::SampleRequest& request) {
  const auto table = std::make_shared<rpc::LoadTable>(5);
  std::vector<std::unique_ptr<stats::WorkerSample>> workers;
  std::array<rpc::LoadMeter, 2> meters{rpc::LoadMeter(table), rpc::LoadMeter(table)};
  for (rpc::LoadMeter& meter : meters) {
    meter.watch(workers.emplace_back(std::make_unique<stats::WorkerSample>())->window);
    for (uint32_t n = 1; n <= clients; ++n) {
      const auto rows =
          meter.rows_for(*io::Address::parse(fmt::format("192.0.2.{}", n)), false, {});
      for (uint32_t made = 0; made < n; ++made) {
        rpc::CallActivity call;
        meter.begin(call, rows, n, 100);
        call.note_export(1, "/data");
        call.note_file(rpc::as_bytes(std::to_string(n)));
        call.note_operation("READ");
        workers.back()->oldest_calls = meter.oldest_calls(1);
        meter.end(call, std::chrono::microseconds(50), 1000, n == 1);
      }
    }
  }
  stats::Sample sample{.seconds = 1};
  stats::summarize(sample, workers, request, [](std::string_view handle) {
    return nfs::local::FilePlace{fmt::format("/data/\x1b]0;\xc2\x9b{}", handle)};
  });
  return sample;
}

TEST(Top, TheBusiestComeFirstAndEachListAddsUp) {
  const stats::Sample sample = sample_of_crowd(30, {.rows = 3});
  EXPECT_EQ(sample.total, (rpc::Load{930, 2, 93'000, 930'000, 46'500'000}));
  EXPECT_EQ(sample.clients.at(0).subject.name, "192.0.2.30");
  EXPECT_EQ(sample.clients.at(0).load.calls, 60U);
  EXPECT_EQ(sample.clients.at(3).subject.name, "other");
  EXPECT_EQ(sample.users.at(0).subject.uid, 30U);
  EXPECT_TRUE(sample.files.at(0).subject.name.ends_with("30"));
  ASSERT_EQ(sample.exports.size(), 1U);
  EXPECT_EQ(sample.exports[0].subject.client, "192.0.2.30");
  for (const auto* rows : {&sample.clients, &sample.exports, &sample.users, &sample.files}) {
    rpc::Load sum;
    for (const stats::SampleRow& row : *rows) sum += row.load;
    EXPECT_EQ(sum, sample.total);
  }
  const auto by_errors = sample_of_crowd(30, {.rows = 3, .order = stats::Order::kErrors});
  EXPECT_EQ(by_errors.clients.at(0).subject.name, "192.0.2.1");
}

TEST(Top, AClientThatScansMoreFilesThanFitKeepsAllItsCalls) {
  constexpr uint64_t kFiles = 5 * rpc::HeavyHitters<rpc::FileUse>::kMostEntries;
  rpc::LoadMeter meter(std::make_shared<rpc::LoadTable>());
  std::vector<std::unique_ptr<stats::WorkerSample>> workers;
  meter.watch(workers.emplace_back(std::make_unique<stats::WorkerSample>())->window);
  const auto rows = meter.rows_for(*io::Address::parse("192.0.2.1"), false, "nas");
  for (uint64_t n = 0; n < kFiles; ++n) {
    rpc::CallActivity call;
    meter.begin(call, rows, 0, 100);
    call.note_file(rpc::as_bytes(fmt::format("handle {:06}", n)));
    meter.end(call, {}, 100, false);
  }
  stats::Sample sample;
  stats::summarize(sample, workers, {}, nullptr);
  EXPECT_EQ(sample.total.calls, kFiles);
  EXPECT_EQ(sample.clients.at(0).load.calls, kFiles);
  EXPECT_EQ(sample.files.at(0).load.calls, 1U);
}

TEST(Top, AnUpstreamMayBeCalledOther) {
  rpc::LoadMeter meter(std::make_shared<rpc::LoadTable>());
  std::vector<std::unique_ptr<stats::WorkerSample>> workers;
  meter.watch(workers.emplace_back(std::make_unique<stats::WorkerSample>())->window);
  const auto rows = meter.rows_for(*io::Address::parse("192.0.2.1"), false, "other");
  rpc::CallActivity call;
  meter.begin(call, rows, 0, 100);
  meter.end(call, {}, 100, false);
  stats::Sample sample;
  stats::summarize(sample, workers, {}, nullptr);
  EXPECT_EQ(sample.exports.at(0).subject.name, "upstream other");
}

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

TEST(Top, APageFitsEveryScreenAndHasNoControls) {
  stats::Sample sample = sample_of_crowd(30, {});
  sample.stuck_exports = {"/\x1b[1m"};
  sample.users[0].subject.user = "\a";
  sample.cache.size_bytes = sample.pool.waits = 1;
  for (const size_t columns : {1, 56, 77, 78, 80, 110, 300}) {
    for (const size_t lines : {0, 1, 7, 23, 40, 200}) {
      const auto page = top::lay_out(sample, {columns, lines});
      EXPECT_LE(page.size(), lines);
      for (const top::Line& line : page) {
        EXPECT_LE(line.text.size(), std::max(columns, top::kFewestColumns)) << line.text;
        EXPECT_TRUE(is_plain_ascii(line.text)) << line.text;
      }
    }
  }
  std::string text;
  for (const top::Line& line : top::lay_out(sample, {80, 23})) text += line.text + "\n";
  for (const char* part : {"\n192.0.2.30 ", "\n/data ", "\n\\x07 (30) ", "\nFILE ", " READ "}) {
    EXPECT_TRUE(has(text, part));
  }
}

TEST(Top, JsonKeepsASampleAndIsSafeToPrint) {
  const stats::Sample sample = sample_of_crowd(4, {.rows = 2});
  const auto read = report::sample_from(report::top_answer(sample));
  ASSERT_TRUE(read);
  EXPECT_EQ(read->files.at(0).subject.place.path, sample.files[0].subject.place.path);
  std::string line = report::top_json_line(*read);
  EXPECT_EQ(line, report::top_json_line(sample));
  line.pop_back();
  EXPECT_TRUE(is_plain_ascii(line));
  EXPECT_STREQ(report::sample_from(report::top_refusal("no")).error().message(), "no");
  for (const char* bad : {"", "[]", "{}", R"({"seconds": 1, "files": [{"calls": "x"}]})"}) {
    EXPECT_FALSE(report::sample_from(bad)) << bad;
  }
}

TEST(Top, ARequestIsBounded) {
  EXPECT_EQ(stats::SampleRequest::parse("top 500 3 time\n\n")->text(), "top 500 3 time\n\n");
  for (const char* bad :
       {"top", "top 15001 3 load", "top -1 3 load", "top 1 1001 load", "top 1 1 x"}) {
    EXPECT_FALSE(stats::SampleRequest::parse(bad)) << bad;
  }
}

TEST(Top, TheMemoryBoundHasRoomForEachWorkersRowsAndWindows) {
  const auto bound = [](uint32_t workers) {
    conf::Config config;
    config.server.workers = workers;
    for (const auto& [key, label, bytes] : conf::ProcessMemory::of(config, 1024, 1, 0, 0).terms) {
      if (key == "statistics_bytes") return bytes;
    }
    return size_t{0};
  };
  using Files = rpc::HeavyHitters<rpc::FileUse>;
  using Origins = rpc::HeavyHitters<rpc::Origin>;
  const size_t watcher = Files::kMostEntries * sizeof(Files::Entry) +
                         Origins::kMostEntries * sizeof(Origins::Entry) +
                         stats::SampleRequest::kMostRows * sizeof(rpc::RunningCall);
  const size_t rows = 3 * rpc::LoadTable::kMaxNames * sizeof(rpc::LoadRow);
  // As much again is for the maps that find and merge them.
  EXPECT_GE(bound(3) - bound(2), 2 * (rows + server::run::Sampler::kMaxWatchers * watcher));
}

TEST(Stats, ProxiedAndServedOperationsHaveTheSameNames) {
  for (const nfs::v4::Operation& operation : nfs::v4::served_operations()) {
    EXPECT_EQ(nfs::proxy::operation_names()[operation.number], operation.name);
  }
}

TEST(Stats, TheReferenceHasEveryFigureWithItsKind) {
  std::ostringstream page;
  page << std::ifstream("docs/reference/statistics.md").rdbuf();
  std::vector<stats::Figure> figures =
      stats::figures_of(stats::Snapshot{.exports = nfs::local::ExportStats(),
                                        .locks = nfs::v3::nlm::Stats(),
                                        .nfs4 = nfs::v4::Stats(),
                                        .kerberos = rpc::gss::Stats(),
                                        .upstream = nfs::proxy::Stats()});
  std::ranges::copy(stats::figures_of(stats::Upstream()), std::back_inserter(figures));
  const std::string text = page.str();
  for (const stats::Figure& figure : figures) {
    const size_t start = std::min(text.find(fmt::format("## `{}`", figure.group)),
                                  text.find(fmt::format(" and `{}`\n", figure.group)));
    ASSERT_NE(start, text.npos) << figure.group;
    const bool counts = figure.kind == stats::Figure::Kind::kCounter;
    EXPECT_TRUE(has(text.substr(start, text.find("\n## ", start) - start),
                    fmt::format("| `{}` | {} |", figure.name, counts ? "counter" : "gauge")));
  }
}

TEST(StatsTable, LoadIsByRateAndTheRestIsOneRow) {
  stats::Snapshot snapshot{.uptime_seconds = 1};
  for (uint64_t n = 1; n <= 22; ++n) {
    snapshot.load.clients.push_back({fmt::format("192.0.2.{}", n), {.calls = 1000 - n}});
  }
  snapshot.load.clients.push_back({"other", {.calls = 1}});
  const std::string earlier = report::stats_json(snapshot);
  snapshot.uptime_seconds = 2;
  for (size_t i = 0; i < 23; ++i) snapshot.load.clients[i].load.calls += i + 1;
  const std::string table = *report::stats_table(report::stats_json(snapshot), earlier);
  EXPECT_TRUE(has(table, fmt::format("MEAN\n{:<26}{:>10}", "192.0.2.22", "22.0")));
  EXPECT_TRUE(has(table, fmt::format("\n{:<26}{:>10}", "other", "26.0")));
}

TEST(StatsTable, ForgettingAClientIsNoLoad) {
  stats::Snapshot snapshot{.uptime_seconds = 1};
  snapshot.load.clients = {{"192.0.2.1", {.calls = 500}}};
  const std::string earlier = report::stats_json(snapshot);
  snapshot.uptime_seconds = 2;
  snapshot.load.clients = {{"192.0.2.2", {.calls = 3}}, {"gone", {.calls = 500}}};
  const std::string table = *report::stats_table(report::stats_json(snapshot), earlier);
  EXPECT_TRUE(has(table, fmt::format("MEAN\n{:<26}{:>10}", "192.0.2.2", "3.0")));
  EXPECT_FALSE(has(table, "500"));
}

}  // namespace
}  // namespace testing_server
