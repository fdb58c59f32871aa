// One worker's services: which programs a client finds at the address that it connected to.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "io/loop.h"
#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/program.h"
#include "rpc/memory/service_share.h"
#include "rpc/wire/program_search.h"

namespace rpc {

// Whether a host is in any client list. Called on any loop. Hosts that are not get no RDMA
// connection, and over TCP only enough of one to be told that they are refused.
using Admission = std::function<bool(const io::Address& peer, const io::Address& local)>;

// Of one program, in all services that have or had it.
struct ProgramCounters {
  ProgramInfo info;
  std::vector<ProcedureCounters> procedures;
};

struct CountedProgram {
  Program* program;
  ProgramInfo info;
  std::span<ProcedureCounters> procedures;
  std::span<ProcedureCounters> operations;
};

// The same on every worker, since all add their services in the same order. It is never reused.
enum class ServiceId : size_t {};

struct ServiceSettings {
  std::shared_ptr<ProgramSet> program_set;
  // Those of the server's that lead here; their ports are ignored. None: all that others leave.
  std::vector<io::Address> addresses;
  Admission admission;  // Unset: everybody.
  // Whether `admission` may soon answer otherwise, once the host's name is known. Unset: never.
  Admission awaits_name;
  std::shared_ptr<ServiceShare> memory_share;  // Null: it has no limit of its own.
  size_t descriptors_for_each_connection = 0;  // That its programs open.
  std::optional<std::string> upstream_name;    // If it forwards: where its calls are counted.
};

struct Service : ServiceSettings {
  bool admits(const io::Address& peer, const io::Address& local) const {
    return !admission || admission(peer, local);
  }
  // Null if the service does not take the call's flavor.
  Authenticator* authenticator_for(const CallHeader& header) const;
  // Null if there is none; `search` then says why.
  CountedProgram* find(ProgramSearch& search) const;

  ServiceId id{};
  std::vector<std::unique_ptr<CountedProgram>> programs;
  size_t connections = 0;
  bool is_removed = false;
};

// Threads: the worker's loop. Any thread may call admits(), awaits_name() and counters().
// Ownership: a service that is removed lasts until its last connection has been destroyed.
class ServiceTable {
 public:
  // It starts with a service that has no programs and no addresses, and lets in `fallback`.
  explicit ServiceTable(Admission fallback);
  ~ServiceTable() { loop_.retract(reap_); }

  // With no addresses, it takes over from that first service.
  ServiceId add(ServiceSettings settings);
  void add_to_first(Program& program) { add_to(services_.front(), program); }
  // These two leave connections as they are.
  void move(ServiceId id, std::vector<io::Address> addresses);
  void remove(ServiceId id);

  const Service& at(const io::Address& local) const { return *find(local); }
  bool admits(const io::Address& peer, const io::Address& local) const;
  bool awaits_name(const io::Address& peer, const io::Address& local) const;

  // For a connection, at its start and at its end.
  Service& enter(const io::Address& local);
  void leave(Service& service);

  // In the order that they were added. They last as long as the table.
  std::vector<const ProgramCounters*> counters() const;

 private:
  Service* find(const io::Address& local) const;
  Service& with_id(ServiceId id);
  void add_to(Service& service, Program& program);
  std::span<ProcedureCounters> counters_of(const ProgramInfo& info);
  void reap();

  io::Loop& loop_ = io::Loop::current();
  mutable std::mutex mutex_;  // Held to change the two lists, and by other threads to read them.
  std::deque<ProgramCounters> counters_;
  mutable std::list<Service> services_;
  size_t added_ = 0;
  // Later, since a connection may end inside one of its service's programs.
  io::Callback reap_{[this] { reap(); }};
};

}  // namespace rpc
