#include "nfs/local/local_file_system.h"

#include "nfs/local/export_table.h"
#include "nfs/local/operations.h"
#include "nfs/local/operations/read_write.h"

namespace nfs::local {
namespace {

using access::Caller;
using fs::Change;
using fs::Handle;

// Whether an operation is brief on a file system that never blocks. Freeing a large file is not,
// nor is sorting a large directory.
enum class Pace : bool { kBrief, kMayTakeLong };

// Admits each call, and decides on which thread it runs.
class LocalFileSystem final : public fs::FileSystem {
 public:
  explicit LocalFileSystem(ExportResources& shared)
      : shared_(shared), gate_(shared), data_(shared) {
    OpenFileCache::keep_this_thread_unblocked();
    keep_this_threads_credentials();
  }

  std::vector<access::Export> exports() const override {
    std::vector<access::Export> settings;
    for (ServedExport& served : shared_.exports.copy())
      settings.push_back(std::move(served.settings));
    return settings;
  }

  Async<Handle> mount(const Caller& caller, std::string_view path) override {
    std::vector<std::string_view> below;
    const auto request = gate_.admit_mount(caller, path, below);
    if (!request) co_return request.error();
    auto walk = [&] { return operations::mount(*request, below); };
    auto handle = co_await io::offload(walk);
    co_return std::move(handle);
  }

  Async<fs::Attributes> get_attributes(const Caller& caller, const Handle& file) override {
    return await<fs::Attributes>(
        caller, file, Intent::kLook,
        [this, &file](const Request& request) { return data_.get_attributes(request, file); });
  }

  Async<void> set_attributes(const Caller& caller, const Handle& file,
                             const fs::NewAttributes& attributes,
                             const std::optional<fs::Time>& guard, Change& change) override {
    return run<void>(caller, file, Intent::kChange, Pace::kMayTakeLong,
                     [&](const Request& request) {
                       return operations::set_attributes(request, file, attributes, guard, change);
                     });
  }

  Async<fs::Granted> access(const Caller& caller, const Handle& file, fs::Rights wanted) override {
    return await<fs::Granted>(caller, file, Intent::kLook,
                              [this, &file, wanted](const Request& request) {
                                return data_.access(request, file, wanted);
                              });
  }

  Async<fs::Acls> get_acls(const Caller& caller, const Handle& file) override {
    return run<fs::Acls>(caller, file, Intent::kLook, Pace::kBrief, [&](const Request& request) {
      return operations::get_acls(request, file);
    });
  }

  Async<fs::Attributes> set_acls(const Caller& caller, const Handle& file, const fs::Acl* access,
                                 const fs::Acl* defaults) override {
    return run<fs::Attributes>(caller, file, Intent::kChange, Pace::kMayTakeLong,
                               [&file, access, defaults](const Request& request) {
                                 return operations::set_acls(request, file, access, defaults);
                               });
  }

  Async<fs::DataRead> read(const Caller& caller, const Handle& file, uint64_t offset,
                           std::span<std::byte> into) override {
    return await<fs::DataRead>(caller, file, Intent::kLook,
                               [this, &file, offset, into](const Request& request) {
                                 return data_.read(request, file, offset, into);
                               });
  }

  Async<fs::DataRead> read_link(const Caller& caller, const Handle& link,
                                std::span<std::byte> into) override {
    return run<fs::DataRead>(caller, link, Intent::kLook, Pace::kBrief,
                             [&link, into](const Request& request) {
                               return operations::read_link(request, link, into);
                             });
  }

  Async<fs::DataWritten> write(const Caller& caller, const Handle& file, uint64_t offset,
                               std::span<const std::byte> data, fs::Stability stability,
                               Change& change) override {
    return await<fs::DataWritten>(
        caller, file, Intent::kChange,
        [this, &file, offset, data, stability, &change](const Request& request) {
          return data_.write(request, file, offset, data, stability, change);
        });
  }

  Async<fs::WriteVerifier> commit(const Caller& caller, const Handle& file,
                                  Change& change) override {
    return await<fs::WriteVerifier>(caller, file, Intent::kChange,
                                    [this, &file, &change](const Request& request) {
                                      return data_.commit(request, file, change);
                                    });
  }

  Async<fs::Entry> look_up(const Caller& caller, const Handle& directory, std::string_view name,
                           std::optional<fs::Attributes>& directory_attributes) override {
    return await<fs::Entry>(
        caller, directory, Intent::kLook,
        [this, &directory, name, &directory_attributes](const Request& request) {
          return data_.look_up(request, directory, name, directory_attributes);
        });
  }

  Async<fs::Listed> list(const Caller& caller, const Handle& directory, fs::Cookie start,
                         fs::Details details, fs::DirectorySink& sink) override {
    return run<fs::Listed>(caller, directory, Intent::kLook, Pace::kMayTakeLong,
                           [&, start, details](const Request& request) {
                             return operations::list(request, directory, start, details, sink);
                           });
  }

  Async<fs::Entry> create(const Caller& caller, const Handle& directory, std::string_view name,
                          const fs::NewFile& file, Change& change) override {
    const Pace pace = file.attributes.size_bytes ? Pace::kMayTakeLong : Pace::kBrief;
    return run<fs::Entry>(caller, directory, Intent::kChange, pace,
                          [&, name](const Request& request) {
                            return operations::create(request, directory, name, file, change);
                          });
  }

  Async<void> remove(const Caller& caller, const Handle& directory, std::string_view name,
                     Change& change) override {
    return unlink(caller, directory, name, operations::Removal::kFile, change);
  }

  Async<void> remove_directory(const Caller& caller, const Handle& directory, std::string_view name,
                               Change& change) override {
    return unlink(caller, directory, name, operations::Removal::kDirectory, change);
  }

  Async<void> rename(const Caller& caller, const Handle& from_directory, std::string_view from_name,
                     const Handle& to_directory, std::string_view to_name, Change& from_change,
                     Change& to_change) override {
    const operations::Place from{from_directory, from_name, from_change};
    const operations::Place to{to_directory, to_name, to_change};
    return run<void>(
        caller, from_directory, Intent::kChange, Pace::kMayTakeLong,
        [from, to](const Request& request) { return operations::rename(request, from, to); },
        &to_directory);
  }

  Async<fs::Attributes> link(const Caller& caller, const Handle& file, const Handle& directory,
                             std::string_view name, Change& change) override {
    const operations::Place to{directory, name, change};
    return run<fs::Attributes>(
        caller, directory, Intent::kChange, Pace::kMayTakeLong,
        [&file, to](const Request& request) { return operations::link(request, file, to); }, &file);
  }

  Async<fs::Usage> usage(const Caller& caller, const Handle& file) override {
    return run<fs::Usage>(caller, file, Intent::kLook, Pace::kBrief,
                          [&](const Request& request) { return operations::usage(request, file); });
  }

  Async<fs::Limits> limits(const Caller& caller, const Handle& file) override {
    return run<fs::Limits>(caller, file, Intent::kLook, Pace::kBrief, [&](const Request& request) {
      return operations::limits(request, file);
    });
  }

  Async<fs::LockableFile> open_for_locking(const Caller& caller, const Handle& file) override {
    return run<fs::LockableFile>(
        caller, file, Intent::kLook, Pace::kBrief,
        [&](const Request& request) { return operations::open_for_locking(request, file); });
  }

 private:
  // For `work` that gives a task.
  template <class T, class Work>
  Async<T> await(const Caller& caller, const Handle& handle, Intent intent, Work work) {
    const auto request = co_await gate_.admit(caller, handle, intent);
    if (!request) co_return request.error();
    auto result = co_await work(*request);
    co_return std::move(result);
  }

  // For `work` that may block.
  template <class T, class Work>
  Async<T> run(const Caller& caller, const Handle& handle, Intent intent, Pace pace, Work work,
               const Handle* second_handle = nullptr) {
    const auto request = co_await gate_.admit(caller, handle, intent);
    if (!request) co_return request.error();
    if (second_handle != nullptr) {
      if (auto same = gate_.check_same_export(handle, *second_handle); !same)
        co_return same.error();
    }
    auto bound = [&] { return work(*request); };
    const bool here = pace == Pace::kBrief && runs_on_loop(*request, handle);
    auto result = co_await call(here, bound);
    co_return std::move(result);
  }

  Async<void> unlink(const Caller& caller, const Handle& directory, std::string_view name,
                     operations::Removal removal, Change& change) {
    return run<void>(caller, directory, Intent::kChange, Pace::kMayTakeLong,
                     [&, name, removal](const Request& request) {
                       return operations::remove(request, directory, name, removal, change);
                     });
  }

  ExportResources& shared_;
  Gate gate_;
  DataPath data_;
};

}  // namespace

std::unique_ptr<fs::FileSystem> make_local_file_system(ExportResources& shared) {
  return std::make_unique<LocalFileSystem>(shared);
}

}  // namespace nfs::local
