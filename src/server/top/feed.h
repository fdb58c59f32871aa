// Samples from the running server, with the users' names filled in.
#pragma once

#include <future>
#include <map>

#include "io/fd.h"
#include "server/conf/config.h"
#include "server/stats/sample.h"

namespace server::top {

// Threads: one at a time.
class Feed {
 public:
  explicit Feed(conf::Config config) : config_(std::move(config)) {}

  // Blocks for the request's interval.
  io::Result<stats::Sample> take(const stats::SampleRequest& request);

 private:
  void name_user(stats::Subject& subject);

  const conf::Config config_;
  std::map<uint32_t, std::string> user_names_;
};

// A sample that a thread of its own waits for, so that keys work meanwhile.
//
// Ownership: destroying it does not wait; the thread keeps what it needs.
class PendingSample {
 public:
  PendingSample(std::shared_ptr<Feed> feed, const stats::SampleRequest& request,
                std::chrono::milliseconds delay);

  // Readable once take() would not wait.
  int fd() const { return ready_->get(); }
  io::Result<stats::Sample> take() { return result_.get(); }

 private:
  std::shared_ptr<io::Fd> ready_;
  std::future<io::Result<stats::Sample>> result_;
};

}  // namespace server::top
