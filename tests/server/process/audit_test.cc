// The audit log of the whole server.
#include <filesystem>
#include <sstream>

#include "tests/server/process/clients_fixture.h"

namespace testing_server {
namespace {

class Audit : public WithClients {
 protected:
  static constexpr uint64_t kStart = 0;

  std::string audited(const std::string& file = "audit") const {
    return fmt::format("[server]\naudit_log = {}\n", scratch_.path(file));
  }

  std::vector<Json> lines_of(const std::string& file = "audit") const {
    std::vector<Json> lines;
    std::istringstream text(scratch_.get(file));
    for (std::string line; std::getline(text, line);) lines.push_back(Json::parse(line));
    return lines;
  }

  // Each line as the values of those of `fields` that it has.
  Words trail(const Words& fields, const std::string& file = "audit") const {
    Words all;
    for (const Json& line : lines_of(file)) {
      std::string& text = all.emplace_back(line.at("operation"));
      for (const std::string& field : fields) {
        if (!line.contains(field)) continue;
        text +=
            ' ' + (line[field].is_string() ? line[field].get<std::string>() : line[field].dump());
      }
      text = replaced(text, data_, "");
    }
    return all;
  }

  void work_by_version_3() const {
    using enum nfs3::Procedure;
    nfs3::Client(address_of("mount")).call(nfs::v3::mount::Procedure::kMount, "/data/none");
    const nfs3::Handle root = mount3("/data");
    nfs3::Client client(address_of("nfs"));
    client.call(kCreate, root, "a\n\xff", nfs3::kGuarded, nfs3::set_mode(0644));
    const nfs3::Handle file = client.look_up(root, "a\n\xff");
    for (int count = 0; count < 3; ++count) client.call(kWrite, file, kStart, 4U, 0U, "text");
    client.call(kRename, root, "a\n\xff", root, "b");
    client.call(kSetattr, file, nfs3::set_mode(0600), 0U);
    client.call(kLink, file, root, "c");
    client.call(kRemove, root, "none");
    client.call(kRemove, root, "c");
  }

  void work_by_version_4() const {
    using namespace nfs4;
    const auto client = client4("client");
    client->call({op(kPutRootFh), op(kLookup, "none")});
    const Handle root = client->look_up({"data"});
    const Opened file = client->open(
        root, open_op(kForBoth, 0, words_of(1U, 1U, kNoAttributes), words_of(0U, "a")));
    client->write(file.handle, file.stateid, "text");
    client->on(file.handle, op(kAllocate, file.stateid, kStart, uint64_t{100}));
    client->call({op(kPutFh, root), op(kSaveFh), op(kRename, "a", "b"), op(kRemove, "none"),
                  op(kRemove, "b")});
    client->on(root, op(kCreate, 5U, "/etc", "link", kNoAttributes));
  }
};

TEST_F(Audit, Version3) {
  configure(kOpenToAll + audited());
  start();
  work_by_version_3();
  stop();
  EXPECT_EQ(trail({"path", "to_path", "mode", "bytes", "count", "result"}),
            (Words{"mount 1 ENOENT", "mount 1 ok", R"(create /a\x0a\xff 0644 1 ok)",
                   R"(write /a\x0a\xff 4 1 ok)", R"(rename /a\x0a\xff /b 1 ok)",
                   "setattr /b 0600 1 ok", "link /b /c 1 ok", "remove /none 1 ENOENT",
                   "remove /c 1 ok", R"(write /a\x0a\xff 8 2 ok)"}));
  EXPECT_EQ(trail({"client", "version", "uid", "export"}).at(2),
            fmt::format("create 127.0.0.1 3 {} /data", geteuid()));
  EXPECT_EQ(scratch_.status_of("audit").st_mode & 0777, 0600);
}

TEST_F(Audit, Version4) {
  configure(kOpenToAll + audited());
  start();
  work_by_version_4();
  stop();
  EXPECT_EQ(trail({"version", "name", "to_path", "target", "bytes", "result"}),
            (Words{"mount 4 /none ENOENT", "mount 4 /data ok", "create 4 a ok", "write 4 4 ok",
                   "allocate 4 100 ok", "rename 4 a /b ok", "remove 4 none ENOENT",
                   "symlink 4 link /etc ok"}));
}

TEST_F(Audit, RemovingADirectoryByVersion4IsNoFailure) {
  using namespace nfs4;
  scratch_.make_folder("data/folder");
  configure(kOpenToAll + audited());
  start();
  nfs3::Client(address_of("nfs")).call(nfs3::Procedure::kRemove, mount3("/data"), "folder");
  client4("client")->call({op(kPutRootFh), op(kLookup, "data"), op(kRemove, "folder")});
  stop();
  EXPECT_EQ(trail({"version", "result"}),
            (Words{"mount 3 ok", "remove 3 EISDIR", "mount 4 ok", "remove 4 ok"}));
}

TEST_F(Audit, CheckCountsItsQueue) {
  const auto bound = [this] {
    const Words words{"check", "--json", "--set", "pool.max_size=8M"};
    return Json::parse(run(words).output).at("budget").at("process_bytes").get<size_t>();
  };
  const size_t without = bound();
  configure(audited());
  EXPECT_GE(bound(), without + (48 << 20));
}

TEST_F(Audit, Refusals) {
  configure("read_only = yes\nclients = 127.0.0.1\n" + audited());
  start();
  const nfs3::Handle root = mount3("/data");
  nfs3::Client(address_of("nfs")).call(nfs3::Procedure::kRemove, root, "file");
  nfs3::Client stranger(address_of("nfs"), "127.0.0.2");
  for (int count = 0; count < 5; ++count) stranger.call(nfs3::Procedure::kGetattr, root);
  nfs4::Client(address_of("nfs"), "stranger", "127.0.0.2").exchange_id();
  stop();
  EXPECT_EQ(trail({"client", "export", "count", "result"}),
            (Words{"mount 127.0.0.1 /data 1 ok", "remove 127.0.0.1 /data 1 EROFS",
                   "access 127.0.0.2 /data 1 EACCES", "mount 127.0.0.2 1 EACCES",
                   "access 127.0.0.2 /data 4 EACCES"}));
}

TEST_F(Audit, AnUpstream) {
  configure(kOpenToAll);
  start();
  put_proxy_in_front(audited());
  work_by_version_3();
  work_by_version_4();
  stop();
  Words seen = trail({"version", "name", "to_name", "bytes", "result"});
  std::erase(seen, "write 3 8 ok");
  EXPECT_EQ(seen,
            (Words{"mount 3 /data/none ENOENT", "mount 3 /data ok", R"(create 3 a\x0a\xff ok)",
                   "write 3 4 ok", R"(rename 3 a\x0a\xff b ok)", "setattr 3 ok", "link 3 c ok",
                   "remove 3 none ENOENT", "remove 3 c ok", "lookup 4 /none ENOENT",
                   "create 4 a ok", "write 4 4 ok", "allocate 4 100 ok", "rename 4 a b ok",
                   "remove 4 none ENOENT", "symlink 4 link ok"}));
  EXPECT_EQ(lines_of().at(2)["upstream"], "upstream");
  EXPECT_TRUE(lines_of().at(2).contains("handle"));
}

TEST_F(Audit, AReloadStartsItReopensItEvenWithABadConfAndEndsIt) {
  start();
  mounts("/before");
  configure(audited());
  ASSERT_EQ(run({"reload"}).status, 0);
  mounts("/first");
  ASSERT_TRUE(eventually([&] { return scratch_.status_of("audit").st_size > 0; }));
  std::filesystem::rename(scratch_.path("audit"), scratch_.path("audit.1"));
  configure(audited() + "mistake\n");
  ASSERT_EQ(run({"reload"}).status, 2);
  mounts("/second");
  configure("");
  ASSERT_EQ(run({"reload"}).status, 0);
  mounts("/after");
  stop();
  EXPECT_EQ(trail({"name"}, "audit.1"), Words{"mount /first"});
  EXPECT_EQ(trail({"name"}), Words{"mount /second"});
}

TEST_F(Audit, WhatAFullDiskLostIsRecordedLater) {
  configure("[server]\naudit_log = /dev/full\n");
  start();
  EXPECT_TRUE(mounts("/data"));
  ASSERT_TRUE(server_->logs("cannot write the audit log: No space left"));
  configure(audited());
  reload();
  stop();
  EXPECT_EQ(trail({"count", "reason"}), Words{"lost 1 the file could not be written"});
}

TEST_F(Audit, ItIsKeptOutOfExports) {
  std::filesystem::create_symlink(data_ + "/log", scratch_.path("link"));
  std::filesystem::create_symlink("link", scratch_.path("chain"));
  std::filesystem::create_symlink(scratch_.make_folder("outside"), data_ + "/exit");
  scratch_.make_folder("data/folder");
  start();
  for (const char* inside : {"data/log", "link", "data/../data/log", "chain", "data/exit/log",
                             "data/folder/../../log"}) {
    SCOPED_TRACE(inside);
    configure(audited(inside));
    for (const char* command : {"check", "reload"}) {
      const Outcome refused = run({command});
      EXPECT_EQ(refused.status, 2);
      EXPECT_TRUE(has(refused.errors, "inside the export /data, whose clients could change it"));
    }
  }
  EXPECT_FALSE(scratch_.has("data/log"));
  configure("read_only = yes\n" + audited("data/log"));
  EXPECT_TRUE(has(run({"reload"}).errors, "may be able to read it"));
  configure(audited("data-log"));
  EXPECT_EQ(run({"reload"}).errors, "");
  std::filesystem::create_symlink("loop", scratch_.path("loop"));
  for (const char* unusable : {"missing/log", "loop"}) {
    configure(audited(unusable));
    EXPECT_TRUE(has(run({"reload"}).errors, "cannot open the audit log"));
  }
}

}  // namespace
}  // namespace testing_server
