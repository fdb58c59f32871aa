#include "rpc/dispatch/service_table.h"

#include <algorithm>

namespace rpc {

Authenticator* Service::authenticator_for(const CallHeader& header) const {
  return program_set != nullptr ? program_set->authenticator_for(header)
                                : PlainAuthenticator::for_flavor(header.flavor);
}

CountedProgram* Service::find(ProgramSearch& search) const {
  for (const auto& counted : programs) {
    if (search.matches(counted->info.number, counted->info.versions)) return counted.get();
  }
  return nullptr;
}

ServiceTable::ServiceTable(Admission fallback) {
  services_.emplace_back().admission = std::move(fallback);
}

ServiceId ServiceTable::add(ServiceSettings settings) {
  Service service{std::move(settings), ServiceId{++added_}};
  for (Program* program : service.program_set->all()) add_to(service, *program);
  const std::lock_guard lock(mutex_);
  return services_.emplace_back(std::move(service)).id;
}

void ServiceTable::add_to(Service& service, Program& program) {
  const ProgramInfo info = program.info();
  const std::lock_guard lock(mutex_);
  CountedProgram counted{&program, info, counters_of(info)};
  if (!info.operation_names.empty()) {
    counted.operations =
        counters_of({info.number, info.versions, info.operations_name, info.operation_names});
  }
  service.programs.push_back(std::make_unique<CountedProgram>(counted));
}

std::span<ProcedureCounters> ServiceTable::counters_of(const ProgramInfo& info) {
  const auto same = std::find_if(counters_.begin(), counters_.end(), [&](const auto& known) {
    return known.info.name == info.name &&
           std::ranges::equal(known.info.procedure_names, info.procedure_names);
  });
  if (same != counters_.end()) return same->procedures;
  counters_.push_back({info, std::vector<ProcedureCounters>(info.procedure_names.size())});
  return counters_.back().procedures;
}

void ServiceTable::move(ServiceId id, std::vector<io::Address> addresses) {
  const std::lock_guard lock(mutex_);
  with_id(id).addresses = std::move(addresses);
}

void ServiceTable::remove(ServiceId id) {
  const std::lock_guard lock(mutex_);
  with_id(id).is_removed = true;
  loop_.post(reap_);
}

bool ServiceTable::admits(const io::Address& peer, const io::Address& local) const {
  const std::lock_guard lock(mutex_);
  return at(local).admits(peer, local);
}

bool ServiceTable::awaits_name(const io::Address& peer, const io::Address& local) const {
  const std::lock_guard lock(mutex_);
  const Admission& awaits = at(local).awaits_name;
  return awaits && awaits(peer, local);
}

Service& ServiceTable::enter(const io::Address& local) {
  Service& service = *find(local);
  ++service.connections;
  return service;
}

void ServiceTable::leave(Service& service) {
  if (--service.connections == 0 && service.is_removed) loop_.post(reap_);
}

std::vector<const ProgramCounters*> ServiceTable::counters() const {
  const std::lock_guard lock(mutex_);
  std::vector<const ProgramCounters*> all;
  all.reserve(counters_.size());
  for (const ProgramCounters& one : counters_) all.push_back(&one);
  return all;
}

Service* ServiceTable::find(const io::Address& local) const {
  Service* for_the_rest = &services_.front();
  for (Service& service : services_) {
    if (service.is_removed) continue;
    if (service.addresses.empty()) for_the_rest = &service;
    for (const io::Address& address : service.addresses) {
      if (address.host() == local.host()) return &service;
    }
  }
  return for_the_rest;
}

Service& ServiceTable::with_id(ServiceId id) {
  return *std::find_if(services_.begin(), services_.end(),
                       [id](const Service& service) { return service.id == id; });
}

void ServiceTable::reap() {
  const std::lock_guard lock(mutex_);
  services_.remove_if([](const Service& one) { return one.is_removed && one.connections == 0; });
}

}  // namespace rpc
