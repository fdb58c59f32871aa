// From the exports' settings to the table that serves them, without waiting for a stuck one.
#pragma once

#include <set>

#include "io/prober.h"
#include "nfs/local/export_resources.h"

namespace nfs::local {

// Threads: one at a time, which may block.
class ExportOpener {
 public:
  explicit ExportOpener(ExportResources& resources) : resources_(resources) {}

  // It takes over what the present table knows about the exports that stay.
  io::Result<ExportTable> open(std::vector<access::Export> exports);

 private:
  struct Directory {
    std::shared_ptr<Volume> volume;
    dev_t device = 0;
    bool holds_state_dir = false;
  };

  static io::Result<Directory> look_at(const access::Export& settings, const HandleKey& key,
                                       const std::string& state_dir);
  std::optional<io::Result<Directory>> probe(const access::Export& settings, io::Duration patience);
  io::Result<ServedExport> open_one(access::Export settings, const ExportTable& previous,
                                    std::set<dev_t>& silent_devices);
  std::shared_ptr<Volume> closed_off_loop(Directory directory);

  ExportResources& resources_;
  io::Prober prober_;
  bool is_starting_ = true;
};

}  // namespace nfs::local
