#include "nfs/local/identity/ring_credentials.h"

#include <algorithm>

#include "io/blocking_pool.h"

namespace nfs::local {
namespace {

constexpr size_t kMaxPersonalities = 128;

}  // namespace

io::Task<RingCredentials::PersonalityRef> RingCredentials::personality_of(
    const Identity& identity) {
  if (!needs_switch(server_, identity)) co_return own_;
  const auto known = std::find_if(recent_.begin(), recent_.end(), [&](const Stored& stored) {
    return stored.identity == identity;
  });
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
    co_return known->personality;
  }
  auto store_it = [&] { return store(identity); };
  PersonalityRef personality = co_await io::offload(store_it);
  if (!personality) co_return nullptr;
  if (recent_.size() == kMaxPersonalities) recent_.pop_back();
  recent_.push_front({identity, personality});
  co_return personality;
}

RingCredentials::PersonalityRef RingCredentials::store(const Identity& identity) {
  const ActingAs acting(server_, identity);
  if (!acting) return nullptr;
  const auto added = ring_.add_personality();
  if (!added) return nullptr;
  return {new io::Personality(*added), [&ring = ring_](const io::Personality* personality) {
            ring.remove_personality(*personality);
            delete personality;
          }};
}

}  // namespace nfs::local
