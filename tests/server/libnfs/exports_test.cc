// Policy, confinement and restarts, with calls that no ordinary client would send.

#include <fmt/core.h>

#include "tests/nfs/v3/client.h"
#include "tests/server/libnfs/server_process.h"

namespace testing_nfs {
namespace {

using MountCall = nfs::v3::mount::Procedure;

constexpr uint64_t kStart = 0;

class RawCalls : public testing::Test {
 protected:
  RawCalls() {
    scratch.make_folder("data");
    scratch.make_folder("other");
    scratch.put("data/file", "kept");
    scratch.put("secret", "secret");
  }

  // `settings` are for /data. /other is open to all of loopback.
  void start(std::string_view settings = "") {
    server.start(fmt::format(
        "[export /other]\nsquash = none\npath = {}\n[export /data]\nsquash = none\npath = {}\n{}\n",
        scratch.path("other"), scratch.path("data"), settings));
    client.emplace(server.nfs_address);
  }

  void restart(std::string_view settings = "") {
    server.crash();
    start(settings);
  }

  Handle mount(std::string_view path) { return Client(server.mount_address).mount(path); }

  io::BlockingPool blocking;
  std::unique_ptr<io::Loop> loop = testing_rpc::must(io::Loop::create(blocking));
  Scratch scratch;
  ServerProcess server{scratch};
  std::optional<Client> client;
};

TEST_F(RawCalls, ClientsAreCheckedOnEveryCall) {
  start("clients = 127.0.0.1/32");
  const Handle root = mount("/data");
  const Handle file = client->look_up(root, "file");
  EXPECT_EQ(Client(server.mount_address, "127.0.0.2").status_of(MountCall::kMount, "/data"),
            Status::kAcces);

  Client outsider(server.nfs_address, "127.0.0.2");
  EXPECT_EQ(outsider.status_of(Procedure::kGetattr, mount("/other")), Status::kOk);
  EXPECT_EQ(outsider.status_of(Procedure::kGetattr, file), Status::kAcces);
  EXPECT_EQ(outsider.status_of(Procedure::kRead, file, kStart, 4U), Status::kAcces);
  EXPECT_EQ(outsider.status_of(Procedure::kRemove, root, "file"), Status::kAcces);
  EXPECT_EQ(outsider.list(Procedure::kReaddir, root, 0, 4096).status(), Status::kAcces);
  EXPECT_NE(outsider.status_of(Procedure::kLink, file, mount("/other"), "link"), Status::kOk);
  EXPECT_EQ(scratch.status_of("data/file").st_nlink, 1U);
}

TEST_F(RawCalls, SecureRefusesAnOrdinaryPort) {
  start();
  const Handle root = mount("/data");
  restart("secure = yes");
  EXPECT_EQ(Client(server.mount_address).status_of(MountCall::kMount, "/data"), Status::kAcces);
  EXPECT_EQ(client->status_of(Procedure::kGetattr, root), Status::kAcces);
}

TEST_F(RawCalls, ReadOnlyRefusesEveryChange) {
  scratch.make_folder("data/folder");
  start("read_only = yes");
  const Handle root = mount("/data");
  const Handle file = client->look_up(root, "file");
  const auto refuses = [&](const auto&... call) {
    return client->status_of(call...) == Status::kRoFs;
  };
  EXPECT_TRUE(refuses(Procedure::kSetattr, file, set_size(0), 0U));
  EXPECT_TRUE(refuses(Procedure::kWrite, file, kStart, 4U, kUnstable, "lost"));
  EXPECT_TRUE(refuses(Procedure::kCreate, root, "file", kUnchecked, set_size(0)));
  EXPECT_TRUE(refuses(Procedure::kMkdir, root, "new", kSetNothing));
  EXPECT_TRUE(refuses(Procedure::kSymlink, root, "new", kSetNothing, "target"));
  EXPECT_TRUE(refuses(Procedure::kMknod, root, "new", 7U, kSetNothing));
  EXPECT_TRUE(refuses(Procedure::kRemove, root, "file"));
  EXPECT_TRUE(refuses(Procedure::kRmdir, root, "folder"));
  EXPECT_TRUE(refuses(Procedure::kRename, root, "file", root, "new"));
  EXPECT_TRUE(refuses(Procedure::kLink, file, root, "new"));
  EXPECT_TRUE(refuses(rpc::Procedure{100227, 3, 2}, file, Words{1, 0, 0, 0, 0}));

  // Nor by way of an export that is writable.
  const Handle other = mount("/other");
  EXPECT_NE(client->status_of(Procedure::kRename, root, "file", other, "new"), Status::kOk);
  EXPECT_NE(client->status_of(Procedure::kLink, file, other, "new"), Status::kOk);

  Reply access = client->call(Procedure::kAccess, file, 0x3fU);
  ASSERT_EQ(access.status(), Status::kOk);
  access.post_op();
  EXPECT_EQ(access.in.u32(), nfs::fs::kMayRead);
  EXPECT_EQ(scratch.get("data/file"), "kept");
  EXPECT_FALSE(scratch.has("data/new") || scratch.has("other/new"));
}

TEST_F(RawCalls, NoNameLeavesTheExport) {
  start();
  const Handle root = mount("/data");
  const Handle file = client->look_up(root, "file");
  EXPECT_EQ(client->look_up(root, ".."), root);
  const Page page =
      client->list(Procedure::kReaddirplus, root, 0, 4096).page(Procedure::kReaddirplus);
  for (const ListedEntry& entry : page.entries) {
    if (entry.name == "..") {
      EXPECT_EQ(entry.handle.value_or(root), root);
    }
  }

  const std::string names[] = {"../secret", scratch.path("secret"), "../new", "", {"file\0x", 6}};
  for (const std::string& name : names) {
    const auto refuses = [&](const auto&... call) {
      const Status status = client->status_of(call...);
      return status == Status::kAcces || status == Status::kInval;
    };
    SCOPED_TRACE(name);
    EXPECT_TRUE(refuses(Procedure::kLookup, root, name));
    EXPECT_TRUE(refuses(Procedure::kCreate, root, name, kUnchecked, set_size(0)));
    EXPECT_TRUE(refuses(Procedure::kMkdir, root, name, kSetNothing));
    EXPECT_TRUE(refuses(Procedure::kRemove, root, name));
    EXPECT_TRUE(refuses(Procedure::kLink, file, root, name));
    EXPECT_TRUE(refuses(Procedure::kRename, root, name, root, "new"));
    EXPECT_TRUE(refuses(Procedure::kRename, root, "file", root, name));
  }
  EXPECT_NE(client->status_of(Procedure::kRename, root, "..", root, "new"), Status::kOk);
  EXPECT_EQ(scratch.get("secret"), "secret");
  EXPECT_FALSE(scratch.has("new"));
}

TEST_F(RawCalls, NoSymlinkOrMountPathLeavesTheExport) {
  ASSERT_EQ(symlink("..", scratch.path("data/up").c_str()), 0);
  ASSERT_EQ(symlink("../secret", scratch.path("data/out").c_str()), 0);
  const mode_t mode = scratch.status_of("secret").st_mode;
  start();
  const Handle root = mount("/data");
  const Handle out = client->look_up(root, "out");
  EXPECT_EQ(client->status_of(Procedure::kLookup, client->look_up(root, "up"), "secret"),
            Status::kNotDir);
  EXPECT_EQ(client->status_of(Procedure::kRead, out, kStart, 6U), Status::kInval);
  EXPECT_EQ(client->status_of(Procedure::kWrite, out, kStart, 1U, kUnstable, "x"), Status::kInval);
  client->call(Procedure::kSetattr, out, set_size(0), 0U);
  client->call(Procedure::kSetattr, out, set_mode(0777), 0U);
  client->call(Procedure::kCreate, root, "out", kUnchecked, set_size(0));
  client->call(Procedure::kLink, out, root, "link");
  EXPECT_EQ(scratch.get("secret"), "secret");
  EXPECT_EQ(scratch.status_of("secret").st_mode, mode);
  EXPECT_EQ(scratch.status_of("secret").st_nlink, 1U);

  const std::string paths[] = {"/", "", "/data/..", "/data/up", "/data/up/state", scratch.path("")};
  for (const std::string& path : paths) {
    Reply reply = Client(server.mount_address).call(MountCall::kMount, path);
    EXPECT_TRUE(reply.status() != Status::kOk || reply.handle() == root) << path;
  }
}

TEST_F(RawCalls, ADirectoryMovedOutOfTheExportIsStale) {
  scratch.make_folder("data/folder");
  start();
  const Handle folder = client->look_up(mount("/data"), "folder");
  ASSERT_EQ(rename(scratch.path("data/folder").c_str(), scratch.path("folder").c_str()), 0);
  EXPECT_EQ(client->status_of(Procedure::kLookup, folder, ".."), Status::kStale);
  EXPECT_EQ(client->status_of(Procedure::kMkdir, folder, "new", kSetNothing), Status::kStale);
}

TEST_F(RawCalls, AnAlteredHandleNamesNothing) {
  start();
  const Handle file = client->look_up(mount("/data"), "file");
  const auto is_refused = [&](std::span<const std::byte> bytes) {
    const Status status = client->status_of(Procedure::kGetattr, Handle(bytes));
    return status == Status::kBadHandle || status == Status::kStale;
  };
  for (size_t index = 0; index < file.bytes().size(); ++index) {
    std::vector<std::byte> altered(file.bytes().begin(), file.bytes().end());
    altered[index] ^= std::byte{1};
    EXPECT_TRUE(is_refused(altered)) << index;
    EXPECT_TRUE(is_refused(file.bytes().first(index))) << index;
  }
}

TEST_F(RawCalls, ARestartKeepsHandlesAndChangesTheWriteVerifier) {
  start();
  const Handle file = client->look_up(mount("/data"), "file");
  const auto verifier = [&] {
    Reply reply = client->call(Procedure::kCommit, file, kStart, 0U);
    EXPECT_EQ(reply.status(), Status::kOk);
    reply.cache_data();
    return reply.in.u64();
  };
  const uint64_t first = verifier();
  const FileAttributes before = client->attributes_of(file);
  restart();
  EXPECT_NE(verifier(), first);
  EXPECT_EQ(client->attributes_of(file).file_id, before.file_id);
  EXPECT_EQ(client->attributes_of(file).file_system_id, before.file_system_id);
}

TEST_F(RawCalls, AHugeChangingDirectoryListsEachUnchangedEntryOnce) {
  constexpr size_t kEntries = 100'000;
  constexpr size_t kLinksToAFile = 10'000;
  constexpr size_t kDoomed = 800;
  // Links are far quicker to make than files.
  const auto add = [&](char kind, size_t number) {
    const std::string source = fmt::format("source-{}{}", kind, number / kLinksToAFile);
    if (number % kLinksToAFile == 0) scratch.put(source, "");
    return link(scratch.path(source).c_str(),
                scratch.path(fmt::format("other/{}{}", kind, number)).c_str());
  };
  for (size_t number = 0; number < kEntries; ++number) {
    ASSERT_EQ(add('u', number), 0);
    if (number % (kEntries / kDoomed) == 0) {
      ASSERT_EQ(add('d', number / (kEntries / kDoomed)), 0);
    }
  }
  start();
  const Handle folder = mount("/other");

  std::vector<int> times_seen(kEntries);
  uint64_t cookie = 0;
  bool finished = false;
  for (size_t pages = 0; !finished; ++pages) {
    ASSERT_LT(pages, kEntries);
    const Page page =
        client->list(Procedure::kReaddir, folder, cookie, 4096).page(Procedure::kReaddir);
    for (const ListedEntry& entry : page.entries) {
      if (entry.name.starts_with('u')) ++times_seen.at(std::stoul(entry.name.substr(1)));
      cookie = entry.cookie;
    }
    finished = page.is_last;
    if (pages >= kDoomed) continue;
    ASSERT_EQ(unlink(scratch.path(fmt::format("other/d{}", pages)).c_str()), 0);
    ASSERT_EQ(add('n', pages), 0);
  }
  EXPECT_EQ(std::count(times_seen.begin(), times_seen.end(), 1), kEntries);
}

}  // namespace
}  // namespace testing_nfs
