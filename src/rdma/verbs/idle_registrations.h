// Registrations that are kept only for speed, and give way when the device refuses another.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

namespace rdmapool::detail {

// While it lives, its owner is on the process's list of those who can make room. The lock limit is
// the process's, so the list covers all devices.
//
// Threads: any. One thread makes room at a time.
// Fork: a child starts with an empty list, and must not destroy what it inherited.
class IdleRegistrations {
 public:
  // Deregisters all whose memory has gone, and up to `count` others. False if there were none.
  // It must not register memory, nor take a lock that is held while memory is registered.
  using Drop = std::function<bool(size_t count)>;

  explicit IdleRegistrations(Drop drop) noexcept;
  IdleRegistrations(const IdleRegistrations&) = delete;
  IdleRegistrations& operator=(const IdleRegistrations&) = delete;
  ~IdleRegistrations();

  // No Drop runs while the result is held.
  static std::unique_lock<std::mutex> pause() noexcept;

  // Repeats `attempt`, which returns a Result, while it gives ENOMEM and room can be made. What is
  // cheapest to lose goes first: registrations of memory that has gone, then `own`, then anyone's.
  template <class Attempt>
  static auto give_way_to(const Attempt& attempt, const IdleRegistrations* own = nullptr) {
    // The device does not say how much it lacks. Doubling finds out with few attempts, and comes to
    // an end even if other threads take all the room that is made.
    for (size_t count = 1;; count *= 2) {
      const uint64_t rounds_before = rounds();
      auto result = attempt();
      if (result || result.error().code() != ENOMEM || count == 0) return result;
      if (!make_room(count, own, rounds_before)) return result;
    }
  }

 private:
  struct Registry;

  // How often room has been made.
  static uint64_t rounds() noexcept;
  static bool make_room(size_t count, const IdleRegistrations* own, uint64_t rounds_seen) noexcept;
  static bool drop_from_all(size_t count) noexcept;

  const Drop drop_;
  IdleRegistrations* next_ = nullptr;
};

}  // namespace rdmapool::detail
