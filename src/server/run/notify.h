#pragma once

#include <string_view>

namespace server::run {

// Tells systemd of a state such as "READY=1", as sd_notify(3) describes. Does nothing unless the
// service manager has set NOTIFY_SOCKET.
void notify_service_manager(std::string_view state);

}  // namespace server::run
