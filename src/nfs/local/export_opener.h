// From the exports' settings to the table that serves them, without waiting for a stuck one.
#pragma once

#include <map>
#include <set>

#include "io/prober.h"
#include "nfs/local/export_probe.h"
#include "nfs/local/export_resources.h"

namespace nfs::local {

// Its tables take over what the present one knows about the exports that stay. An export whose
// directory cannot be had is in them too, as not available.
//
// Threads: one at a time, which may block.
class ExportOpener {
 public:
  explicit ExportOpener(ExportResources& resources) : resources_(resources) {}

  // It looks at every path. It fails if they are all on file systems that can never be served.
  io::Result<ExportTable> open(std::vector<access::Export> exports);
  // With the present settings. It looks only at the paths that had a problem, and at those that the
  // mount table says may have changed.
  io::Result<ExportTable> reopen();

 private:
  enum class Occasion : bool { kReload, kRefresh };

  // The making of one table.
  struct Pass {
    Occasion occasion;
    std::shared_ptr<const ExportTable> previous;
    std::shared_ptr<const MountTree> mounts;
    std::set<dev_t> silent_devices;
    unsigned silences = 0;
    ExportTable table;
    // The real directories that only exports files export, each with a name that it has there.
    std::map<std::string, std::string> in_exports_files;
  };

  io::Result<ExportTable> make_table(std::vector<ServedExport> with_sections, Occasion occasion);
  void add_nested(Pass& pass, const ServedExport& parent);
  std::optional<ExportPlace> place_for_nested(Pass& pass, const access::Export& settings,
                                              const Nesting& nesting);
  io::Result<ExportPlace> find_place(Pass& pass, const access::Export& settings,
                                     const std::optional<Nesting>& nesting);
  io::Result<ProbedDirectory> probe(Pass& pass, const access::Export& settings,
                                    std::optional<dev_t> device, io::Duration patience);
  ExportPlace place_of(ProbedDirectory directory, const access::Export& settings,
                       const std::optional<Nesting>& nesting, const ExportPlace* old);
  ExportPlace no_place(const access::Export& settings, const io::Error& error) const;

  ExportResources& resources_;
  io::Prober prober_;
};

}  // namespace nfs::local
