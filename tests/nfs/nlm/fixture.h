// The lock service on a scratch export, with stand-ins for statd, sm-notify and a client's own
// lock manager. The client is 127.0.0.2, and a second one, which has no lock manager, 127.0.0.3.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "io/file.h"
#include "nfs/local/local_exports.h"
#include "nfs/state/state_thread.h"
#include "nfs/v3/nlm/protocol.h"
#include "nfs/v3/nlm/service.h"
#include "nfs/v3/nlm/status_monitor.h"
#include "rpc/udp/listener.h"
#include "tests/rpc/portmap/portmap_fixture.h"

namespace nfs::v3::nlm {

using namespace testing_rpc;

class FakeStatd final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kStatusProgram, {1, 1}, "statd"}; }

  io::Task<rpc::Status> handle(rpc::Call& call) override {
    while (stalls) co_await io::sleep_for(std::chrono::milliseconds(1));
    const uint32_t number = call.header.procedure.number;
    rpc::XdrReader in = call.arguments();
    const std::string client(in.string(100));
    in.string(100);
    in.fixed(12);
    if (number == 2) watched[client] = rpc::as_text(in.fixed(sizeof(MonitorCookie)));
    if (number == 3) watched.erase(client);
    call.reply.u64(0);
    co_return running ? rpc::Status::kSuccess : rpc::Status::kProgramUnavailable;
  }

  bool running = true;
  bool stalls = false;
  std::map<std::string, std::string> watched;  // Each client's cookie.
};

class FakeLockd final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProgram, {kVersion, kVersion}, "lockd"}; }

  io::Task<rpc::Status> handle(rpc::Call& call) override {
    const auto operation = static_cast<Operation>(call.header.procedure.number);
    transports.insert(call.connection().transport());
    rpc::XdrReader in = call.arguments();
    if (!basic_form(operation)) {
      const std::string cookie = decode_cookie(in);
      results.emplace_back(operation, cookie, static_cast<LockStatus>(in.u32()));
      co_return rpc::Status::kNoReply;
    }
    grants.push_back(decode_request(in, operation));
    encode_answer(call.reply, grants.back(), {status});
    co_return std::exchange(loses_next_answer, false) ? rpc::Status::kDisconnect
                                                      : rpc::Status::kSuccess;
  }

  LockStatus status = LockStatus::kGranted;
  bool loses_next_answer = false;
  std::set<rpc::Transport> transports;
  std::vector<LockArguments> grants;
  std::vector<std::tuple<Operation, std::string, LockStatus>> results;
};

// Stays in the endpoint while the service behind it restarts.
class Replaceable final : public rpc::Program {
 public:
  rpc::ProgramInfo info() const override { return {kProgram, {kVersion, kVersion}, "nlm4"}; }
  io::Task<rpc::Status> handle(rpc::Call& call) override { return program->handle(call); }
  bool needs_reply_cache(const rpc::Call& call) const override {
    return program->needs_reply_cache(call);
  }

  std::unique_ptr<rpc::Program> program;
};

class LockServiceTest : public testing::Test {
 protected:
  static constexpr std::string_view kClient = "127.0.0.2";
  static constexpr std::string_view kOtherClient = "127.0.0.3";

  void SetUp() override {
    std::filesystem::create_directory(folder_ + "/export");
    std::filesystem::permissions(folder_ + "/export", std::filesystem::perms::all);
    must(io::replace_file(path_, ""));
    chmod(path_.c_str(), 0666);
    must(io::replace_file(settings_.sm_notify, "#!/bin/sh\necho \"$@\" >\"$0.ran\"\n"));
    chmod(settings_.sm_notify.c_str(), 0700);
    open_export();
    server_.endpoint.add(front_);
    helpers_.add(statd_);
    helpers_.add(lockd_);
    restart();
  }

  void TearDown() override {
    other_listener_.reset();
    udp_listener_.reset();
    server_.stop();
    stop_service();
    statd_listener_.reset();
    lockd_listener_.reset();
    lockd_udp_listener_.reset();
    server_.run(helpers_.shut_down(io::Duration::zero()));
    std::filesystem::remove_all(folder_);
  }

  access::Export the_export() const {
    access::Export offered{.name = "/data", .path = folder_ + "/export"};
    offered.clients.this_machine = false;
    offered.clients.networks.push_back({address_at(kClient).host(), 127});
    return offered;
  }

  void open_export() {
    store_ = must(local::LocalExports::open({{the_export()}, folder_}));
    files_ = store_->file_system();
    const access::Caller caller{address_at(kClient), server_.address};
    const auto root = server_.run(files_->mount(caller, "/data"));
    ASSERT_TRUE(root);
    std::optional<fs::Attributes> unused;
    const auto directory = server_.run(files_->resolve(caller, *root));
    ASSERT_TRUE(directory);
    const auto entry = server_.run(files_->look_up(*directory, "file", unused));
    ASSERT_TRUE(entry);
    handle_ = entry->handle;
  }

  // The stand-ins must go on answering while the service stops.
  void stop_service() {
    front_.program.reset();
    auto stop = [&] {
      service_.reset();
      state_thread_.reset();
    };
    server_.run(off_loop(stop));
  }

  template <class Function>
  static io::Task<> off_loop(Function& function) {
    co_await io::offload(function);
  }

  std::vector<std::string> restart(bool published = true) {
    stop_service();
    state_thread_ = must(state::StateThread::start(state_settings_, server_.blocking));
    service_ = must(Service::open(settings_, *state_thread_));
    front_.program = service_->make_program(*files_);
    return server_.run(service_->begin(published));
  }

  // An exclusive lock on the whole file, that does not wait.
  LockArguments lock_of(uint32_t process) const {
    return {.operation = Operation::kLock,
            .cookie = "cookie",
            .exclusive = true,
            .lock = {"client", handle_, "owner", process},
            .state = 1};
  }
  LockArguments wait_of(uint32_t process) const {
    LockArguments request = lock_of(process);
    request.block = true;
    return request;
  }
  static LockArguments as(Operation operation, LockArguments request) {
    request.operation = operation;
    return request;
  }

  io::Result<rpc::Client::Results> call(Operation operation, const rpc::XdrWriter& arguments,
                                        std::string_view from = kClient) {
    rpc::Client client(by_udp_ ? udp_listener_->address() : called_,
                       {.timeout = kPatience, .source = address_at(from), .datagram = by_udp_});
    return server_.run(client.call(procedure_of(operation), arguments.xdr()));
  }

  rpc::Client::Results send(const LockArguments& request, std::string_view from = kClient) {
    rpc::XdrWriter arguments;
    encode_request(arguments, request);
    const Operation basic = request.monitored ? request.operation : Operation::kUnmonitoredLock;
    return must(call(request.one_way ? message_form(basic) : basic, arguments, from));
  }

  LockStatus ask(const LockArguments& request, std::string_view from = kClient) {
    const auto results = send(request, from);
    rpc::XdrReader in(results);
    EXPECT_EQ(decode_cookie(in), request.cookie);
    const auto status = static_cast<LockStatus>(in.u32());
    EXPECT_TRUE(in.ok());
    return status;
  }

  LockStatus unlock(uint32_t process) { return ask(as(Operation::kUnlock, lock_of(process))); }

  void report_reboot(const std::string& cookie, uint32_t state) {
    rpc::XdrWriter message;
    rpc::encode_call(message, 1, procedure_of(Operation::kNotify));
    message.string(kClient);
    message.u32(state);
    message.fixed(rpc::as_bytes(cookie));
    exchange_datagram(udp_listener_->address(), message.xdr());
  }

  // Later calls go to another address of the server's.
  void call_through(std::string_view host) {
    other_listener_ = must(rpc::tcp::Listener::open(address_at(host), {&server_.endpoint}));
    called_ = other_listener_->address();
  }

  // Until it is closed, the file cannot be opened for writing without a wait.
  io::Fd take_lease() const {
    io::Fd fd(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    EXPECT_EQ(fcntl(fd.get(), F_SETSIG, SIGURG), 0);  // Ignored, unlike SIGIO.
    EXPECT_EQ(fcntl(fd.get(), F_SETLEASE, F_RDLCK), 0);
    return fd;
  }

  [[nodiscard]] bool stat_becomes(uint64_t Stats::* figure, uint64_t value) {
    return server_.run_until([&] { return service_->stats().*figure == value; });
  }

  static std::string make_folder() {
    std::string name = testing::TempDir() + "nlm-XXXXXX";
    EXPECT_EQ(chmod(mkdtemp(name.data()), 0755), 0);
    return name;
  }

  const std::string folder_ = make_folder();
  const std::string path_ = folder_ + "/export/file";
  Settings settings_{.state_dir = folder_,
                     .linger = std::chrono::years(100),  // Longer than any machine has been up.
                     .sm_notify = folder_ + "/notifier"};
  state::StateSettings state_settings_{.grace = std::chrono::hours(1)};
  FakeStatd statd_;
  FakeLockd lockd_;
  Replaceable front_;
  TestServer server_;
  io::Address called_ = server_.address;
  bool by_udp_ = false;
  std::unique_ptr<rpc::tcp::Listener> other_listener_;
  std::unique_ptr<rpc::udp::Listener> udp_listener_ =
      must(rpc::udp::Listener::open(address_at("127.0.0.1"), {kProgram}, {&server_.endpoint}));
  rpc::Endpoint helpers_{*server_.memory, server_.reply_cache, {}};
  std::unique_ptr<rpc::tcp::Listener> statd_listener_ =
      must(rpc::tcp::Listener::open(address_at("127.0.0.1"), {&helpers_}));
  std::unique_ptr<rpc::tcp::Listener> lockd_listener_ =
      must(rpc::tcp::Listener::open(address_at(kClient), {&helpers_}));
  std::unique_ptr<rpc::udp::Listener> lockd_udp_listener_ =
      must(rpc::udp::Listener::open(address_at(kClient), {kProgram}, {&helpers_}));
  TestPortmapper own_portmapper_{address_at("127.0.0.1", settings_.portmap_port = free_port()),
                                 {tcp_entry(kStatusProgram, 1, statd_listener_->address().port())}};
  TestPortmapper client_portmapper_{
      address_at(kClient, settings_.portmap_port),
      {tcp_entry(kProgram, kVersion, lockd_listener_->address().port()),
       udp_entry(kProgram, kVersion, lockd_udp_listener_->address().port())}};
  std::unique_ptr<local::LocalExports> store_;
  std::unique_ptr<fs::FileSystem> files_;
  fs::Handle handle_;
  std::unique_ptr<state::StateThread> state_thread_;
  std::unique_ptr<Service> service_;
};

}  // namespace nfs::v3::nlm
