// What the fuzz targets share.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "io/blocking_pool.h"
#include "rpc/dispatch/endpoint.h"

namespace fuzz {

inline void require(bool promise, const char* what) {
  if (promise) return;
  std::fprintf(stderr, "broken promise: %s\n", what);
  std::abort();
}

inline std::string words(std::initializer_list<uint32_t> values) {
  rpc::XdrWriter out;
  for (const uint32_t value : values) out.u32(value);
  return std::string(rpc::as_text(out.xdr()));
}

inline std::string call_header(const rpc::Procedure& procedure) {
  const rpc::AuthSys sys{1, "client", 1000, 1000, {4, 24}, 2};
  rpc::XdrWriter out;
  rpc::encode_call(out, 7, procedure, &sys);
  return std::string(rpc::as_text(out.xdr()));
}

inline io::Loop& the_loop() {
  static io::BlockingPool blocking;
  static const std::unique_ptr<io::Loop> loop = *io::Loop::create(blocking, io::UseIoUring::kNo);
  return *loop;
}

class SilentClient final : public rpc::Connection {
 public:
  explicit SilentClient(rpc::Endpoint& endpoint)
      : Connection(endpoint, rpc::Transport::kRdma, *io::Address::parse("192.0.2.2"),
                   *io::Address::parse("192.0.2.1")) {}

  io::SysResult<void> send_call(rpc::Bytes /*message*/) override { return io::Errno{ENOTCONN}; }
  size_t max_unanswered_callbacks() const override { return 1; }

 private:
  void on_close() override {}
};

}  // namespace fuzz
