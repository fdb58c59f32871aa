#pragma once

#include <fmt/core.h>

#include <csignal>
#include <memory>
#include <nlohmann/json.hpp>

#include "io/blocking_pool.h"
#include "rpc/tcp/client.h"
#include "tests/nfs/v3/scratch.h"
#include "tests/server/process/child.h"
#include "tests/server/support.h"

namespace testing_server {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};

// A server on loopback, on ports that the system chooses, with no portmapper.
class Program : public testing::Test {
 protected:
  static constexpr uint32_t kMountOk = 0;

  void SetUp() override {
    data_ = scratch_.make_folder("data");
    configure("");
  }

  void TearDown() override {
    if (!server_ || server_->has_ended()) return;
    server_->send(SIGTERM);
    EXPECT_EQ(server_->wait(), 0) << server_->errors();
  }

  std::string server_section() const {
    return fmt::format(
        "[server]\ntcp_port = 0\nmount_port = 0\nnlm_port = 0\nportmap = off\nworkers = 2\n"
        "state_dir = {}\n",
        state_dir_);
  }

  // `more` continues the export's section.
  void configure(const std::string& more) {
    scratch_.put("conf",
                 fmt::format("{}[export /data]\npath = {}\n{}", server_section(), data_, more));
  }

  Words command(const Words& words, Words wrapper = {}) const {
    wrapper.push_back(server_program());
    wrapper.insert(wrapper.end(), words.begin(), words.end());
    wrapper.insert(wrapper.end(), {"--config", scratch_.path("conf")});
    return wrapper;
  }

  static Outcome outcome_of(const Words& words) {
    Child child(words);
    const int status = child.wait();
    return {status, child.output(), child.errors()};
  }
  Outcome run(const Words& words) const { return outcome_of(command(words)); }

  void launch(const Words& words) {
    server_ = std::make_unique<Child>(words);
    if (!server_->logs("ready: ")) throw std::runtime_error("not ready: " + server_->errors());
  }
  void start(const Words& wrapper = {}) { launch(command({"serve"}, wrapper)); }

  Json stats() const {
    const Outcome outcome = run({"stats", "--json"});
    if (outcome.status != 0) throw std::runtime_error("stats: " + outcome.errors);
    return Json::parse(outcome.output);
  }

  static io::Address listener_in(const Json& stats, const std::string& service) {
    for (const Json& listener : stats.at("listeners")) {
      if (listener.at("service") == service)
        return *io::Address::parse("127.0.0.1", listener.at("port"));
    }
    throw std::runtime_error("no listener for " + service);
  }

  void reload() {
    const auto attempts = [this] {
      const Json server = stats().at("server");
      return server.at("reloads").get<int>() + server.at("failed_reloads").get<int>();
    };
    const int before = attempts();
    server_->send(SIGHUP);
    ASSERT_TRUE(eventually([&] { return attempts() > before; }));
  }

  // Whether MOUNT gives a handle for `path`.
  bool mounts(rpc::Client& client, const std::string& path) {
    rpc::XdrWriter arguments;
    arguments.string(path);
    const auto results = loop_->block_on(client.call({100005, 3, 1}, arguments.message().xdr));
    return results && rpc::XdrReader(*results).u32() == kMountOk;
  }
  bool mounts(const std::string& path) { return mounts(*connect(stats()), path); }

  static std::unique_ptr<rpc::Client> connect(const Json& stats) {
    return std::make_unique<rpc::Client>(listener_in(stats, "mount"),
                                         rpc::ClientOptions{.timeout = std::chrono::minutes(1)});
  }

  testing_nfs::Scratch scratch_;
  std::string data_;
  std::string state_dir_ = scratch_.path("state");
  io::BlockingPool blocking_;
  std::unique_ptr<io::Loop> loop_ = *io::Loop::create(blocking_, io::UseIoUring::kNo);
  std::unique_ptr<Child> server_;
};

}  // namespace testing_server
