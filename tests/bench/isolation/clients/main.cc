// The clients of the isolation benchmark. The server has its default ports on 127.0.0.1.
//
//   isolation-clients good EXPORT MILLISECONDS   Prints the calls, their median and 99th percentile
//   isolation-clients cost EXPORT SERVER_PID     Prints the server's CPU time for a GETATTR,
//                                                and for a new connection with a MOUNT
//   isolation-clients NEIGHBOUR EXPORT           stuck, deaf, listings or connections
//
// Times are in microseconds. A neighbour prints a line when it has its handles, starts when it has
// read a line, and ends when its input does.

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "tests/bench/isolation/clients/connection.h"

namespace isolation {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr uint8_t kGoodHost = 2;
constexpr uint8_t kBadHost = 3;
constexpr uint32_t kMiB = 1 << 20;
constexpr unsigned kLongestSeconds = 60;

// One call at a time, with pauses, over enough connections to meet the neighbour on a worker. The
// calls take every path: the loop alone, io_uring, and a blocking thread.
void be_good(const std::string& name, std::chrono::milliseconds duration) {
  constexpr auto kPause = std::chrono::microseconds(200);
  const std::string root = mount(kGoodHost, name);
  std::deque<Connection> connections;
  while (connections.size() < 4) connections.emplace_back(kGoodHost);
  const std::string folder = connections[0].handle_from(look_up(root, "small"));
  const std::string file = connections[0].handle_from(look_up(folder, "file"));
  const std::vector<Call> calls{get_attributes(file), look_up(folder, "file"), read(file, 4096),
                                write(file, 4096), list(folder, 4096)};
  std::vector<double> latencies;
  for (const auto end = Clock::now() + duration; Clock::now() < end;) {
    Connection& connection = connections[latencies.size() % connections.size()];
    const auto start = Clock::now();
    require(connection.send(calls[latencies.size() % calls.size()]) && connection.receive(),
            "a call of the good client");
    latencies.push_back(Microseconds(Clock::now() - start).count());
    std::this_thread::sleep_for(kPause);
  }
  std::sort(latencies.begin(), latencies.end());
  std::printf("%zu %.0f %.0f\n", latencies.size(), latencies[latencies.size() / 2],
              latencies[latencies.size() * 99 / 100]);
}

double cpu_for_each(pid_t server, int rounds, const std::function<void()>& round) {
  const auto used = [server] {
    clockid_t clock{};
    timespec time{};
    require(clock_getcpuclockid(server, &clock) == 0 && clock_gettime(clock, &time) == 0,
            "reading CPU time");
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  const auto before = used();
  for (int done = 0; done < rounds; ++done) round();
  return Microseconds(used() - before).count() / rounds;
}

void measure_cost(const std::string& name, pid_t server) {
  constexpr int kDepth = 64;
  const Call call = get_attributes(mount(kGoodHost, name));
  Connection connection(kGoodHost);
  const double batch = cpu_for_each(server, 200, [&] {
    for (int sent = 0; sent < kDepth; ++sent) require(connection.send(call), "sending");
    for (int got = 0; got < kDepth; ++got) require(connection.receive().has_value(), "GETATTR");
  });
  const double mounting = cpu_for_each(server, 500, [&] { mount(kGoodHost, name); });
  std::printf("%.1f %.0f\n", batch / kDepth, mounting);
}

using Misdeeds = std::vector<std::function<void()>>;  // Each gets a thread.

// On a connection of its own. After a refusal it pauses, as Linux does.
std::function<void()> keep_in_flight(std::vector<Call> calls) {
  return [calls = std::move(calls)] {
    Connection connection(kBadHost);
    for (const Call& call : calls) connection.send(call);
    for (size_t next = 0;; ++next) {
      if (!connection.receive()) std::this_thread::sleep_for(std::chrono::seconds(5));
      connection.send(calls[next % calls.size()]);
    }
  };
}

Misdeeds use_stuck_export(const std::string& root) {
  Connection connection(kBadHost);
  std::vector<Call> writes;
  std::vector<Call> reads;
  std::vector<Call> creates;
  for (int index = 0; index < 100; ++index) {
    const std::string name = std::to_string(index);
    const std::string file = connection.handle_from(look_up(root, name));
    require(connection.send(write(file, 1)) && connection.receive(), "opening a file");
    writes.push_back(write(file, kMiB / 16));
    reads.push_back(read(file, kMiB / 16));
    creates.push_back(create(root, "new-" + name));
  }
  // Writes come first, since they are what can hold up io_uring.
  const auto later = [](std::vector<Call> calls) {
    return [misdeed = keep_in_flight(std::move(calls))] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      misdeed();
    };
  };
  return {keep_in_flight(writes), keep_in_flight(writes), later(creates), later(reads)};
}

Misdeeds read_no_replies(const std::string& root) {
  const Call call = read(Connection(kBadHost).handle_from(look_up(root, "large")), kMiB);
  const auto ask = [call] {
    Connection connection(kBadHost);
    for (int sent = 0; sent < 1000; ++sent) connection.send(call);
    std::this_thread::sleep_for(std::chrono::seconds(kLongestSeconds));
  };
  Misdeeds misdeeds(10, ask);
  return misdeeds;
}

Misdeeds flood_with_listings(const std::string& root) {
  const Call call = list(Connection(kBadHost).handle_from(look_up(root, "many")), 64 << 10);
  Misdeeds misdeeds(2, keep_in_flight(std::vector(128, call)));
  return misdeeds;
}

Misdeeds flood_with_connections(const std::string& root) {
  return {[call = get_attributes(root)] {
    constexpr size_t kHeld = 5000;
    const bool is_idle = sched_getscheduler(0) == SCHED_IDLE;
    std::deque<Connection> held;
    while (true) {
      held.emplace_back(kBadHost).send(call);
      if (held.size() > kHeld) held.pop_front();
      // Linux may let an idle program keep its core until the next tick.
      if (is_idle) sched_yield();
    }
  }};
}

[[noreturn]] void be_bad(const Misdeeds& misdeeds) {
  std::puts("ready");
  std::fflush(stdout);
  if (std::getchar() == EOF) std::_Exit(1);
  for (const auto& misdeed : misdeeds) std::thread(misdeed).detach();
  while (std::getchar() != EOF) {
  }
  std::_Exit(0);
}

}  // namespace
}  // namespace isolation

int main(int argc, char** argv) {
  using namespace isolation;
  const std::map<std::string, Misdeeds (*)(const std::string&)> neighbours{
      {"stuck", use_stuck_export},
      {"deaf", read_no_replies},
      {"listings", flood_with_listings},
      {"connections", flood_with_connections}};
  const std::string role = argc > 1 ? argv[1] : "";
  alarm(kLongestSeconds);
  if (argc == 4 && role == "good") {
    be_good(argv[2], std::chrono::milliseconds(std::stoi(argv[3])));
  } else if (argc == 4 && role == "cost") {
    measure_cost(argv[2], std::stoi(argv[3]));
  } else if (argc == 3 && neighbours.contains(role)) {
    be_bad(neighbours.at(role)(mount(kBadHost, argv[2])));
  } else {
    std::fputs("usage: isolation-clients good|cost|NEIGHBOUR EXPORT [NUMBER]\n", stderr);
    return 2;
  }
}
