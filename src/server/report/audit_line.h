#pragma once

#include <string>

#include "rpc/audit/event.h"

namespace server::report {

// One line of JSON, with its newline. Texts are as io::printable() makes them.
std::string audit_line(const rpc::audit::Event& event);

}  // namespace server::report
