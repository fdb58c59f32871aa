// One worker's services: which programs a client finds at the address that it connected to.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "rpc/dispatch/counters.h"
#include "rpc/dispatch/program.h"
#include "rpc/wire/program_search.h"

namespace rpc {

// Whether a host is in any client list. Called on any loop. Hosts that are not get no RDMA
// connection, and over TCP only enough of one to be told that they are refused.
using Admission = std::function<bool(const io::Address& peer, const io::Address& local)>;

struct CountedProgram {
  Program* program;
  ProgramInfo info;
  std::vector<ProcedureCounters> procedures;
};

// The same on every worker, since all add their services in the same order.
enum class ServiceId : size_t {};

struct Service {
  ServiceId id{};
  // Those of the server's that lead here; their ports are ignored. None: all that others leave.
  std::vector<io::Address> addresses;
  Admission admission;  // Unset: everybody.
  const ProgramSet* program_set = nullptr;
  std::vector<CountedProgram*> programs;
  // Whether `admission` may soon answer otherwise, once the host's name is known. Unset: never.
  Admission awaits_name;

  bool admits(const io::Address& peer, const io::Address& local) const {
    return !admission || admission(peer, local);
  }
  // Null if the service does not take the call's flavor.
  Authenticator* authenticator_for(const CallHeader& header) const;
  // Null if there is none; `search` then says why.
  CountedProgram* find(ProgramSearch& search) const;
};

// Threads: fill it before the first call. Any thread may then read it.
class ServiceTable {
 public:
  // It starts with a service that has no programs and no addresses, and lets in `fallback`.
  explicit ServiceTable(Admission fallback);

  // With no `addresses`, it takes over from that first service.
  void add(ProgramSet& programs, std::vector<io::Address> addresses, Admission admission,
           Admission awaits_name = {});
  void add_to_first(Program& program) { add_to(services_.front(), program); }

  const Service& at(const io::Address& local) const;
  // Of all services, in the order that they were added.
  const std::deque<CountedProgram>& programs() const { return programs_; }

 private:
  void add_to(Service& service, Program& program);

  std::deque<Service> services_;
  std::deque<CountedProgram> programs_;
};

}  // namespace rpc
