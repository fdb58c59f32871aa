#include "rpc/tcp/client.h"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "rpc/tcp/records.h"

namespace rpc {
namespace {

// The privileged ports that the kernel's own RPC client uses.
constexpr uint16_t kFirstClientPort = 665;
constexpr uint16_t kClientPortCount = 1024 - kFirstClientPort;
constexpr size_t kReplyStepBytes = 4096;
constexpr io::Duration kFirstResendPause = std::chrono::seconds(1);

uint32_t first_xid() {
  auto xid = static_cast<uint32_t>(io::Clock::now().time_since_epoch().count());
  [[maybe_unused]] const ssize_t filled = getrandom(&xid, sizeof xid, GRND_NONBLOCK);
  return xid;
}

bool bind_to(int fd, const io::Address& address) {
  return bind(fd, address.raw(), address.raw_size()) == 0;
}

bool bind_privileged(int fd, const io::Address& source, uint32_t seed) {
  for (uint32_t tried = 0; tried < kClientPortCount; ++tried) {
    const auto port = static_cast<uint16_t>(kFirstClientPort + (seed + tried) % kClientPortCount);
    if (bind_to(fd, source.with_port(port))) return true;
    if (errno != EADDRINUSE) break;
  }
  return false;
}

io::Result<io::Fd> udp_socket(int family) {
  io::Fd fd(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return io::system_error("cannot open a socket");
  return fd;
}

io::SysResult<io::Fd> bound_socket(int family, const ClientOptions& options, uint32_t seed) {
  auto fd = options.datagram ? udp_socket(family) : io::tcp_socket(family);
  if (!fd) return io::Errno{fd.error().code()};
  const sockaddr_in6 wildcard{.sin6_family = static_cast<sa_family_t>(family)};
  const io::Address source =
      options.source.value_or(io::Address(reinterpret_cast<const sockaddr*>(&wildcard)));
  if (options.privileged_port && bind_privileged(fd->get(), source, seed)) return std::move(*fd);
  if (options.source && !bind_to(fd->get(), source.with_port(0))) return io::Errno{errno};
  return std::move(*fd);
}

// A Unix socket connects at once or not at all.
io::SysResult<io::Fd> connect_unix(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return io::Errno{ENAMETOOLONG};
  path.copy(address.sun_path, path.size());
  io::Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd || connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return io::Errno{errno};
  }
  return fd;
}

int errno_of_refusal(Status status) {
  switch (status) {
    case Status::kProgramUnavailable:
    case Status::kVersionMismatch:
    case Status::kProcedureUnavailable:
      return EPROTONOSUPPORT;
    case Status::kBadCredentials:
    case Status::kRejectedCredentials:
    case Status::kAuthTooWeak:
    case Status::kGssCredentialProblem:
    case Status::kGssContextProblem:
      return EACCES;
    default:
      return EPROTO;
  }
}

}  // namespace

struct Client::Stream {
  Stream(io::Fd fd, const ClientOptions& options)
      : socket(std::move(fd)),
        reader(socket, options.max_reply_bytes, options.timeout),
        writer(socket, options.timeout) {}

  io::Socket socket;
  tcp::RecordReader reader;
  tcp::RecordWriter writer;
};

void Interrupter::interrupt() {
  interrupted_ = true;
  for (Client& client : clients_) client.break_off(ECANCELED);
}

Client::Client(ServerAddress server, const ClientOptions& options)
    : server_(std::move(server)), options_(options), xid_(first_xid()) {
  if (options_.interrupter != nullptr) options_.interrupter->clients_.push_back(*this);
}

Client::~Client() = default;

io::Task<io::Result<void>> Client::connect() {
  const auto done = co_await run(Step::kConnect, Procedure(), Bytes());
  if (!done) co_return done.error();
  co_return io::Result<void>();
}

io::Task<io::Result<Client::Results>> Client::call(Procedure procedure, Bytes arguments) {
  return run(Step::kReceive, procedure, arguments);
}

io::Task<io::Result<void>> Client::send(Procedure procedure, Bytes arguments) {
  const auto done = co_await run(Step::kSend, procedure, arguments);
  if (!done) co_return done.error();
  co_return io::Result<void>();
}

io::Task<io::Result<Client::Results>> Client::run(Step last, Procedure procedure, Bytes arguments) {
  if (options_.interrupter != nullptr && options_.interrupter->is_interrupted()) {
    co_return io::system_error("cannot call " + name(), ECANCELED);
  }
  XdrWriter message;
  encode_call(message, ++xid_, procedure, options_.credentials);
  if (!arguments.empty()) message.fixed(arguments);

  broken_off_ = 0;
  io::Timer deadline([this] { break_off(ETIMEDOUT); });
  deadline.start(options_.timeout);
  const Bytes bytes = message.xdr();
  const auto reply = co_await exchange(last, bytes);
  if (!reply || broken_off_ != 0) stream_.reset();
  if (!reply) {
    const int code = broken_off_ != 0 ? broken_off_ : reply.error().code;
    co_return io::system_error("cannot call " + name(), code);
  }
  if (last != Step::kReceive) co_return Results();
  co_return results_of(*reply);
}

io::Task<io::SysResult<Client::Results>> Client::exchange(Step last, Bytes message) {
  if (!stream_) {
    const auto opened = co_await open();
    if (!opened) co_return opened.error();
  }
  if (last == Step::kConnect) co_return Results();
  if (options_.datagram) {
    auto answer = co_await exchange_datagrams(last, message);
    co_return answer;
  }
  const Message whole{message, {}};
  const auto sent = co_await stream_->writer.send(whole);
  if (!sent) co_return sent.error();
  if (last == Step::kSend) co_return Results();
  auto reply = co_await receive();
  co_return reply;
}

io::Task<io::SysResult<void>> Client::open() {
  const auto* address = std::get_if<io::Address>(&server_);
  auto fd = address != nullptr ? bound_socket(address->family(), options_, xid_)
                               : connect_unix(std::get<UnixSocket>(server_).path);
  if (!fd) co_return fd.error();
  stream_ = std::make_unique<Stream>(std::move(*fd), options_);
  if (address == nullptr) co_return io::SysResult<void>();
  const auto connected = co_await stream_->socket.connect(*address, io::kForever);
  co_return connected;
}

io::Task<io::SysResult<Client::Results>> Client::receive() {
  tcp::RecordReader& reader = stream_->reader;
  const auto begun = co_await reader.next_record();
  if (!begun) co_return begun.error();
  Results reply;
  while (!reader.at_record_end()) {
    const size_t filled = reply.size();
    reply.resize(filled + kReplyStepBytes);
    const auto room = std::span(reply).subspan(filled);
    const auto got = co_await reader.read(room);
    if (!got) co_return got.error();
    reply.resize(filled + *got);
  }
  if (XdrReader(reply).u32() != xid_) co_return io::Errno{EBADMSG};
  co_return reply;
}

// run()'s deadline ends it.
io::Task<io::SysResult<Client::Results>> Client::exchange_datagrams(Step last, Bytes message) {
  io::Socket& socket = stream_->socket;
  Results reply(options_.max_reply_bytes);
  for (io::Duration pause = kFirstResendPause;; pause *= 2) {
    if (::send(socket.fd(), message.data(), message.size(), MSG_NOSIGNAL) < 0) {
      co_return io::Errno{errno};
    }
    if (last == Step::kSend) co_return Results();
    const auto resend_at = io::Clock::now() + pause;
    while (io::Clock::now() < resend_at) {
      const io::Duration left = resend_at - io::Clock::now();
      const auto ready = co_await socket.readable(left);
      if (!ready && ready.error().code != ETIMEDOUT) co_return ready.error();
      const ssize_t got = recv(socket.fd(), reply.data(), reply.size(), MSG_TRUNC);
      if (got < 0 && errno != EAGAIN) co_return io::Errno{errno};
      if (got < 4 || load_u32(reply.data()) != xid_) continue;
      if (static_cast<size_t>(got) > reply.size()) co_return io::Errno{EMSGSIZE};
      reply.resize(static_cast<size_t>(got));
      co_return reply;
    }
  }
}

io::Result<Client::Results> Client::results_of(Bytes reply) const {
  XdrReader in(reply);
  const std::optional<Status> status = decode_reply(in);
  if (!status) return io::Error(EBADMSG, name() + " sent a malformed reply");
  if (*status != Status::kSuccess) {
    return io::Error(errno_of_refusal(*status),
                     fmt::format("{} refused the call: {}", name(), describe(*status)));
  }
  const Bytes results = reply.subspan(in.position());
  return Results(results.begin(), results.end());
}

void Client::break_off(int code) {
  broken_off_ = code;
  if (stream_) stream_->socket.shut_down();
}

std::string Client::name() const {
  const auto* address = std::get_if<io::Address>(&server_);
  return address != nullptr ? address->text() : std::get<UnixSocket>(server_).path;
}

}  // namespace rpc
