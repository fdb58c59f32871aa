#include <gtest/gtest.h>

#include <random>

#include "rpc/dispatch/load/load_meter.h"

namespace rpc {
namespace {

using namespace std::chrono_literals;

std::map<std::string, uint64_t> calls_by_name(const LoadTable& table, LoadKind kind) {
  std::map<std::string, uint64_t> calls;
  for (const LoadTotal& row : table.totals(kind)) calls[row.name] = row.load.calls;
  return calls;
}

class LoadMeters : public testing::Test {
 protected:
  using Calls = std::map<std::string, uint64_t>;

  static void call(LoadMeter& meter, const char* client, std::string_view export_name = {},
                   bool is_stranger = false) {
    const ConnectionRows rows = meter.rows_for(*io::Address::parse(client), is_stranger, {});
    CallActivity activity;
    meter.begin(activity, rows, 7, 100);
    if (!export_name.empty()) {
      activity.note_export(std::hash<std::string_view>()(export_name), export_name);
    }
    meter.end(activity, 3us, 10, export_name.empty());
  }

  std::shared_ptr<LoadTable> table_ = std::make_shared<LoadTable>(2);
  LoadMeter first_{table_};
  LoadMeter second_{table_};
};

TEST_F(LoadMeters, ARowAddsUpAllWorkers) {
  call(first_, "192.0.2.1", "/a");
  call(second_, "192.0.2.1");
  const std::vector<LoadTotal> clients = table_->totals(LoadKind::kClient);
  ASSERT_EQ(clients.size(), 1U);
  EXPECT_EQ(clients[0].load, (Load{2, 1, 200, 20, 6000}));
  EXPECT_EQ(clients[0].latency[2], 2U);
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kExport), (Calls{{"/a", 1}, {"none", 1}}));
}

TEST_F(LoadMeters, NamesPastTheBoundShareOneRowOnEveryWorker) {
  const ConnectionRows one = first_.rows_for(*io::Address::parse("192.0.2.1"), false, {});
  const ConnectionRows two = second_.rows_for(*io::Address::parse("192.0.2.2"), false, {});
  call(first_, "192.0.2.1", "/a");
  call(second_, "192.0.2.2", "/b");
  call(first_, "192.0.2.3", "/c");
  call(second_, "192.0.2.4", "/d");
  call(first_, "192.0.2.2", "/b");
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kClient),
            (Calls{{"192.0.2.1", 1}, {"192.0.2.2", 2}, {"other", 2}}));
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kExport), (Calls{{"/a", 1}, {"/b", 2}, {"other", 2}}));
}

TEST_F(LoadMeters, TheClientThatLeftFirstIsForgottenFirst) {
  call(first_, "198.51.100.1", {}, true);
  call(first_, "192.0.2.1");
  call(first_, "192.0.2.2");
  call(second_, "192.0.2.2");
  call(second_, "192.0.2.1");
  call(first_, "192.0.2.3");
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kClient),
            (Calls{{"192.0.2.1", 2}, {"192.0.2.3", 1}, {"gone", 2}, {"other", 1}}));
  call(first_, "192.0.2.2");
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kClient),
            (Calls{{"192.0.2.2", 1}, {"192.0.2.3", 1}, {"gone", 4}, {"other", 1}}));
}

TEST_F(LoadMeters, StrangersUseUpNoNames) {
  for (const char* stranger : {"198.51.100.1", "198.51.100.2"}) call(first_, stranger, {}, true);
  call(first_, "192.0.2.1");
  EXPECT_EQ(calls_by_name(*table_, LoadKind::kClient), (Calls{{"192.0.2.1", 1}, {"other", 2}}));
}

TEST_F(LoadMeters, ACallThatBeganBeforeAnyoneWatchedIsSeen) {
  const ConnectionRows rows = first_.rows_for(*io::Address::parse("192.0.2.1"), false, "nas");
  std::array<CallActivity, 3> calls;
  for (uint32_t uid = 0; uid < calls.size(); ++uid) first_.begin(calls[uid], rows, uid, 0);
  calls[1].note_operation("WRITE");
  calls[1].note_file(as_bytes("handle"));
  first_.end(calls[0], 1us, 0, false);

  LoadWindow window;
  first_.watch(window);
  EXPECT_EQ(first_.running_calls(), 2U);
  const std::vector<RunningCall> oldest = first_.oldest_calls(1);
  ASSERT_EQ(oldest.size(), 1U);
  EXPECT_EQ(oldest[0].operation, "WRITE");
  EXPECT_EQ(oldest[0].origin.target->name, "nas");
  first_.end(calls[1], 1us, 0, false);
  window.unlink();
  first_.end(calls[2], 1us, 0, false);

  EXPECT_TRUE(window.origins.entries().empty());
  ASSERT_EQ(window.files.entries().size(), 1U);
  EXPECT_EQ(window.files.entries()[0].key.origin.uid, 1U);
  EXPECT_EQ(window.files.entries()[0].key.file.text(), "handle");
}

TEST(HeavyHitters, ALateHeavyKeyOutlastsAScanAndNothingIsLost) {
  constexpr uint64_t kHeavy = 0x1234'5678'9abc'def0;
  constexpr uint64_t kScanned = 100'000;
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): seeded, so that it repeats.
  HeavyHitters<uint64_t> table;
  const auto* const storage = table.entries().data();
  uint64_t all = 0;
  const auto count = [&all](const auto& displaced) { all += displaced.load.calls; };
  for (uint64_t i = 0; i < kScanned; ++i) {
    const uint64_t key = random();
    table.add(key, key, {.calls = 1}, count);
    if (i >= kScanned / 2 && i % 50 == 0) table.add(kHeavy, kHeavy, {.calls = 1}, count);
  }
  uint64_t of_heavy = 0;
  for (const auto& entry : table.entries()) {
    all += entry.load.calls;
    if (entry.key == kHeavy) of_heavy += entry.load.calls;
  }
  EXPECT_EQ(all, kScanned + 1000);
  EXPECT_GE(of_heavy, 990U);
  EXPECT_LE(of_heavy, 1000U);
  EXPECT_EQ(table.entries().data(), storage);
}

}  // namespace
}  // namespace rpc
