// Stands in front of the kernel's NFS server and makes its handles as long as NFS allows, which no
// packaged server does. In replies it fills each up with its true length, and in calls undoes that.
//
// usage: long-handles PORT SERVER_PORT FSID 64|128
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Words = std::vector<uint32_t>;  // As on the wire.

constexpr uint32_t kLastFragment = 0x80000000;
constexpr uint32_t kLongestVersion4Bytes = 128;
constexpr uint32_t kGetHandle = 10;

uint32_t fsid = 0;
uint32_t handle_bytes = 0;

// A length, then: handle version 1, no authentication, a numeric fsid, any kind of file id.
bool is_handle_at(const Words& record, size_t at) {
  return at + 2 < record.size() && ntohl(record[at]) <= handle_bytes &&
         ntohl(record[at + 1]) >> 8 == 0x010001 && record[at + 2] == fsid;
}

void lengthen_handles(Words& reply) {
  for (size_t at = 2; at < reply.size(); ++at) {
    // Other v4 results hold handles inside a counted list, which would have to grow too.
    const bool may_grow =
        handle_bytes != kLongestVersion4Bytes || ntohl(reply[at - 2]) == kGetHandle;
    if (!may_grow || !is_handle_at(reply, at)) continue;
    const uint32_t length = std::exchange(reply[at], htonl(handle_bytes));
    const uint32_t words = ntohl(length) / 4;
    const auto end = reply.begin() + static_cast<ptrdiff_t>(at + 1 + words);
    reply.insert(end, handle_bytes / 4 - words, length);
  }
}

void shorten_handles(Words& call) {
  static std::atomic<bool> reported = false;
  const size_t long_words = handle_bytes / 4;
  for (size_t at = 0; at + long_words < call.size(); ++at) {
    if (!is_handle_at(call, at) || ntohl(call[at]) != handle_bytes) continue;
    call[at] = call[at + long_words];
    const auto start = call.begin() + static_cast<ptrdiff_t>(at + 1);
    call.erase(start + ntohl(call[at]) / 4, start + static_cast<ptrdiff_t>(long_words));
    if (!reported.exchange(true)) {
      dprintf(STDOUT_FILENO, "a call came with a handle of %u bytes\n", handle_bytes);
    }
  }
}

// The kernel's client and server send each record as one fragment.
void relay(int from, int to, void (*visit)(Words&)) {
  uint32_t mark = 0;
  while (recv(from, &mark, sizeof mark, MSG_WAITALL) == sizeof mark) {
    Words record((ntohl(mark) & ~kLastFragment) / 4);
    if (recv(from, record.data(), 4 * record.size(), MSG_WAITALL) <= 0) break;
    visit(record);
    record.insert(record.begin(), htonl(kLastFragment | static_cast<uint32_t>(4 * record.size())));
    if (send(to, record.data(), 4 * record.size(), MSG_NOSIGNAL) < 0) break;
  }
  shutdown(to, SHUT_RDWR);
}

int open_socket(int (*attach)(int, const sockaddr*, socklen_t), in_addr_t host, const char* port) {
  const sockaddr_in address{AF_INET, htons(static_cast<uint16_t>(std::stoi(port))), {htonl(host)}};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (attach(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    std::perror(port);
    std::exit(1);
  }
  return fd;
}

void serve(int client, int server) {
  std::thread calls(relay, client, server, shorten_handles);
  relay(server, client, lengthen_handles);
  calls.join();
  close(client);
  close(server);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: long-handles PORT SERVER_PORT FSID 64|128\n", stderr);
    return 2;
  }
  fsid = static_cast<uint32_t>(std::stoi(argv[3]));
  handle_bytes = static_cast<uint32_t>(std::stoi(argv[4]));
  const int listener = open_socket(bind, INADDR_ANY, argv[1]);
  listen(listener, SOMAXCONN);
  for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;) {
    std::thread(serve, client, open_socket(connect, INADDR_LOOPBACK, argv[2])).detach();
  }
  std::perror("accept");
  return 1;
}
