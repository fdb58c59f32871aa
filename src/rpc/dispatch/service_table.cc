#include "rpc/dispatch/service_table.h"

namespace rpc {

Authenticator* Service::authenticator_for(const CallHeader& header) const {
  return program_set != nullptr ? program_set->authenticator_for(header)
                                : PlainAuthenticator::for_flavor(header.flavor);
}

CountedProgram* Service::find(ProgramSearch& search) const {
  for (CountedProgram* counted : programs) {
    if (search.matches(counted->info.number, counted->info.versions)) return counted;
  }
  return nullptr;
}

ServiceTable::ServiceTable(Admission fallback) {
  services_.push_back({.admission = std::move(fallback)});
}

void ServiceTable::add(ProgramSet& programs, std::vector<io::Address> addresses,
                       Admission admission, Admission awaits_name) {
  services_.push_back(
      {ServiceId{services_.size()}, std::move(addresses), std::move(admission), &programs});
  services_.back().awaits_name = std::move(awaits_name);
  for (Program* program : programs.all()) add_to(services_.back(), *program);
}

void ServiceTable::add_to(Service& service, Program& program) {
  const ProgramInfo info = program.info();
  programs_.push_back(
      {&program, info, std::vector<ProcedureCounters>(info.procedure_names.size())});
  service.programs.push_back(&programs_.back());
}

const Service& ServiceTable::at(const io::Address& local) const {
  const Service* for_the_rest = &services_.front();
  for (const Service& service : services_) {
    if (service.addresses.empty()) for_the_rest = &service;
    for (const io::Address& address : service.addresses) {
      if (address.host() == local.host()) return service;
    }
  }
  return *for_the_rest;
}

}  // namespace rpc
