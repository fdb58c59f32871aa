#include "server/run/worker_services.h"

namespace server::run {
namespace {

// A connection to the upstream's NFS, and one to its MOUNT.
constexpr size_t kDescriptorsToUpstream = 2;

struct HeldPrograms {
  std::shared_ptr<Backend> backend;  // First, so that it outlives its programs.
  std::unique_ptr<rpc::ProgramSet> programs = backend->make_programs();
};

rpc::ServiceSettings service_for(const Services::Entry& entry) {
  const auto held = std::make_shared<HeldPrograms>(HeldPrograms{entry.backend});
  return {.program_set = {held, held->programs.get()},
          .addresses = entry.addresses,
          .admission = std::bind_front(&Backend::admits, entry.backend.get()),
          .awaits_name = std::bind_front(&Backend::awaits_name, entry.backend.get()),
          .memory_share = entry.memory_share,
          .descriptors_for_each_connection = entry.memory_share ? kDescriptorsToUpstream : 0,
          .upstream_name = entry.backend->upstream_name()};
}

}  // namespace

void WorkerServices::follow(const std::vector<Services::Entry>& entries) {
  rpc::ServiceTable& table = endpoint_.services();
  std::map<const Backend*, rpc::ServiceId> left = std::exchange(served_, {});
  for (const Services::Entry& entry : entries) {
    auto known = left.extract(entry.backend.get());
    if (known) table.move(known.mapped(), entry.addresses);
    served_[entry.backend.get()] = known ? known.mapped() : table.add(service_for(entry));
  }
  for (const auto& [backend, id] : left) table.remove(id);
  endpoint_.close_unadmitted();
}

}  // namespace server::run
