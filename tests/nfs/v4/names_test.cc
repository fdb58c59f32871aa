// The pseudo root, names, listings and attributes.
#include <sys/xattr.h>

#include <set>

#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

constexpr uint32_t kChange = 3;
constexpr uint32_t kAcl = 12;
constexpr uint32_t kMode = 33;
constexpr uint32_t kOwner = 36;
constexpr uint32_t kModeAndUmask = 81;

class Names : public Served4 {
 protected:
  // In pages of this size.
  std::multiset<std::string> list(Client& lister, const Handle& directory, uint32_t bytes = 4096) {
    std::multiset<std::string> names;
    uint64_t cookie = 0;
    for (bool at_end = false; !at_end;) {
      Reply reply = lister.on(
          directory, op(kReadDir, cookie, uint64_t{0}, bytes, bytes, bitmap_of({1, 19, 20})));
      EXPECT_LE(reply.bytes.size(), room.stream_bytes);
      reply.at(kReadDir).in.u64();
      while (reply.in.boolean()) {
        cookie = reply.in.u64();
        names.insert(reply.text());
        reply.values();
      }
      at_end = reply.in.boolean() || !reply.in.ok();
    }
    return names;
  }

  nfs::access::Export for_host(const std::string& name, const std::string& folder,
                               const char* host) {
    nfs::access::Export rule = export_of(name, scratch.make_folder(folder));
    rule.clients.this_machine = false;
    rule.clients.networks.push_back({io::Address::parse(host)->host()});
    return rule;
  }

  Handle parent_of(const Handle& directory) {
    return first.call({op(kPutFh, directory), op(kLookupP), op(kGetFh)}).at(kGetFh).handle();
  }
};

TEST_F(Names, AFileHasTheSameHandleInBothVersions) {
  const Handle file = make_file("file", "");
  EXPECT_EQ(first.look_up({"data"}), root);
  EXPECT_EQ(first.look_up({"data", "file"}), file);
}

TEST_F(Names, ThePseudoRootShowsEachClientOnlyItsOwnExports) {
  reload({for_host("/srv/mine", "mine", "127.0.0.1"),
          for_host("/srv/theirs", "theirs", "127.0.0.2"),
          for_host("/secret/place", "place", "127.0.0.2")});
  const auto other = another("second", "127.0.0.2");
  EXPECT_EQ(list(first, first.look_up({})), (std::multiset<std::string>{"srv"}));
  EXPECT_EQ(list(first, first.look_up({"srv"})), (std::multiset<std::string>{"mine"}));
  EXPECT_EQ(list(*other, other->look_up({}), 100), (std::multiset<std::string>{"secret", "srv"}));

  EXPECT_EQ(first.status_of({op(kPutRootFh), op(kLookup, "secret")}), Status::kNotFound);
  EXPECT_EQ(first.status_of({op(kPutFh, other->look_up({"secret"}))}), Status::kStale);
  EXPECT_EQ(first.status_of({op(kPutFh, other->look_up({"srv", "theirs"}))}),
            Status::kAccessDenied);
  EXPECT_EQ(first.on(first.look_up({"srv"}), op(kRemove, "mine")).status, Status::kReadOnly);

  EXPECT_EQ(parent_of(first.look_up({"srv", "mine"})), first.look_up({"srv"}));
  EXPECT_EQ(first.status_of({op(kPutRootFh), op(kLookupP)}), Status::kNotFound);
}

TEST_F(Names, EachClientGetsItsOwnRuleOfAnExport) {
  std::vector rules(3, for_host("/srv/shared", "shared", "127.0.0.2"));
  rules[0].refuse = true;
  rules[1].clients.networks = {};
  rules[1].clients.networks.push_back({io::Address::parse("127.0.0.3")->host()});
  rules[1].read_only = true;
  rules[2].clients.networks.push_back({.prefix_bits = 0});
  reload(rules);
  const auto refused = another("second", "127.0.0.2");
  const auto reader = another("third", "127.0.0.3");
  EXPECT_TRUE(list(*refused, refused->look_up({})).empty());
  EXPECT_EQ(refused->status_of({op(kPutRootFh), op(kLookup, "srv")}), Status::kNotFound);
  const Handle shared = reader->look_up({"srv", "shared"});
  EXPECT_EQ(refused->status_of({op(kPutFh, shared)}), Status::kAccessDenied);
  const Words make_folder = op(kCreate, 2U, "folder", kNoAttributes);
  EXPECT_EQ(reader->on(shared, make_folder).status, Status::kReadOnly);
  EXPECT_EQ(first.on(shared, make_folder).status, Status::kOk);
}

TEST_F(Names, APseudoHandleIsAStoredFormat) {
  // BLAKE2b-128 of "/", as `printf / | b2sum -l 128` gives it: its first half, halved.
  EXPECT_EQ(words_of(first.look_up({})), (Words{12, 0x80000001, 0x305b5dd5, 0x0626a3c7}));
}

TEST_F(Names, AnExportBelowAnothersNameIsReached) {
  scratch.make_folder("data/real");
  reload({export_of("/", scratch.path("data")),
          export_of("/real/inner", scratch.make_folder("one")),
          export_of("/absent/inner", scratch.make_folder("two"))});
  EXPECT_EQ(first.look_up({}), client.mount("/"));
  EXPECT_EQ(first.look_up({"real"}), client.mount("/real"));
  EXPECT_EQ(first.look_up({"real", "inner"}), client.mount("/real/inner"));
  EXPECT_EQ(first.look_up({"absent", "inner"}), client.mount("/absent/inner"));
  EXPECT_EQ(parent_of(client.mount("/real/inner")), client.mount("/real"));
  EXPECT_EQ(first.status_of({op(kPutRootFh), op(kLookup, "inner")}), Status::kNotFound);
}

TEST_F(Names, BadNamesAreRefused) {
  EXPECT_EQ(first.on(root, op(kLookup, "")).status, Status::kInvalid);
  EXPECT_EQ(first.on(root, op(kLookup, "..")).status, Status::kBadName);
  EXPECT_EQ(first.on(root, op(kLookup, "a/b")).status, Status::kBadCharacter);
  EXPECT_EQ(first.on(root, op(kRemove, std::string(256, 'x'))).status, Status::kNameTooLong);
}

TEST_F(Names, AListingFitsTheTransportAndHasEachNameOnce) {
  std::multiset<std::string> made;
  for (int i = 0; i < 100; ++i) scratch.put("data/" + *made.insert("file" + std::to_string(i)), "");
  room.stream_bytes = 1000;
  EXPECT_EQ(list(first, root, 1 << 20), made);
  EXPECT_EQ(
      first.on(root, op(kReadDir, uint64_t{0}, uint64_t{0}, 20U, 20U, bitmap_of({20}))).status,
      Status::kTooSmall);
}

TEST_F(Names, EntriesAreMadeMovedLinkedAndRemoved) {
  const Handle file = make_file("file", "");
  EXPECT_EQ(first.on(root, op(kCreate, 2U, "folder", attributes({kMode}, {0750}))).status,
            Status::kOk);
  EXPECT_EQ(scratch.status_of("data/folder").st_mode, S_IFDIR | 0750);
  Reply link = first.call(
      {op(kPutFh, root), op(kCreate, 5U, "target", "link", kNoAttributes), op(kReadLink)});
  link.at(kCreate).words(5);
  link.array();
  EXPECT_EQ(link.at(kReadLink).text(), "target");
  EXPECT_EQ(first.on(root, op(kCreate, 1U, "regular", kNoAttributes)).status, Status::kBadType);

  EXPECT_EQ(first.status_of({op(kPutFh, file), op(kSaveFh), op(kPutFh, root), op(kLink, "twin")}),
            Status::kOk);
  EXPECT_EQ(first.status_of({op(kPutFh, root), op(kSaveFh), op(kRename, "twin", "moved")}),
            Status::kOk);
  EXPECT_EQ(scratch.status_of("data/moved").st_nlink, 2U);
  for (const char* name : {"folder", "link", "moved", "file"}) {
    const Words before = first.attribute(root, kChange);
    Reply removed = first.on(root, op(kRemove, name));
    EXPECT_EQ(removed.at(kRemove).words(5), words_of(1U, before, first.attribute(root, kChange)))
        << name;
  }
  EXPECT_TRUE(list(first, root).empty());
}

TEST_F(Names, RenamingAFileToItselfChangesNothing) {
  make_file("file", "");
  const Words before = first.attribute(root, kChange);
  Reply reply = first.call({op(kPutFh, root), op(kSaveFh), op(kRename, "file", "file")});
  EXPECT_EQ(reply.at(kRename).words(5), words_of(1U, before, before));
  EXPECT_EQ(first.attribute(root, kChange), before);
}

TEST_F(Names, EveryChangeGivesAnotherChangeAttribute) {
  const Handle file = make_file("file", "");
  const Words write = op(kWrite, kAnonymous, uint64_t{0}, 0U, "x");
  const Words ask = op(kGetAttr, bitmap_of({kChange}));
  std::set<Words> seen;
  for (int round = 0; round < 20; ++round) {
    Reply reply = first.call({op(kPutFh, file), write, ask, write, ask});
    for (int i = 0; i < 2; ++i) {
      reply.at(kWrite).words(4);
      EXPECT_TRUE(seen.insert(reply.at(kGetAttr).values()).second);
    }
  }
  EXPECT_TRUE(seen.contains(first.attribute(file, kChange))) << "it moved with no change";
}

TEST_F(Names, AttributesAreSetAndCompared) {
  const Handle file = make_file("file", "contents");
  const auto set = [&](const Words& wanted) {
    return first.on(file, op(kSetAttr, kAnonymous, wanted)).status;
  };
  EXPECT_EQ(set(attributes({4, kMode, 54}, {0, 3, 0604, 1, 0, 1234, 5})), Status::kOk);
  EXPECT_EQ(scratch.get("data/file"), "con");
  EXPECT_EQ(first.attribute(file, 53), (Words{0, 1234, 5}));
  EXPECT_EQ(first.attribute(file, kOwner), words_of(std::to_string(geteuid())));
  EXPECT_EQ(first.on(file, op(kVerify, attributes({kMode}, {0604}))).status, Status::kOk);
  EXPECT_EQ(first.on(file, op(kNVerify, attributes({kMode}, {0604}))).status, Status::kSame);

  EXPECT_EQ(set(attributes({kOwner}, words_of("someone@example.net"))), Status::kBadOwner);
  EXPECT_EQ(set(attributes({kOwner}, words_of("4294967295"))), Status::kBadOwner);
  EXPECT_EQ(set(attributes({20}, {0, 1})), Status::kInvalid);
  EXPECT_EQ(set(attributes({25}, {1})), Status::kAttributeNotSupported);
  EXPECT_EQ(set(attributes({kMode}, {0600, 0})), Status::kBadXdr);
}

TEST_F(Names, ADefaultAclTakesThePlaceOfTheUmask) {
  const auto make_folder = [&](const char* name) {
    EXPECT_EQ(
        first.on(root, op(kCreate, 2U, name, attributes({kModeAndUmask}, {0777, 077}))).status,
        Status::kOk);
    return scratch.status_of(std::string("data/") + name).st_mode & ACCESSPERMS;
  };
  EXPECT_EQ(make_folder("masked"), 0700U);

  constexpr uint32_t kInherited = 0x3;
  constexpr uint32_t kEverything = 0x1600e7;
  const Words list =
      words_of(2U, 0U, kInherited, kEverything, "OWNER@", 0U, kInherited, kEverything, "GROUP@");
  ASSERT_EQ(first.on(root, op(kSetAttr, kAnonymous, attributes({kAcl}, list))).status, Status::kOk);
  EXPECT_GT(getxattr(scratch.path("data").c_str(), "system.posix_acl_default", nullptr, 0), 0);
  EXPECT_EQ(make_folder("inheriting"), 0770U);
  EXPECT_EQ(first.attribute(first.look_up({"data", "inheriting"}), kAcl),
            first.attribute(root, kAcl));
}

TEST_F(Names, AListOfOnlyInheritableEntriesLeavesTheDirectorysOwnAsItIs) {
  constexpr uint32_t kOnlyInherited = 0xb;
  constexpr uint32_t kEverything = 0x1600e7;
  const auto set = [&](const Words& list) {
    return first.on(root, op(kSetAttr, kAnonymous, attributes({kAcl}, list))).status;
  };
  ASSERT_EQ(set(words_of(2U, 0U, 0U, kEverything, "OWNER@", 0U, 0U, kEverything, "4321")),
            Status::kOk);
  ASSERT_EQ(set(words_of(1U, 0U, kOnlyInherited, kEverything, "OWNER@")), Status::kOk);
  EXPECT_GT(getxattr(scratch.path("data").c_str(), "system.posix_acl_access", nullptr, 0), 0);
}

}  // namespace
}  // namespace testing_nfs4
