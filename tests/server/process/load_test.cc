#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "server/stats/snapshot.h"
#include "tests/nfs/proxy/messages.h"
#include "tests/server/process/fixture.h"
#include "tests/server/process/sockets.h"

namespace testing_server {
namespace {

using testing_upstream::Builder;
using testing_upstream::Wire;

constexpr const char* kNoisy = "127.0.0.7";
constexpr const char* kQuiet = "127.0.0.8";
// No test calls from it. One that did would leave ports there that the server cannot have.
constexpr const char* kFrontDoor = "127.0.2.1";
constexpr rpc::AuthSys kNoisyUser{.uid = 4321, .gid = 4321};

// A server with /data, whose second address leads to another server with /far.
class UnderLoad : public Program {
 protected:
  void SetUp() override {
    Program::SetUp();
    ASSERT_EQ(chmod(data_.c_str(), 0755), 0);
    state_dir_ = scratch_.path("origin-state");
    scratch_.put("conf", fmt::format("{}[export /far]\npath = {}\n", server_section(), data_));
    start();
    const Json origin = stats();
    origin_nfs_ = listener_in(origin, "nfs").port();
    origin_mount_ = listener_in(origin, "mount").port();
    origin_ = std::move(server_);
    state_dir_ = scratch_.path("state");
    set_up("");
    start();
    listeners_ = stats();
  }

  // `more` continues [server].
  void set_up(const std::string& more) {
    configure(
        fmt::format("clients = 127.0.0.0/8\n[upstream far]\nlisten = {0}\naddress = 127.0.0.1:{1}\n"
                    "mount_port = {2}\nreserved_port = no\nclients = 127.0.0.0/8\n"
                    "[server]\nlisten = 127.0.0.1, {0}\nmetrics = 127.0.0.1:0\n{3}",
                    kFrontDoor, origin_nfs_, origin_mount_, more));
  }

  std::unique_ptr<rpc::Client> client(const std::string& source, const char* service = "nfs",
                                      const char* server = "127.0.0.1") const {
    return std::make_unique<rpc::Client>(
        *io::Address::parse(server, listener_in(listeners_, service).port()),
        rpc::ClientOptions{.timeout = std::chrono::minutes(1),
                           .credentials = source == kNoisy ? &kNoisyUser : nullptr,
                           .source = io::Address::parse(source)});
  }

  Wire call(rpc::Client& from, rpc::Procedure procedure, const Builder& arguments) {
    const Wire wire = arguments.wire();
    auto results = loop_->block_on(from.call(procedure, wire));
    if (!results) throw std::runtime_error(std::string(results.error().message()));
    return std::move(*results);
  }

  static Wire wire_of(std::string_view text) {
    const rpc::Bytes bytes = rpc::as_bytes(text);
    return {bytes.begin(), bytes.end()};
  }
  static Wire handle_in(const Wire& results) {
    rpc::XdrReader in(results);
    EXPECT_EQ(in.u32(), 0U);
    return wire_of(in.string(64));
  }
  Wire root_of(const char* name, const char* server = "127.0.0.1") {
    return handle_in(call(*client(kQuiet, "mount", server), testing_upstream::kMount,
                          Builder().opaque(wire_of(name))));
  }
  Wire look_up(rpc::Client& from, const Wire& directory, std::string_view name) {
    return call(from, testing_upstream::nfs3(nfs::Procedure3::kLookup),
                Builder().opaque(directory).opaque(wire_of(name)));
  }
  void read(rpc::Client& from, const Wire& file) {
    call(from, testing_upstream::kRead, Builder().opaque(file).words({0, 0, 4096}));
  }

  // Repeats `work` for as long as `top` runs.
  std::string watch(Words options, const std::function<void()>& work) {
    options.insert(options.begin(), {"top", "--count", "1", "--interval", "0.3"});
    Child top(command(options));
    while (!top.has_ended()) work();
    EXPECT_EQ(top.wait(), 0) << top.errors();
    return top.output();
  }

  std::string scrape() const {
    return http_exchange(listener_in(listeners_, "metrics"), "GET /metrics HTTP/1.1\r\n\r\n");
  }

  static Json row_named(const Json& rows, std::string_view name) {
    for (const Json& row : rows) {
      if (row.at("name") == name) return row;
    }
    throw std::runtime_error(fmt::format("no {} in {}", name, rows.dump()));
  }

  static void expect_sums_agree(const Json& now) {
    const Json& load = now.at("load");
    EXPECT_EQ(load["total"]["calls"], now["tcp"]["calls"]);
    for (const char* figure : {"calls", "errors", "received_bytes", "sent_bytes"}) {
      const auto sum = [&](const char* kind) {
        uint64_t total = 0;
        for (const Json& row : load.at(kind)) total += row.at(figure).get<uint64_t>();
        return total;
      };
      EXPECT_EQ(sum("clients"), load["total"][figure]) << figure;
      EXPECT_EQ(sum("exports") + sum("upstreams"), load["total"][figure]) << figure;
    }
  }

  std::unique_ptr<Child> origin_;
  uint16_t origin_nfs_ = 0;
  uint16_t origin_mount_ = 0;
  Json listeners_;
};

TEST_F(UnderLoad, StatsSayWhoAskedWhatOfWhich) {
  scratch_.put("data/file", std::string(4096, 'x'));
  const auto near = client(kNoisy);
  const Wire root = root_of("/data");
  const Wire file = handle_in(look_up(*near, root, "file"));
  for (int i = 0; i < 5; ++i) read(*near, file);
  look_up(*near, root, "missing");
  call(*near, {nfs::kNfsProgram, 3, 0}, {});
  const auto far = client(kQuiet, "nfs", kFrontDoor);
  look_up(*far, root_of("/far", kFrontDoor), "missing");
  call(*far, testing_upstream::kCompound, Builder().words({0, 1, 1, 24}));  // With no session.

  const Json now = stats();
  expect_sums_agree(now);
  const Json noisy = row_named(now["load"]["clients"], kNoisy);
  EXPECT_EQ(noisy["calls"], 8);
  EXPECT_EQ(noisy["errors"], 1);
  EXPECT_EQ(noisy["sent_bytes"].get<int>() / 4096, 5);
  EXPECT_GT(noisy["p99_microseconds"], 0);
  EXPECT_EQ(row_named(now["load"]["exports"], "/data")["calls"], 8);
  EXPECT_EQ(row_named(now["load"]["exports"], "none")["calls"], 1);
  EXPECT_EQ(row_named(now["load"]["upstreams"], "far")["calls"], 3);
  EXPECT_EQ(row_named(now["load"]["upstreams"], "far")["errors"], 2);
  EXPECT_EQ(now["procedures"]["nfs4"]["COMPOUND"]["calls"], 1);
  EXPECT_EQ(now["procedures"]["nfs4op"]["PUTROOTFH"]["calls"], 1);
  EXPECT_TRUE(has(run({"stats"}).output, fmt::format("MEAN\n{} ", kNoisy)));
}

TEST_F(UnderLoad, MetricsNameClientsAndExportsOnlyWhenAsked) {
  root_of("/data");
  root_of("/far", kFrontDoor);
  const std::string by_export = "\nnfs_rdma_proxy_export_load_calls_total{export=\"/data\"} 1\n";
  const std::string by_upstream = "_upstream_load_calls_total{upstream=\"far\"} 1\n";
  EXPECT_TRUE(has(scrape(), by_upstream));
  EXPECT_FALSE(has(scrape(), "/data"));
  EXPECT_FALSE(has(scrape(), kQuiet));
  set_up("metrics_labels = exports\n");
  reload();
  EXPECT_TRUE(has(scrape(), by_export));
  EXPECT_FALSE(has(scrape(), kQuiet));

  // Neither the export nor the upstream is left, but their counts are.
  scratch_.put("conf", fmt::format("{}metrics_labels = all\n[export /new]\npath = {}\n",
                                   server_section(), data_));
  reload();
  ASSERT_TRUE(stats()["upstreams"].empty());
  for (const std::string& series : {by_export, by_upstream, std::string("=\"127.0.0.8\"} 2\n")}) {
    EXPECT_TRUE(has(scrape(), series));
  }
}

TEST_F(UnderLoad, ClientsThatHaveGoneMakeWayForANewOne) {
  for (size_t n = 0; n < rpc::LoadTable::kMaxNames + 3; ++n) {
    call(*client(fmt::format("127.1.{}.{}", n / 250, n % 250 + 1)), {nfs::kNfsProgram, 3, 0}, {});
  }
  const auto late = client(kNoisy);
  call(*late, {nfs::kNfsProgram, 3, 0}, {});
  const Json now = stats();
  expect_sums_agree(now);
  EXPECT_EQ(now["load"]["clients"].size(), rpc::LoadTable::kMaxNames + 1);
  EXPECT_EQ(row_named(now["load"]["clients"], kNoisy)["calls"], 1);
  EXPECT_EQ(row_named(now["load"]["clients"], "gone")["calls"], 4);
  set_up("metrics_labels = clients\n");
  reload();
  const std::string metrics = scrape();
  EXPECT_TRUE(has(metrics, "_calls_total{client=\"127.0.0.7\"} 1\n"));
  EXPECT_TRUE(has(metrics, "\nnfs_rdma_proxy_load_calls_total 1004\n"));
  EXPECT_FALSE(has(metrics, "\"gone\""));
}

TEST_F(UnderLoad, TheHistogramOfCallsCountsACompoundOnce) {
  call(*client(kQuiet, "nfs", kFrontDoor), testing_upstream::kCompound,
       Builder().words({0, 1, 1, 24}));
  uint64_t calls = 0;
  std::istringstream lines(scrape());
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("nfs_rdma_proxy_call_duration_seconds_count")) continue;
    calls += std::stoul(line.substr(line.rfind(' ')));
  }
  EXPECT_EQ(calls, 1U);
  EXPECT_TRUE(has(scrape(), "_operation_duration_seconds_count{operation=\"PUTROOTFH\"} 1\n"));
}

TEST_F(UnderLoad, TopPutsTheNoisyClientItsUserAndItsFileFirst) {
  const std::string name = "loud\x1b[2J\xe9";
  scratch_.put("data/" + name, std::string(4096, 'x'));
  const auto noisy = client(kNoisy);
  const auto quiet = client(kQuiet);
  const Wire root = root_of("/data");
  const Wire file = handle_in(look_up(*noisy, root, name));
  const auto work = [&] {
    for (int i = 0; i < 5; ++i) read(*noisy, file);
    look_up(*quiet, root, "missing");
  };
  const Json sample = Json::parse(watch({"--json"}, work));
  EXPECT_EQ(sample["clients"].at(0)["name"], kNoisy);
  EXPECT_EQ(sample["users"].at(0)["uid"], kNoisyUser.uid);
  EXPECT_EQ(sample["exports"].at(0)["export"], "/data");
  EXPECT_EQ(sample["files"].at(0)["path"], R"(/data/loud\x1b[2J\xe9)");
  EXPECT_EQ(sample["files"].at(0)["client"], kNoisy);

  const std::string text = watch({"--sort", "errors"}, work);
  EXPECT_TRUE(has(text, fmt::format("MOSTLY FROM\n{} ", kQuiet)));
  EXPECT_TRUE(has(text, "\n/data/loud\\x1b[2J\\xe9 "));
}

TEST_F(UnderLoad, TopShowsACallThatTheUpstreamSitsOn) {
  origin_->send(SIGSTOP);
  const auto waiting = client(kNoisy, "nfs", kFrontDoor);
  const Wire arguments = Builder().opaque(wire_of("AB")).words({0, 0, 1}).wire();
  ASSERT_TRUE(loop_->block_on(waiting->send(testing_upstream::kRead, arguments)));
  ASSERT_TRUE(eventually([&] { return stats()["upstream"]["calls_in_flight"] == 1; }));
  const Json sample = Json::parse(run({"top", "--json", "-n", "1", "-d", "0.1"}).output);
  origin_->send(SIGCONT);
  EXPECT_EQ(sample["calls_in_flight"], 1);
  const Json& slowest = sample["slowest_calls"].at(0);
  EXPECT_EQ(slowest["operation"], "READ");
  EXPECT_EQ(slowest["name"], "upstream far, handle 4142");
  EXPECT_EQ(slowest["uid"], kNoisyUser.uid);
  EXPECT_GT(slowest["seconds"], 0.09);
}

TEST_F(Program, TopSaysWhatIsWrongAndLetsTheServerStop) {
  EXPECT_TRUE(has(run({"top"}).errors, "no server is running"));
  EXPECT_EQ(run({"top", "--sort", "size"}).status, 2);
  EXPECT_EQ(run({"top", "--interval", "60"}).status, 2);
  start();
  std::vector<std::unique_ptr<Child>> watchers(9);
  for (auto& one : watchers) one = std::make_unique<Child>(command({"top", "-d", "15"}));
  ASSERT_TRUE(eventually([&] {
    return std::ranges::any_of(watchers, [](auto& one) { return has(one->errors(), "end one"); });
  }));
  server_->send(SIGTERM);
  EXPECT_EQ(server_->wait(), 0);
  for (auto& one : watchers) EXPECT_EQ(one->wait(), 1);
}

using Names = std::set<std::string>;
using LabelsBySeries = std::map<std::string, Names>;

// The first group of each match.
Names matches_of(const std::string& text, const std::regex& pattern) {
  Names found;
  for (std::sregex_iterator at(text.begin(), text.end(), pattern), end; at != end; ++at) {
    found.insert((*at)[1]);
  }
  return found;
}

Names labels_in(const std::string& selector) {
  static const std::regex label(R"([{,] *(\w+) *[=!])");
  return matches_of(selector, label);
}

LabelsBySeries series_in(const std::string& metrics) {
  LabelsBySeries all;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("nfs_rdma_proxy_")) continue;
    const auto [series, is_new] = all.try_emplace(line.substr(0, line.find_first_of("{ ")));
    if (!is_new) continue;
    series->second = labels_in(line);
    series->second.insert({"instance", "job"});  // Prometheus adds these.
  }
  return all;
}

// The series and labels that a query, with its legend or annotations, uses and that do not exist.
Names unknown_in(const std::string& query, const LabelsBySeries& known) {
  static const std::regex selector(R"((nfs_rdma_proxy_\w+(\{[^}]*\})?))");
  static const std::regex grouping(R"(\b(?:by|on|without|ignoring) *\(([^)]*)\))");
  static const std::regex shown(R"((?:\{\{ *(?:\$labels\.)?|label_values\([^,]*, *)(\w+))");
  static const std::regex word(R"((\w+))");
  Names of_all = matches_of(query, shown);
  for (const std::string& list : matches_of(query, grouping)) of_all.merge(matches_of(list, word));
  Names unknown;
  for (const std::string& used : matches_of(query, selector)) {
    const std::string name = used.substr(0, used.find('{'));
    if (!known.contains(name)) {
      unknown.insert(name);
      continue;
    }
    Names labels = labels_in(used);
    labels.insert(of_all.begin(), of_all.end());
    std::ranges::set_difference(labels, known.at(name), std::inserter(unknown, unknown.end()));
  }
  return unknown;
}

std::vector<std::string> example_queries() {
  std::vector<std::string> queries;
  std::ifstream alerts("conf/prometheus-alerts.yml");
  for (std::string line; std::getline(alerts, line);) {
    if (line.find("- alert:") != std::string::npos) queries.emplace_back();
    if (!queries.empty()) queries.back() += line + "\n";
  }
  EXPECT_GT(queries.size(), 10U);
  const Json dashboard = Json::parse(std::ifstream("conf/grafana-dashboard.json"));
  for (const Json& variable : dashboard.at("templating").at("list")) {
    queries.push_back(variable.at("query"));
  }
  for (const Json& panel : dashboard.at("panels")) {
    if (panel.at("type") == "row") continue;
    for (const Json& target : panel.at("targets")) {
      EXPECT_TRUE(has(target.at("expr").get<std::string>(), "nfs_rdma_proxy_"));
      queries.push_back(target.at("expr").get<std::string>() + " " +
                        target.value("legendFormat", ""));
    }
  }
  return queries;
}

TEST_F(UnderLoad, TheDashboardAndTheAlertsUseOnlySeriesAndLabelsThatExist) {
  set_up(fmt::format("metrics_labels = all\n[export /late]\npath = {}\nmountpoint = yes\n",
                     scratch_.make_folder("late")));
  reload();
  root_of("/data");
  call(*client(kQuiet, "nfs", kFrontDoor), testing_upstream::kCompound,
       Builder().words({0, 1, 1, 24}));
  LabelsBySeries known = series_in(scrape());
  // This one would take a frozen disk.
  const std::string stuck = "nfs_rdma_proxy_export_stuck_seconds";
  known[stuck] = series_in(server::stats::prometheus_text(
                               {.exports = nfs::local::ExportStats{.stuck = {{"/a", 5, 1}}}}))
                     .at(stuck);

  ASSERT_EQ(unknown_in(R"(sum by (a) (nfs_rdma_proxy_listener_up{b="",service=""}) {{c}})"
                       "{{ $labels.d }} nfs_rdma_proxy_e",
                       known),
            (Names{"a", "b", "c", "d", "nfs_rdma_proxy_e"}));
  for (const std::string& query : example_queries()) {
    EXPECT_EQ(unknown_in(query, known), Names()) << query;
  }
}

}  // namespace
}  // namespace testing_server
