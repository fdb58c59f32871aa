// RPCSEC_GSS: credentials, tickets, and the bodies of krb5i and krb5p.
#pragma once

#include "tests/fuzz/targets.h"

namespace fuzz {

bool run_gss(rpc::Bytes input);
std::vector<std::string> gss_seeds();

}  // namespace fuzz
