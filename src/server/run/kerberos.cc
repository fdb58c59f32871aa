#include "server/run/kerberos.h"

#include "io/log.h"
#include "nfs/access/id_mapping.h"
#include "rpc/gss/acceptor.h"

namespace server::run {

Kerberos::Kerberos() : service_({}, nfs::access::user_of_principal) {}

void Kerberos::apply(const conf::Config& config) {
  service_.set_keytab(config.server.keytab);
  if (!config.wants_kerberos()) return;
  is_on_ = true;
  if (const auto usable = rpc::gss::check_keytab(config.server.keytab); !usable) {
    io::log_unlimited(io::LogLevel::kWarning,
                      fmt::format("Kerberos mounts will fail with {}: {}; "
                                  "`nfs-rdma-proxy doctor` says how to add a key",
                                  config.server.keytab, usable.error().message()));
  }
}

}  // namespace server::run
