#pragma once

#include <systemd/sd-daemon.h>

#include <string>

#include "io/log.h"
#include "io/result.h"

namespace server::run {

inline void notify_service_manager(const std::string& state) {
  if (const int status = sd_notify(0, state.c_str()); status < 0) {
    io::log(io::LogLevel::kWarning, "cannot notify the service manager: {}",
            io::describe_errno(-status));
  }
}

}  // namespace server::run
