// The three programs in this process, serving the scratch folder "data" as /data.
#pragma once

#include "nfs/local/local_exports.h"
#include "nfs/v3/acl/program.h"
#include "nfs/v3/program.h"
#include "tests/nfs/v3/client.h"
#include "tests/nfs/v3/scratch.h"

namespace testing_nfs {

// What the fixtures make each call seem to have come with.
struct Protection {
  void apply_to(rpc::Call& call) const {
    call.security = security;
    call.principal = principal;
  }

  static Protection current;

  rpc::Security security = rpc::Security::kSys;
  rpc::PrincipalId principal;
};
inline Protection Protection::current;

// Gives each call the limits that RDMA would set, and lets a test watch it being handled.
class Instrumented final : public rpc::Program {
 public:
  Instrumented(std::unique_ptr<rpc::Program> program, const rpc::ReplyRoom& room)
      : program_(std::move(program)), room_(room) {}

  rpc::ProgramInfo info() const override { return program_->info(); }
  bool needs_reply_cache(const rpc::Call& call) const override {
    return program_->needs_reply_cache(call);
  }
  io::Task<rpc::Status> handle(rpc::Call& call) override {
    call.room = room_;
    Protection::current.apply_to(call);
    is_handling = true;
    const rpc::Status status = co_await program_->handle(call);
    is_handling = false;
    co_return status;
  }

  static inline thread_local bool is_handling = false;

 private:
  const std::unique_ptr<rpc::Program> program_;
  const rpc::ReplyRoom& room_;
};

class Served : public testing::Test {
 protected:
  Served() {
    for (Instrumented& program : programs) server.endpoint.add(program);
    root = client.mount("/data");
  }
  void TearDown() override { server.stop(); }

  static nfs::access::Export export_of(std::string name, std::string path) {
    return {.name = std::move(name),
            .path = std::move(path),
            .identities = {.squash = nfs::access::Squash::kNone}};
  }

  Handle make_file(const std::string& name, std::string_view contents) {
    scratch.put("data/" + name, contents);
    return client.look_up(root, name);
  }

  Scratch scratch;
  std::unique_ptr<nfs::local::LocalExports> store = testing_rpc::must(
      nfs::local::LocalExports::open({.exports = {export_of("/data", scratch.make_folder("data"))},
                                      .state_dir = scratch.path("state")}));
  testing_rpc::TestServer server;
  std::unique_ptr<nfs::fs::FileSystem> files = store->file_system();
  nfs::v3::mount::MountTable table;
  rpc::ReplyRoom room;
  Instrumented programs[3] = {{nfs::v3::make_program(*files), room},
                              {nfs::v3::mount::make_program(*files, table), room},
                              {nfs::v3::acl::make_program(*files), room}};
  Client client{server.address};
  Handle root;
};

}  // namespace testing_nfs
