// NFS load over loopback TCP, with a fixed number of calls in flight.
//
//   nfs-load SERVER_PID PORT MOUNT_PORT FOLDER WORKLOAD [KEY=NUMBER...]
//
// getattr, read-4k, write-4k and read-1m use the files 0, 1, ... of the folder, at random offsets.
// create, list and remove make, list and remove that many files. Any failed call ends the program.
// Prints operations a second, median and 99th-percentile latency, and the server's CPU time for
// each operation, in microseconds.

#include <algorithm>
#include <cstdio>
#include <map>
#include <random>

#include "tests/bench/server/load/dialect.h"

namespace load {
namespace {

using Options = std::map<std::string, size_t>;

Action action_of(const std::string& workload) {
  const std::map<std::string, Action> actions{
      {"getattr", Action::kGetAttributes}, {"read-4k", Action::kRead},
      {"read-1m", Action::kRead},          {"write-4k", Action::kWrite},
      {"create", Action::kCreate},         {"remove", Action::kRemove}};
  require(actions.contains(workload), "knowing the workload");
  return actions.at(workload);
}

class Load {
 public:
  Load(Client& client, Dialect& dialect, const std::string& workload, const Options& options)
      : client_(client),
        dialect_(dialect),
        lists_(workload == "list"),
        file_count_(options.at("files")),
        block_(workload == "read-1m" ? 1 << 20 : 4096, 'x'),
        blocks_(options.at("file_kib") * 1024 / block_.size()),
        each_once_(options.at("each_once") != 0),
        duration_(options.at("milliseconds")) {
    if (lists_) return;
    operation_ = {.action = action_of(workload), .block = block_};
    while (!changes_folder() && files_.size() < file_count_) {
      files_.push_back(dialect_.open(std::to_string(files_.size())));
    }
  }

  // Gives the number of operations.
  size_t run() {
    if (lists_) return list();
    end_ = Clock::now() + duration_;
    for (Lane& lane : client_.lanes()) {
      lane.on_reply = [this, &lane](rpc::XdrReader& results) {
        dialect_.check(operation_, results);
        latencies_.push_back(Clock::now() - lane.sent_at);
        start_next(lane);
      };
      start_next(lane);
    }
    client_.run_until_idle();
    return latencies_.size();
  }

  double percentile_microseconds(size_t percent) {
    std::sort(latencies_.begin(), latencies_.end());
    const Clock::duration latency = latencies_.at(latencies_.size() * percent / 100);
    return std::chrono::duration<double, std::micro>(latency).count();
  }

 private:
  bool changes_folder() const { return operation_.action >= Action::kCreate; }

  void start_next(Lane& lane) {
    constexpr size_t kScatter = 7919;  // A prime, so that every block comes once.
    if (changes_folder()) {
      if (started_ == file_count_) return;
      operation_.name = "small-" + std::to_string(started_);
    } else {
      if (Clock::now() >= end_ || (each_once_ && started_ == blocks_)) return;
      operation_.file = &files_[random_() % files_.size()];
      operation_.offset = (each_once_ ? started_ * kScatter : random_()) % blocks_ * block_.size();
    }
    dialect_.send(lane, operation_);
    ++started_;
  }

  size_t list() {
    size_t entries = 0;
    while (const size_t more = dialect_.list_page()) {
      entries += more;
      latencies_.push_back(Clock::now() - client_.lanes().front().sent_at);
    }
    require(entries >= file_count_, "listing every file");
    return entries;
  }

  Client& client_;
  Dialect& dialect_;
  const bool lists_;
  const size_t file_count_;
  const std::string block_;
  const size_t blocks_;
  const bool each_once_;
  const std::chrono::milliseconds duration_;
  std::vector<File> files_;
  Operation operation_;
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

void measure(Load& load, pid_t server) {
  const double cpu_before = cpu_microseconds(server);
  const auto start = Clock::now();
  const auto operations = static_cast<double>(load.run());
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const double cpu = cpu_microseconds(server) - cpu_before;
  std::printf("%.0f\t%.0f\t%.0f\t%.2f\n", operations / seconds, load.percentile_microseconds(50),
              load.percentile_microseconds(99), cpu / operations);
}

}  // namespace
}  // namespace load

int main(int argc, char** argv) {
  if (argc < 6) {
    std::fputs("usage: nfs-load SERVER_PID PORT MOUNT_PORT FOLDER WORKLOAD [KEY=NUMBER...]\n",
               stderr);
    return 2;
  }
  load::Options options{{"version", 3},  {"depth", 16},       {"connections", 1},
                        {"files", 1},    {"file_kib", 65536}, {"milliseconds", 1000},
                        {"each_once", 0}};
  for (const std::string option : std::span(argv + 6, argv + argc)) {
    const size_t equals = option.find('=');
    options.at(option.substr(0, equals)) = std::stoul(option.substr(equals + 1));
  }
  const auto port = [&](int index) { return static_cast<uint16_t>(std::stoi(argv[index])); };
  load::Client client(port(2), options.at("connections"), options.at("depth"));
  const auto dialect = options.at("version") == 3 ? load::version_3(client, port(3), argv[4])
                                                  : load::version_4(client, argv[4]);
  load::Load load(client, *dialect, argv[5], options);
  load::measure(load, std::stoi(argv[1]));
}
