// The options of exports(5), and what each means here. docs/guide/moving.md lists them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nfs/access/export_policy.h"

namespace server::conf {

// Those of one entry, starting from that format's defaults.
class ExportsOptions {
 public:
  struct Remark {
    std::string option;
    std::string_view why;
  };

  // `list` is like "rw,no_root_squash". A later option overrides an earlier one.
  void add(std::string_view list);

  // Without a name, a path or clients. It refuses them if obstacle() says why.
  nfs::access::Export rule() const;
  // Why the entry cannot be served as strictly as it asks. Empty if it can.
  std::string obstacle() const;
  // The options that have no effect here.
  const std::vector<Remark>& ignored() const { return ignored_; }
  bool is_version_4_root() const { return is_version_4_root_; }

 private:
  // The options that may differ from one security flavor to another.
  struct FlavorOptions {
    nfs::access::Squash squash() const;

    bool read_only = true;
    bool secure = true;
    bool root_squash = true;
    bool all_squash = false;
  };
  struct NamedFlavor {
    rpc::Security security;
    FlavorOptions options;
    bool is_current = true;  // The last sec= of this list names it.
  };

  void add_one(std::string_view option);
  bool add_flavor_option(std::string_view option);
  bool add_switch(std::string_view option);
  bool add_assignment(std::string_view name, std::string_view value);
  void add_flavors(std::string_view list);
  void add_id(std::string_view name, std::string_view value, uint32_t& id);
  void cannot_serve(std::string why);

  nfs::access::Export rule_;
  FlavorOptions latest_;
  std::vector<NamedFlavor> named_;  // In the order of their first sec=.
  std::string flavors_;             // The last sec=, if any.
  std::string transports_;          // The last xprtsec=, if any.
  bool allows_plain_transport_ = false;
  bool is_version_4_root_ = false;
  std::string obstacle_;
  std::vector<Remark> ignored_;
};

}  // namespace server::conf
