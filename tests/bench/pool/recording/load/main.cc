// The load under which the server's allocations are recorded: GETATTRs, and READs and WRITEs of
// 4 KiB to 1 MiB, from several connections with several calls in flight on each.
//
//   trace-load URL     of an export that holds a file "data" of 16 MiB

#include <fcntl.h>
#include <poll.h>
#include <sys/time.h>

// It needs sys/time.h first.
#include <nfsc/libnfs.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

namespace {

constexpr size_t kConnections = 4;
constexpr size_t kCallsInFlight = 16;  // On each connection.
constexpr size_t kCalls = 3000;
constexpr size_t kLargestBytes = size_t{1} << 20;
constexpr size_t kFileBytes = 16 * kLargestBytes;
constexpr int kSilenceLimitMilliseconds = 60000;

void require(bool done, const char* what) {
  if (done) return;
  std::fprintf(stderr, "trace-load: %s failed\n", what);
  std::exit(1);
}

class Client {
 public:
  explicit Client(const char* url) {
    const std::unique_ptr<nfs_url, void (*)(nfs_url*)> parts(nfs_parse_url_dir(nfs_.get(), url),
                                                             nfs_destroy_url);
    require(parts && nfs_mount(nfs_.get(), parts->server, parts->path) == 0, "mounting");
    require(nfs_open(nfs_.get(), "/data", O_RDWR, &file_) == 0, "opening the file");
  }

  size_t in_flight() const { return in_flight_; }

  // Four calls in ten are GETATTRs, three are READs and three are WRITEs.
  void start_call(std::mt19937_64& random) {
    static const std::vector<char> data(kLargestBytes, 'x');
    const size_t kind = random() % 10;
    const size_t bytes = size_t{4096} << random() % 9;
    const size_t offset = random() % (kFileBytes / bytes) * bytes;
    nfs_context* const nfs = nfs_.get();
    const int queued =
        kind < 4   ? nfs_fstat64_async(nfs, file_, on_reply, this)
        : kind < 7 ? nfs_pread_async(nfs, file_, offset, bytes, on_reply, this)
                   : nfs_pwrite_async(nfs, file_, offset, bytes, data.data(), on_reply, this);
    require(queued == 0, "queueing a call");
    ++in_flight_;
  }

  pollfd awaited() {
    return {nfs_get_fd(nfs_.get()), static_cast<short>(nfs_which_events(nfs_.get()))};
  }
  void serve(short events) { require(nfs_service(nfs_.get(), events) == 0, "the connection"); }

 private:
  static void on_reply(int status, nfs_context* /*nfs*/, void* /*data*/, void* self) {
    require(status >= 0, "a call");
    --static_cast<Client*>(self)->in_flight_;
  }

  std::unique_ptr<nfs_context, void (*)(nfs_context*)> nfs_{nfs_init_context(),
                                                            nfs_destroy_context};
  nfsfh* file_ = nullptr;
  size_t in_flight_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: trace-load URL\n", stderr);
    return 2;
  }
  std::vector<Client> clients;
  while (clients.size() < kConnections) clients.emplace_back(argv[1]);
  std::mt19937_64 random(1);
  for (size_t started = 0;;) {
    std::array<pollfd, kConnections> descriptors{};
    size_t in_flight = 0;
    for (size_t index = 0; index < kConnections; ++index) {
      Client& client = clients[index];
      for (; started < kCalls && client.in_flight() < kCallsInFlight; ++started) {
        client.start_call(random);
      }
      in_flight += client.in_flight();
      descriptors[index] = client.awaited();
    }
    if (in_flight == 0) return 0;
    require(poll(descriptors.data(), kConnections, kSilenceLimitMilliseconds) > 0, "waiting");
    for (size_t index = 0; index < kConnections; ++index) {
      if (descriptors[index].revents != 0) clients[index].serve(descriptors[index].revents);
    }
  }
}
