#include "rpc/audit/queue.h"

#include <gtest/gtest.h>

#include "tests/nfs/heap_in_use.h"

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

TEST(AuditQueue, AFloodLeavesAnotherHostItsNamesAndItsSums) {
  for (const char* result : {"EACCES", "ok"}) {
    SCOPED_TRACE(result);
    Queue queue(
        {.bytes = 200 * sizeof(Event), .window = std::chrono::hours(1), .distinct_failures = 10});
    const auto add = [&](const char* host, std::string name) {
      Event event = write_from(host, std::move(name));
      event.result = result;
      queue.add_repeating(std::move(event));
    };
    for (int count = 0; count < 1000; ++count) add("192.0.2.1", std::to_string(count));
    queue.take();
    for (int count = 0; count < 5; ++count) add("192.0.2.2", "secret");
    const Queue::Batch batch = queue.take();
    ASSERT_EQ(batch.events.size(), 1);
    EXPECT_EQ(batch.events[0].place.name, "secret");
  }
}

// One batch is with a writer that has stalled, and the queue fills again behind it.
TEST(AuditQueue, ItsHeapStaysWithinWhatCheckCounts) {
  const QueueLimits limits{.bytes = 1 << 20, .window = std::chrono::hours(1)};
  for (const size_t name_bytes : {0, 16, 4000}) {
    const size_t before = testing_nfs::heap_in_use();
    Queue queue(limits);
    const auto fill = [&] {
      for (int count = 0; count < 4000; ++count) {
        const std::string host = "2001:db8::" + std::to_string(count);
        const Event event = write_from(host.c_str(), std::string(name_bytes, 'x'));
        for (int twice = 0; twice < 2; ++twice) queue.add_repeating(event);
      }
    };
    fill();
    queue.flush();
    const Queue::Batch stalled = queue.take();
    ASSERT_GT(stalled.lost, 0);
    fill();
    EXPECT_LE(testing_nfs::heap_in_use(), before + limits.most_heap_bytes()) << name_bytes;
  }
}

}  // namespace
}  // namespace rpc::audit
