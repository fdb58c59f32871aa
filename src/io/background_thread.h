// Threads that work by themselves, beside the loops.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace io {

// It never takes a signal meant for the process. Throws as std::thread does.
template <class Body>
std::thread start_background_thread(const char* name, Body body) {
  struct WithoutSignals {
    WithoutSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &previous);
    }
    ~WithoutSignals() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }

    sigset_t previous{};
  };
  const WithoutSignals inherited_by_the_thread;
  return std::thread([name, run = std::move(body)]() mutable {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

}  // namespace io
