#include "io/log_queue.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "io/fd.h"
#include "io/log.h"

namespace io {
namespace {

// A pipe that is full, so that the next write waits for the reader.
class StoppedReader : public testing::Test {
 protected:
  StoppedReader() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reading = Fd(ends[0]);
    writing = Fd(ends[1]);
    const std::string filling(static_cast<size_t>(fcntl(ends[1], F_SETPIPE_SZ, 4096)), '.');
    EXPECT_EQ(write(ends[1], filling.data(), filling.size()), filling.size());
  }

  // Without the filling.
  std::string read_until(std::string_view last) {
    std::string text;
    std::array<char, 4096> block{};
    while (!text.ends_with(last)) {
      const ssize_t count = read(reading.get(), block.data(), block.size());
      if (count <= 0) break;
      text.append(block.data(), static_cast<size_t>(count));
    }
    return text.erase(0, text.find_first_not_of('.'));
  }

  std::shared_ptr<LogQueue> start_queue() {
    const auto describe_gap = [](uint64_t lines) { return fmt::format("gap of {}\n", lines); };
    return LogQueue::start(writing.get(), describe_gap, 4096);
  }

  // Lines from "0" on, and then the notice that the rest of `pushed` were dropped.
  static std::string numbers_and_gap(std::string_view got, size_t pushed) {
    std::string expected;
    size_t kept = 0;
    while (got.starts_with(expected + fmt::format("{}\n", kept))) {
      expected += fmt::format("{}\n", kept++);
    }
    EXPECT_GT(kept, 10);
    return expected + fmt::format("gap of {}\n", pushed - kept);
  }

  Fd reading;
  Fd writing;
};

TEST_F(StoppedReader, StopsNobodyAndIsToldWhatItMissed) {
  const auto queue = start_queue();
  for (int i = 0; i < 1000; ++i) queue->push(fmt::format("{}\n", i), LogQueue::Urgent::kNo);
  EXPECT_FALSE(queue->flush(Duration::zero()));
  std::string got = read_until("\n");
  while (got.find("gap") == got.npos) got += read_until("\n");
  EXPECT_EQ(got, numbers_and_gap(got, 1000));
  EXPECT_TRUE(queue->flush(std::chrono::minutes(1)));
  queue->close();
}

TEST_F(StoppedReader, StillGetsALastErrorInItsPlace) {
  const auto queue = start_queue();
  for (int i = 0; i < 1000; ++i) queue->push(fmt::format("{}\n", i), LogQueue::Urgent::kNo);
  queue->push("fatal\n", LogQueue::Urgent::kYes);
  queue->close();
  const std::string got = read_until("fatal\n");
  EXPECT_EQ(got, numbers_and_gap(got, 1000) + "fatal\n");
  EXPECT_TRUE(queue->flush(std::chrono::minutes(1)));
}

// Google Test runs suites with such names first, so the fork comes before any thread.
class LastLinesDeathTest : public StoppedReader {
 protected:
  void expect_all_lines(bool aborts) {
    constexpr size_t kLines = 2000;
    const pid_t child = fork();
    if (child == 0) {
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      dup2(writing.get(), STDERR_FILENO);
      {
        const BackgroundLog background;
        for (size_t i = 0; i < kLines; ++i) log_unlimited(LogLevel::kError, "line");
        if (aborts) std::abort();
      }
      std::_Exit(0);
    }
    writing = Fd();
    const std::string got = read_until("the end of the pipe");
    EXPECT_EQ(std::count(got.begin(), got.end(), '\n'), kLines);
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WIFSIGNALED(status) ? WTERMSIG(status) : 0, aborts ? SIGABRT : 0);
  }
};

TEST_F(LastLinesDeathTest, AreWrittenAtAnExit) { expect_all_lines(false); }
TEST_F(LastLinesDeathTest, AreWrittenAtAnAbort) { expect_all_lines(true); }

}  // namespace
}  // namespace io
