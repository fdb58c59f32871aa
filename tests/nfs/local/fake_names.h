// A name service that says what the test has told it, and can fail or keep its callers waiting.
#pragma once

#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "nfs/access/name_service.h"

namespace testing_names {

// Fill it before the first look-up.
class FakeNames final : public nfs::access::NameService {
 public:
  void add(const std::string& address, const std::string& name) {
    reverse[address].push_back(name);
    forward[name] = address;
  }

  io::Result<std::vector<std::string>> names_of(const io::Address& address) const override {
    ++look_ups;
    while (hangs) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const auto found = reverse.find(address.host_text());
    if (is_down || has_forgotten || found == reverse.end()) return failure();
    return found->second;
  }

  io::Result<std::vector<io::Address>> addresses_of(const std::string& name) const override {
    if (const auto address = io::Address::parse(name)) return std::vector{*address};
    const auto found = forward.find(name);
    if (is_down || found == forward.end()) return failure();
    return std::vector{*io::Address::parse(found->second)};
  }

  bool is_in_netgroup(const std::string& netgroup, const std::string& host) const override {
    return !is_down && (netgroups.contains({netgroup, host}) || netgroups.contains({netgroup, ""}));
  }

  std::map<std::string, std::vector<std::string>> reverse;
  std::map<std::string, std::string> forward;
  std::set<std::pair<std::string, std::string>> netgroups;  // An empty host is any.
  std::atomic<bool> hangs = false;
  std::atomic<bool> is_down = false;
  std::atomic<bool> has_forgotten = false;
  mutable std::atomic<size_t> look_ups = 0;

 private:
  io::Error failure() const { return io::Error::fixed(is_down ? EAGAIN : EHOSTUNREACH, "unknown"); }
};

}  // namespace testing_names
