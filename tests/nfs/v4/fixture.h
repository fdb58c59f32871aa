// NFSv4 and NFSv3 in this process, serving the scratch folder "data" as /data.
#pragma once

#include "nfs/v4/service.h"
#include "tests/nfs/v3/fixture.h"
#include "tests/nfs/v4/client.h"

namespace testing_nfs4 {

// Stands in the endpoint for a program that a restart replaces, and gives calls RDMA's limits.
class Restartable final : public rpc::Program {
 public:
  explicit Restartable(const rpc::ReplyRoom& room) : room_(room) {}

  rpc::ProgramInfo info() const override { return {100003, {4, 4}}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    call.room = room_;
    testing_nfs::Protection::current.apply_to(call);
    return program->handle(call);
  }
  void on_closed(rpc::Connection& connection) override { program->on_closed(connection); }

  std::unique_ptr<rpc::Program> program;

 private:
  const rpc::ReplyRoom& room_;
};

class Served4 : public testing_nfs::Served {
 protected:
  void SetUp() override {
    server.endpoint.add(restartable_);
    start();
    first.mount();
  }
  void TearDown() override {
    Served::TearDown();
    stop();
  }

  void start() {
    state_thread = testing_rpc::must(nfs::state::StateThread::start({}, server.blocking));
    service = testing_rpc::must(nfs::v4::Service::open(settings, *state_thread));
    store->change_point().set_share_conflict_handler(
        [this](uint64_t inode) { return service->make_way(inode); });
    restartable_.program = service->make_program(*files);
    service->begin();
  }
  void stop() {
    restartable_.program.reset();
    service.reset();
    state_thread.reset();
  }
  void restart() {
    stop();
    start();
  }

  // A second client, mounted.
  std::unique_ptr<Client> another(const std::string& name = "second",
                                  std::string_view source = "127.0.0.1") {
    auto other = std::make_unique<Client>(server.address, name, source);
    other->mount();
    return other;
  }

  void reload(std::vector<nfs::access::Export> exports) {
    testing_rpc::must(store->reload(std::move(exports)));
    service->apply_reload(std::bind_front(&nfs::local::LocalExports::serves, store.get()));
  }

  nfs::v4::Settings settings{
      .state_dir = scratch.path("state"), .identity = 7, .max_opens = 64, .max_delegations = 64};
  std::unique_ptr<nfs::state::StateThread> state_thread;
  std::unique_ptr<nfs::v4::Service> service;
  Client first{server.address, "first"};

 private:
  Restartable restartable_{room};
};

// With a lease that a test can outwait.
class ShortLease : public Served4 {
 protected:
  ShortLease() { settings.lease = std::chrono::milliseconds(400); }

  // Keeps `renewing` alive meanwhile.
  [[nodiscard]] bool eventually(Client& renewing, const std::function<bool()>& condition) {
    return server.run_until([&] {
      EXPECT_EQ(renewing.status_of({}), Status::kOk);
      server.run(io::sleep_for(std::chrono::milliseconds(5)));
      return condition();
    });
  }
};

}  // namespace testing_nfs4
