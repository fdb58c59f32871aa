// Reading conf text in tests, with no name server and no regard to this machine.
#pragma once

#include "server/conf/load.h"
#include "server/conf/sizing.h"
#include "server/conf/text.h"
#include "server/report/report.h"
#include "tests/server/support.h"

namespace testing_server {

using namespace server;

inline constexpr size_t kMiB = 1 << 20;
inline const conf::Machine kMachine{
    .processors = 4, .rdma_devices = 1, .memory = {{}, 8192 * kMiB}};

inline io::Address address(std::string_view text) { return *io::Address::parse(text); }

inline io::Result<std::vector<io::Address>> look_up_node7(std::string_view name) {
  if (name == "node7.example.net") return std::vector{address("192.0.2.7"), address("2001:db8::7")};
  return conf::invalid(fmt::format("cannot resolve '{}'", name));
}

inline conf::Loaded load_text(std::string_view text, std::vector<std::string> overrides = {}) {
  return conf::parse(text, {.file = "/conf/a.conf", .overrides = std::move(overrides)},
                     look_up_node7);
}

inline conf::Config config_of(std::string_view text, std::vector<std::string> overrides = {}) {
  const conf::Loaded loaded = load_text(text, std::move(overrides));
  EXPECT_EQ(conf::join(loaded.errors, "\n"), "") << text;
  return loaded.config;
}

// What `check` prints.
inline std::string checked(std::string_view text) {
  const conf::Config config = conf::resolve_auto(config_of(text), kMachine);
  return report::settings_text(config, conf::Budget::of(config, kMachine));
}

}  // namespace testing_server
