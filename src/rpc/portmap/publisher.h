// Tells clients on which ports this server's programs listen.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rpc/portmap/look_up.h"

namespace rpc::portmap {

struct Offer {
  enum class Reach { kTcp, kUdp };

  uint32_t program = 0;
  uint32_t version = 0;
  uint16_t port = 0;
  Reach reach = Reach::kTcp;

  bool operator==(const Offer&) const = default;
};

// How a notice names a program that another server has registered, and what it advises.
struct KnownProgram {
  uint32_t number = 0;
  std::string_view name;
  std::string_view remedy;
};

struct PublisherSettings {
  std::vector<io::Address> listen;  // The server's addresses. Their ports are ignored.
  std::vector<Offer> offers;        // Their ports must be bound already.
  uint16_t port = kPort;
  std::string rpcbind_socket = "/run/rpcbind.sock";
  std::vector<KnownProgram> known_programs;
  // How long check() leaves a lost entry to whoever has just taken it out.
  io::Duration settling_time = std::chrono::seconds(1);
};

class Responder;

// Registers with a running rpcbind, or else answers on its port. Entries that a dead server left
// are replaced; a program that a live server has registered is left to it.
//
// Threads: only the loop that started it, and one task at a time.
// Ownership: await stop() before destroying it.
class Publisher {
 public:
  enum class Mode { kRegistered, kAnswering, kUnavailable };

  // Never fails, since clients that are told the ports can mount anyway: see notices().
  static io::Task<std::unique_ptr<Publisher>> start(PublisherSettings settings);
  ~Publisher();

  // Registers again whatever rpcbind has lost, and renews notices().
  io::Task<> refresh();
  // The same, for calling every few seconds. It never takes the port of an rpcbind that has
  // stopped, which could then not start again.
  io::Task<> check();
  // Close the offers' ports first. It takes out this server's entries, but not those whose port is
  // still in use: servers on different addresses of one machine have the same entries.
  io::Task<> stop();

  Mode mode() const { return mode_; }
  bool publishes(uint32_t program) const;
  // What could not be done, each with its remedy: warnings to log.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  explicit Publisher(PublisherSettings settings);
  io::Task<bool> register_anywhere(io::Duration settling_time);
  io::Task<bool> register_with(const ServerAddress& address, io::Duration settling_time);
  io::Task<> unregister();
  void answer();
  void give_up(std::string notice);

  const PublisherSettings settings_;
  Mode mode_ = Mode::kUnavailable;
  ServerAddress rpcbind_;
  bool has_met_rpcbind_ = false;
  std::unique_ptr<Responder> responder_;
  std::vector<uint32_t> published_;
  std::vector<std::string> notices_;
};

}  // namespace rpc::portmap
