// The audit log's file, and the thread that writes it.
#pragma once

#include <memory>
#include <string>
#include <thread>

#include "io/fd.h"
#include "io/result.h"

namespace server::run {

// One for the process. It has no thread until it is first given a file.
//
// Threads: one at a time.
// Ownership: the destructor waits a few seconds for what is queued, and then leaves the thread
// behind.
class AuditFile {
 public:
  AuditFile();
  ~AuditFile();

  // Blocks. It gives no descriptor for an empty path.
  static io::Result<io::Fd> open(const std::string& path);
  // Later events go to `file`. With none, the audit log is off.
  io::Result<void> use(io::Fd file);

 private:
  class Writer;

  std::shared_ptr<Writer> writer_;
  std::thread thread_;
};

}  // namespace server::run
