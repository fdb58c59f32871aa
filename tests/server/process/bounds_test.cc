// What one host, one log reader or one broken answer cannot do to the whole process.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>

#include "tests/server/process/fixture.h"

namespace testing_server {
namespace {

TEST_F(Program, OneHostCannotTakeEveryDescriptor) {
  configure("clients = 127.0.0.0/8\n");
  start({"prlimit", "--nofile=256:256"});
  const io::Address address = listener_in(stats(), "nfs");
  std::vector<io::Fd> idle;
  while (idle.size() < 300) {
    const io::Fd& fd = idle.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(::connect(fd.get(), address.raw(), address.raw_size()), 0);
  }
  rpc::Client other(
      address, {.timeout = std::chrono::seconds(20), .source = io::Address::parse("127.0.0.2")});
  ASSERT_TRUE(mounts(other, "/data"));
  EXPECT_LE(stats()["tcp"]["connections"], 256 / 4);
}

TEST_F(Program, ALogReaderThatStopsDoesNotStopTheServer) {
  const std::string path = scratch_.path("log");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const io::Fd pipe(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  std::string log;
  const auto logs = [&](std::string_view text) {
    return eventually([&] {
      std::array<char, 65536> block{};
      log.append(block.data(), std::max<ssize_t>(read(pipe.get(), block.data(), block.size()), 0));
      return log.find(text) != log.npos;
    });
  };
  server_ = std::make_unique<Child>(command({"serve"}, {"sh", "-c", R"(exec "$@" 2>"$0")", path}));
  ASSERT_TRUE(logs("ready: "));
  const std::string filling(4096, '\n');
  while (write(pipe.get(), filling.data(), filling.size()) > 0) {
  }
  rpc::Client client(listener_in(stats(), "mount"), {.timeout = std::chrono::seconds(20)});
  EXPECT_TRUE(mounts(client, "/data"));
  server_->send(SIGTERM);
  EXPECT_TRUE(logs("stopped, with an empty pool"));
  EXPECT_TRUE(has(log, "127.0.0.1 mounts /data"));
  EXPECT_EQ(server_->wait(), 0);
}

TEST_F(Program, AReloadThatGetsNoAnswerFailsAndSendsNoSignal) {
  scratch_.make_folder("state");
  const io::Fd folder(open(state_dir_.c_str(), O_PATH | O_CLOEXEC));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/control", folder.get())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  const io::Fd control(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  ASSERT_EQ(bind(control.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(control.get(), 1), 0);

  Child bystander({"sleep", "600"});
  Child reloading(command({"reload"}, {"env", fmt::format("MAINPID={}", bystander.pid())}));
  ASSERT_TRUE(eventually(
      [&] { return static_cast<bool>(io::Fd(accept(control.get(), nullptr, nullptr))); }));
  EXPECT_EQ(reloading.wait(), 1);
  EXPECT_FALSE(has(reloading.errors(), "SIGHUP")) << reloading.errors();
  EXPECT_FALSE(bystander.has_ended());
}

TEST_F(Program, CheckBoundsTheWholeProcessByTheLimitsThatItWillHave) {
  const auto budget_with = [&](const std::string& max_size) {
    const Words words{"check", "--json", "--set", "pool.max_size=" + max_size};
    return Json::parse(outcome_of(command(words, {"prlimit", "--nofile=1024:1024"})).output)
        .at("budget");
  };
  const Json budget = budget_with("8M");
  EXPECT_EQ(budget.at("tcp_connections"), 256);
  EXPECT_EQ(budget.at("process").at("catalog_bytes"), 256 << 20);
  size_t sum = 0;
  for (const Json& term : budget.at("process")) sum += term.get<size_t>();
  EXPECT_EQ(budget.at("process_bytes"), sum);
  EXPECT_GE(budget_with("108M").at("process_bytes"), sum + (100 << 20));
  EXPECT_TRUE(has(run({"check"}).output, "# The whole process takes at most "));
}

}  // namespace
}  // namespace testing_server
