// The same operations in each version of NFS.
#pragma once

#include <memory>

#include "tests/bench/server/load/client.h"

namespace load {

enum class Action : uint8_t { kGetAttributes, kRead, kWrite, kCreate, kRemove };

struct File {
  std::string handle;
  std::string stateid;  // For NFSv4.
};

struct Operation {
  Action action = Action::kGetAttributes;
  const File* file = nullptr;  // For the first three actions.
  uint64_t offset = 0;
  std::string_view block;  // What is written, or as long as what is read.
  std::string name;        // For the last two, in the folder.
};

// It works in one folder of the server. Its client must outlive it.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual File open(const std::string& name) = 0;
  virtual void send(Lane& lane, const Operation& operation) = 0;
  // Ends the program unless the whole operation succeeded.
  virtual void check(const Operation& operation, rpc::XdrReader& results) = 0;
  // Asks for the next entries with their attributes, and gives their number: 0 after the end.
  virtual size_t list_page() = 0;

 protected:
  static constexpr uint32_t kNfsProgram = 100003;
  static constexpr uint32_t kPageBytes = 32768;
  static constexpr size_t kMaxHandleBytes = 128;
  static constexpr size_t kMaxNameBytes = 255;
};

std::unique_ptr<Dialect> version_3(Client& client, uint16_t mount_port, const std::string& folder);
std::unique_ptr<Dialect> version_4(Client& client, const std::string& folder);

}  // namespace load
