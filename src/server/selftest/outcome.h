// What the self-test found on one device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace server::selftest {

struct Speed {
  double read_bytes_per_second = 0;
  double write_bytes_per_second = 0;
  double median_round_trip_seconds = 0;
};

struct Outcome {
  bool passed() const { return tested && problem.empty() && wrong_bytes == 0; }

  std::string device;
  std::string provider;
  std::string address;
  std::vector<std::string> features;
  bool tested = true;
  std::string problem;  // Why it failed, wrong bytes apart, or why it was not tested.
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t wrong_bytes = 0;
  std::vector<std::pair<std::string, uint64_t>> calls_by_form;
  std::optional<Speed> speed;
};

// At least one was tested, and all of those passed.
bool all_passed(const std::vector<Outcome>& outcomes);

}  // namespace server::selftest
