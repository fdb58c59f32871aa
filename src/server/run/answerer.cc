#include "server/run/answerer.h"

#include <sys/socket.h>

#include <array>

namespace server::run {
namespace {

constexpr size_t kMaxAnswering = 32;
constexpr size_t kMaxRequestBytes = 8192;
constexpr auto kAnswerTimeout = std::chrono::seconds(20);

// Empty if no whole request came.
io::Task<std::string> read_request(io::Socket& socket) {
  std::string request;
  std::array<char, 1024> block{};
  while (request.find("\n\n") == request.npos && request.find("\n\r\n") == request.npos) {
    const auto readable = co_await socket.readable();
    if (!readable || request.size() >= kMaxRequestBytes) co_return std::string();
    const ssize_t count = recv(socket.fd(), block.data(), block.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) co_return std::string();
    request.append(block.data(), std::max<ssize_t>(count, 0));
  }
  co_return request;
}

io::Task<> write_answer(io::Socket& socket, std::string_view answer) {
  while (!answer.empty()) {
    const auto writable = co_await socket.writable();
    if (!writable) co_return;
    const ssize_t count = send(socket.fd(), answer.data(), answer.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) co_return;
    answer.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

io::Task<std::string> answer_at_once(const Answerer::Answer& answer, std::string_view request,
                                     int connection_fd) {
  co_return answer(request, connection_fd);
}

}  // namespace

Answerer::Answerer(io::Fd listening, Answer answer)
    : Answerer(std::move(listening),
               AnswerInTime(std::bind_front(answer_at_once, std::move(answer)))) {}

Answerer::Answerer(io::Fd listening, AnswerInTime answer)
    : answer_(std::move(answer)),
      acceptor_(std::move(listening), 1, [this](io::Fd fd, const io::Address& /*peer*/) {
        if (connections_.size() >= kMaxAnswering) connections_.front().shut_down();
        serve(std::move(fd));
      }) {}

io::Detached Answerer::serve(io::Fd fd) {
  const auto socket = connections_.emplace(connections_.end(), std::move(fd));
  io::Timer deadline([socket] { socket->shut_down(); });
  deadline.start(kAnswerTimeout);
  const std::string request = co_await read_request(*socket);
  if (!request.empty()) {
    io::Task<std::string> answering = answer_(request, socket->fd());
    const std::string answer = co_await answering;
    co_await write_answer(*socket, answer);
  }
  connections_.erase(socket);
  ended_.notify_all();
}

io::Task<> Answerer::stop() {
  acceptor_.stop();
  for (io::Socket& socket : connections_) socket.shut_down();
  while (!connections_.empty()) co_await ended_.wait();
}

}  // namespace server::run
