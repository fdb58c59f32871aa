// NFSv3 load over loopback TCP, through libnfs, with a fixed number of calls in flight.
//
//   nfs-load SERVER_PID PORT MOUNT_PORT EXPORT WORKLOAD [KEY=NUMBER...]
//
// getattr, read-4k, write-4k and read-1m use the files 0, 1, ... of the export, at random offsets.
// create, list and remove make, list and remove that many files. Any failed call ends the program.
// Prints operations a second, median and 99th-percentile latency, and the server's CPU time for
// each operation, in microseconds.

#include <poll.h>
#include <sys/time.h>

// libnfs.h must come before the other libnfs headers.
// clang-format off
#include <nfsc/libnfs.h>
#include <nfsc/libnfs-raw.h>
#include <nfsc/libnfs-raw-mount.h>
#include <nfsc/libnfs-raw-nfs.h>
// clang-format on

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Connection = std::unique_ptr<rpc_context, void (*)(rpc_context*)>;

constexpr int kSilenceLimitMilliseconds = 60000;

void require(bool done, const std::string& what) {
  if (done) return;
  std::fprintf(stderr, "nfs-load: %s failed\n", what.c_str());
  std::exit(1);
}

// One call in flight. `on_reply` may start the next.
struct Lane {
  static void complete(rpc_context* /*connection*/, int status, void* reply, void* self) {
    require(status == RPC_STATUS_SUCCESS, "a call");
    auto& lane = *static_cast<Lane*>(self);
    lane.busy = false;
    lane.on_reply(reply);
  }

  void begin(int queued) {
    require(queued == 0, "queueing a call");
    busy = true;
    started = Clock::now();
  }

  rpc_context* connection;
  std::function<void(void*)> on_reply;
  bool busy = false;
  Clock::time_point started;
};

// Only busy connections are polled, so that idle ones cost the client nothing.
void run_until_idle(std::span<Lane> lanes) {
  std::vector<rpc_context*> busy;
  std::vector<pollfd> descriptors;
  while (true) {
    busy.clear();
    descriptors.clear();
    for (const Lane& lane : lanes) {
      if (!lane.busy || std::find(busy.begin(), busy.end(), lane.connection) != busy.end())
        continue;
      busy.push_back(lane.connection);
      descriptors.push_back(
          {rpc_get_fd(busy.back()), static_cast<short>(rpc_which_events(busy.back()))});
    }
    if (busy.empty()) return;
    require(poll(descriptors.data(), descriptors.size(), kSilenceLimitMilliseconds) > 0, "waiting");
    for (size_t i = 0; i < busy.size(); ++i) {
      const short events = descriptors[i].revents;
      require(events == 0 || rpc_service(busy[i], events) == 0, "the connection");
    }
  }
}

Connection connect_to(int port, int program) {
  Connection connection(rpc_init_context(), rpc_destroy_context);
  Lane lane{connection.get(), [](void*) {}};
  lane.begin(rpc_connect_port_async(lane.connection, "127.0.0.1", port, program, 3, Lane::complete,
                                    &lane));
  run_until_idle({&lane, 1});
  return connection;
}

nfs_fh3 view_of(std::string& handle) {
  return {{static_cast<u_int>(handle.size()), handle.data()}};
}

std::string mount_export(int port, std::string name) {
  const Connection connection = connect_to(port, MOUNT_PROGRAM);
  std::string handle;
  Lane lane{connection.get(), [&](void* data) {
              const auto* reply = static_cast<mountres3*>(data);
              require(reply->fhs_status == MNT3_OK, "mounting " + name);
              const fhandle3& given = reply->mountres3_u.mountinfo.fhandle;
              handle.assign(given.fhandle3_val, given.fhandle3_len);
            }};
  lane.begin(rpc_mount3_mnt_async(lane.connection, Lane::complete, name.data(), &lane));
  run_until_idle({&lane, 1});
  return handle;
}

class Load {
 public:
  using Options = std::map<std::string, size_t>;

  Load(int port, std::string root, std::string workload, Options options)
      : root_(std::move(root)), workload_(std::move(workload)), options_(std::move(options)) {
    for (size_t i = 0; i < options_.at("connections"); ++i) {
      connections_.push_back(connect_to(port, NFS_PROGRAM));
    }
    if (!counts_files()) look_up_files();
  }

  // Gives the number of operations.
  size_t run() {
    if (workload_ == "list") return list();
    end_ = Clock::now() + std::chrono::milliseconds(options_.at("milliseconds"));
    std::vector<Lane> lanes(options_.at("depth"));
    for (Lane& lane : lanes) {
      lane.on_reply = [this, &lane](void* reply) {
        check(reply);
        latencies_.push_back(Clock::now() - lane.started);
        start_next(lane);
      };
      start_next(lane);
    }
    run_until_idle(lanes);
    return latencies_.size();
  }

  double percentile_microseconds(size_t percent) {
    std::sort(latencies_.begin(), latencies_.end());
    return std::chrono::duration<double, std::micro>(
               latencies_.at(latencies_.size() * percent / 100))
        .count();
  }

 private:
  bool counts_files() const {
    return workload_ == "create" || workload_ == "list" || workload_ == "remove";
  }
  uint32_t block_bytes() const { return workload_ == "read-1m" ? 1 << 20 : 4096; }

  void look_up_files() {
    Lane lane{connections_.front().get(), [&](void* data) {
                const auto* reply = static_cast<LOOKUP3res*>(data);
                require(reply->status == NFS3_OK, "LOOKUP");
                const auto& given = reply->LOOKUP3res_u.resok.object.data;
                files_.emplace_back(given.data_val, given.data_len);
              }};
    while (files_.size() < options_.at("files")) {
      std::string name = std::to_string(files_.size());
      LOOKUP3args arguments{{view_of(root_), name.data()}};
      lane.begin(rpc_nfs3_lookup_async(lane.connection, Lane::complete, &arguments, &lane));
      run_until_idle({&lane, 1});
    }
  }

  // Every reply starts with its status.
  void check(void* reply) const {
    require(*static_cast<nfsstat3*>(reply) == NFS3_OK, workload_);
    if (workload_.starts_with("read")) {
      require(static_cast<READ3res*>(reply)->READ3res_u.resok.count == block_bytes(),
              "a whole READ");
    }
  }

  void start_next(Lane& lane) {
    const size_t blocks = options_.at("file_kib") * 1024 / block_bytes();
    const bool each_once = options_.at("each_once") != 0;
    if (counts_files() ? started_ == options_.at("files")
                       : Clock::now() >= end_ || (each_once && started_ == blocks)) {
      return;
    }
    lane.connection = connections_[started_ % connections_.size()].get();
    constexpr size_t kScatter = 7919;  // A prime, so that every block comes once.
    const size_t block = each_once ? started_ * kScatter : random_();
    lane.begin(counts_files() ? change_directory(lane)
                              : use_file(lane, block % blocks * block_bytes()));
    ++started_;
  }

  int change_directory(Lane& lane) {
    std::string name = "small-" + std::to_string(started_);
    if (workload_ == "remove") {
      REMOVE3args arguments{{view_of(root_), name.data()}};
      return rpc_nfs3_remove_async(lane.connection, Lane::complete, &arguments, &lane);
    }
    CREATE3args arguments{{view_of(root_), name.data()}, {GUARDED}};
    arguments.how.createhow3_u.g_obj_attributes.mode = {1, {0644}};
    return rpc_nfs3_create_async(lane.connection, Lane::complete, &arguments, &lane);
  }

  int use_file(Lane& lane, uint64_t offset) {
    const nfs_fh3 file = view_of(files_[random_() % files_.size()]);
    if (workload_ == "getattr") {
      GETATTR3args arguments{file};
      return rpc_nfs3_getattr_async(lane.connection, Lane::complete, &arguments, &lane);
    }
    if (workload_ == "write-4k") {
      WRITE3args arguments{file, offset, block_bytes(), UNSTABLE, {block_bytes(), block_.data()}};
      return rpc_nfs3_write_async(lane.connection, Lane::complete, &arguments, &lane);
    }
    require(workload_.starts_with("read"), "knowing the workload");
    READ3args arguments{file, offset, block_bytes()};
    return rpc_nfs3_read_async(lane.connection, Lane::complete, &arguments, &lane);
  }

  size_t list() {
    constexpr uint32_t kPageBytes = 32768;
    READDIRPLUS3args arguments{
        .dir = view_of(root_), .dircount = kPageBytes, .maxcount = kPageBytes};
    size_t entries = 0;
    bool ended = false;
    Lane lane{connections_.front().get(), [&](void* reply) {
                check(reply);
                const READDIRPLUS3resok& page =
                    static_cast<READDIRPLUS3res*>(reply)->READDIRPLUS3res_u.resok;
                for (const entryplus3* entry = page.reply.entries; entry != nullptr;
                     entry = entry->nextentry) {
                  arguments.cookie = entry->cookie;
                  ++entries;
                }
                std::copy_n(page.cookieverf, sizeof page.cookieverf, arguments.cookieverf);
                ended = page.reply.eof != 0;
              }};
    while (!ended) {
      lane.begin(rpc_nfs3_readdirplus_async(lane.connection, Lane::complete, &arguments, &lane));
      run_until_idle({&lane, 1});
      latencies_.push_back(Clock::now() - lane.started);
    }
    require(entries >= options_.at("files"), "listing every file");
    return entries;
  }

  std::string root_;
  const std::string workload_;
  const Options options_;
  std::vector<Connection> connections_;
  std::vector<std::string> files_;
  std::string block_ = std::string(4096, 'x');
  std::mt19937_64 random_{1};
  size_t started_ = 0;
  Clock::time_point end_;
  std::vector<Clock::duration> latencies_;
};

double cpu_microseconds(pid_t process) {
  clockid_t clock{};
  timespec used{};
  require(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &used) == 0,
          "reading CPU time");
  return static_cast<double>(used.tv_sec) * 1e6 + static_cast<double>(used.tv_nsec) / 1e3;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) {
    std::fputs("usage: nfs-load SERVER_PID PORT MOUNT_PORT EXPORT WORKLOAD [KEY=NUMBER...]\n",
               stderr);
    return 2;
  }
  Load::Options options{{"depth", 16},       {"connections", 1},     {"files", 1},
                        {"file_kib", 65536}, {"milliseconds", 1000}, {"each_once", 0}};
  for (const std::string option : std::span(argv + 6, argv + argc)) {
    const size_t equals = option.find('=');
    options.at(option.substr(0, equals)) = std::stoul(option.substr(equals + 1));
  }
  const pid_t server = std::stoi(argv[1]);
  Load load(std::stoi(argv[2]), mount_export(std::stoi(argv[3]), argv[4]), argv[5], options);

  const double cpu_before = cpu_microseconds(server);
  const auto start = Clock::now();
  const auto operations = static_cast<double>(load.run());
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const double cpu = cpu_microseconds(server) - cpu_before;
  std::printf("%.0f\t%.0f\t%.0f\t%.2f\n", operations / seconds, load.percentile_microseconds(50),
              load.percentile_microseconds(99), cpu / operations);
}
