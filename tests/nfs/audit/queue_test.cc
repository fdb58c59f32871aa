#include "rpc/audit/queue.h"

#include <gtest/gtest.h>

namespace rpc::audit {
namespace {

Event write_from(const char* host, std::string name = "file") {
  return {.client = io::Address::parse(host),
          .operation = "write",
          .place = {.name = std::move(name)},
          .bytes = 10};
}

TEST(AuditQueue, RepeatsComeAsOneSumWhenTheWindowEnds) {
  Queue queue({.window = std::chrono::milliseconds(1)});
  for (int count = 0; count < 4; ++count) queue.add_repeating(write_from("192.0.2.1"));
  queue.add_repeating(write_from("192.0.2.2"));
  std::vector<uint64_t> bytes;
  while (bytes.size() < 3) {
    for (const Event& event : queue.take().events) bytes.push_back(event.bytes.value_or(0));
  }
  EXPECT_EQ(bytes, (std::vector<uint64_t>{10, 10, 30}));
}

TEST(AuditQueue, AFloodLosesItsOwnEventsAndEachIsCounted) {
  constexpr size_t kBytes = 100 * sizeof(Event);
  Queue queue({.bytes = kBytes});
  for (int count = 0; count < 1000; ++count) queue.add(write_from("192.0.2.1"));
  queue.add(write_from("192.0.2.2"));
  const Queue::Batch batch = queue.take();
  EXPECT_LE(batch.events.size(), 51);
  EXPECT_EQ(batch.events.size() + batch.lost, 1001);
  EXPECT_EQ(batch.events.back().client->host_text(), "192.0.2.2");

  for (int host = 1; host < 250; ++host) {
    queue.add(write_from(("192.0.2." + std::to_string(host)).c_str()));
  }
  EXPECT_LE(queue.take().events.size(), 100);
}

TEST(AuditQueue, EndlessDifferentFailuresBecomeOneLine) {
  Queue queue({.window = std::chrono::hours(1), .distinct_failures = 10});
  for (int count = 0; count < 1000; ++count) {
    Event event = write_from("192.0.2.1", std::to_string(count));
    event.result = "EACCES";
    queue.add_repeating(std::move(event));
  }
  queue.flush();
  const Queue::Batch batch = queue.take();
  ASSERT_EQ(batch.events.size(), 12);
  EXPECT_EQ(batch.events.back().count, 989);
}

}  // namespace
}  // namespace rpc::audit
