#include "server/top/top.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <cmath>
#include <cstdio>

#include "server/report/top_json.h"
#include "server/top/cells.h"
#include "server/top/feed.h"
#include "server/top/terminal.h"

namespace server::top {
namespace {

constexpr size_t kColumnsOfPipe = 132;
constexpr uint32_t kFirstMilliseconds = 250;  // So that the screen fills at once.
constexpr auto kRetryPause = std::chrono::milliseconds(1000);

size_t columns_of_output() {
  winsize size{};
  const bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? size.ws_col : kColumnsOfPipe;
}

std::string plain_text_of(const stats::Sample& sample, stats::Order order) {
  std::string text;
  for (const Line& line : lay_out(sample, {.columns = columns_of_output(), .order = order})) {
    text += line.text.substr(0, line.text.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

io::Result<void> print_samples(Feed& feed, const stats::SampleRequest& request,
                               const cli::Arguments& arguments) {
  for (uint64_t printed = 0; arguments.count == 0 || printed < arguments.count; ++printed) {
    const auto sample = feed.take(request);
    if (!sample) return sample.error();
    const std::string text =
        arguments.json ? report::top_json_line(*sample)
                       : (printed > 0 ? "\n" : "") + plain_text_of(*sample, request.order);
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
      return io::system_error("cannot write the output");
    }
  }
  return {};
}

class LiveView {
 public:
  LiveView(Terminal& terminal, std::shared_ptr<Feed> feed, const stats::SampleRequest& request)
      : terminal_(terminal), feed_(std::move(feed)), request_(request) {}

  // Only a first sample that fails is an error. Later, the server may be restarting.
  io::Result<void> run() {
    PendingSample pending(feed_, next_request(), {});
    while (true) {
      while (const std::optional<int> key = terminal_.take_key()) {
        if (*key == 'q' || *key == 'Q') return {};
        on_key(*key);
      }
      draw();
      std::array<pollfd, 2> events{{{STDIN_FILENO, POLLIN}, {pending.fd(), POLLIN}}};
      if (poll(events.data(), events.size(), -1) < 0) continue;  // A signal: it was resized.
      if ((events[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0) return {};
      if (events[1].revents == 0) continue;
      auto sample = pending.take();
      if (!sample && !sample_) return sample.error();
      problem_ = sample ? "" : sample.error().message();
      if (sample && !is_paused_) sample_ = std::move(*sample);
      pending = PendingSample(feed_, next_request(), sample ? kRetryPause * 0 : kRetryPause);
    }
  }

 private:
  stats::SampleRequest next_request() const {
    stats::SampleRequest next = request_;
    next.rows = static_cast<uint32_t>(std::min<size_t>(terminal_.lines(), next.kMostRows));
    if (!sample_) next.milliseconds = std::min(next.milliseconds, kFirstMilliseconds);
    return next;
  }

  void on_key(int key) {
    if (key >= '0' && key <= '0' + static_cast<int>(Panel::kCalls)) {
      const auto chosen = static_cast<Panel>(key - '0');
      panel_ = chosen == panel_ ? Panel::kAll : chosen;
    }
    for (size_t order = 0; order < stats::kOrderNames.size(); ++order) {
      if (key == stats::kOrderNames[order][0]) request_.order = static_cast<stats::Order>(order);
    }
    if (key == 'p' || key == ' ') is_paused_ = sample_ && !is_paused_;
  }

  Line footer() const {
    // The last column of the last line would scroll some terminals.
    const size_t columns = terminal_.columns() - 1;
    if (!problem_.empty()) {
      const std::string cause = problem_.substr(0, problem_.find(';'));
      return {cell("Trying again: " + cause, columns), Style::kAlarm};
    }
    if (is_paused_) return {cell("Paused; p goes on", columns), Style::kAlarm};
    const std::string keys =
        "q quit  p pause  1-5 one list  sort: l load  c calls  b bytes  e errors  t time";
    return {keys.substr(0, columns), Style::kFaint};
  }

  void draw() {
    const View view{terminal_.columns(), terminal_.lines() - 1, request_.order, panel_};
    terminal_.draw(sample_ ? lay_out(*sample_, view) : std::vector<Line>(), footer());
  }

  Terminal& terminal_;
  const std::shared_ptr<Feed> feed_;
  stats::SampleRequest request_;
  Panel panel_ = Panel::kAll;
  bool is_paused_ = false;
  std::optional<stats::Sample> sample_;
  std::string problem_;
};

}  // namespace

io::Result<void> run(const cli::Arguments& arguments, const conf::Config& config) {
  std::setlocale(LC_CTYPE, "");
  const stats::SampleRequest request{
      static_cast<uint32_t>(std::lround(arguments.interval_seconds * 1000)), arguments.top.rows,
      stats::order_named(arguments.top.order).value_or(stats::Order::kLoad)};
  const auto feed = std::make_shared<Feed>(config);
  const auto terminal = arguments.json || arguments.count > 0 ? nullptr : Terminal::open();
  return terminal ? LiveView(*terminal, feed, request).run()
                  : print_samples(*feed, request, arguments);
}

}  // namespace server::top
