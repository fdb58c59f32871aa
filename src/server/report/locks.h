// What `locks` prints.
#pragma once

#include <array>

#include "nfs/local/local_exports.h"
#include "nfs/state/listing.h"

namespace server::report {

struct LockListing {
  struct Client {
    nfs::state::Holder holder;  // Its name is as it is shown: short, and printable.
    std::array<uint64_t, nfs::state::Held::kKinds> counts{};
  };
  struct Entry {
    nfs::state::Held held;
    const Client* client = nullptr;
    nfs::local::Whereabouts file;
  };

  std::vector<std::unique_ptr<Client>> clients;
  std::vector<Entry> entries;
  uint64_t clients_left_out = 0;
  uint64_t entries_left_out = 0;
};

// The server's answers.
std::string locks_json(const LockListing& listing);
std::string released_json(const LockListing& listing, const std::vector<std::string>& warnings);
std::string locks_error_json(const io::Error& error);

// Takes any of those, and gives the error of the last.
io::Result<std::string> locks_text(std::string_view json);

}  // namespace server::report
