// What each version of NFS makes of mount points and unavailable exports.
#include <set>

#include "tests/nfs/nested/private_mounts.h"
#include "tests/nfs/v4/fixture.h"

namespace testing_nfs4 {
namespace {

constexpr uint32_t kHandleAttribute = 19;

// A base, so that it comes before the server's threads.
struct WithMounts {
  testing_nested::PrivateMounts mounts;
};

class NestedExports : protected WithMounts, public Served4 {
 protected:
  void SetUp() override {
    Served4::SetUp();
    if (!mounts) GTEST_SKIP() << mounts.kRequirement;
    mounts.add_tmpfs(inner.path);
  }
  void TearDown() override {
    mounts.detach_all();
    Served4::TearDown();
  }

  // Each name, and whether it comes with a handle.
  std::map<std::string, bool> listing_of(const Handle& directory) {
    Reply reply = first.on(directory, op(kReadDir, uint64_t{0}, uint64_t{0}, 4096U, 4096U,
                                         bitmap_of({kHandleAttribute})));
    reply.at(kReadDir).in.u64();
    std::map<std::string, bool> names;
    while (reply.in.boolean()) {
      reply.in.u64();
      const std::string name = reply.text();
      names[name] = !reply.values().empty();
    }
    return names;
  }

  nfs::access::Export outer = export_of("/data", scratch.path("data"));
  nfs::access::Export inner = export_of("/data/inner", scratch.path("data/inner"));
};

TEST_F(NestedExports, OnlyVersion4CrossesIntoAnExportUnasked) {
  reload({outer, inner});
  EXPECT_EQ(first.look_up({"data", "inner"}), client.mount("/data/inner"));
  const Handle covered = client.look_up(root, "inner");
  EXPECT_NE(covered, client.mount("/data/inner"));

  inner.clients.this_machine = false;
  reload({outer, inner});
  EXPECT_EQ(first.look_up({"data", "inner"}), covered);
  EXPECT_TRUE(listing_of(covered).empty());
}

TEST_F(NestedExports, BothVersionsCrossWithCrossmnt) {
  outer.crossmnt = true;
  reload({outer, export_of("/data/inner/own", scratch.make_folder("data/inner/own"))});
  const Handle nested = client.mount("/data/inner");
  EXPECT_EQ(client.look_up(root, "inner"), nested);
  EXPECT_EQ(first.look_up({"data", "inner"}), nested);
  EXPECT_EQ(first.look_up({"data", "inner", "own"}), client.mount("/data/inner/own"));
  EXPECT_EQ(first.call({op(kPutFh, nested), op(kLookupP), op(kGetFh)}).at(kGetFh).handle(), root);
}

TEST_F(NestedExports, AListingGivesNoHandleThatALookUpWouldNot) {
  scratch.make_folder("data/plain");
  reload({outer, export_of("/data/own", scratch.make_folder("data/own"))});
  EXPECT_EQ(listing_of(root),
            (std::map<std::string, bool>{{"inner", false}, {"own", false}, {"plain", true}}));
}

TEST_F(NestedExports, AnOpenFileOutlastsItsDisksAbsence) {
  inner.mountpoint = inner.path;
  mounts.bind(inner.path, scratch.make_folder("kept"));
  scratch.put("kept/file", "text");
  reload({inner});
  const Opened file = first.open(first.look_up({"data", "inner", "file"}), kForReading);
  mounts.detach(inner.path);
  reload({inner});
  EXPECT_EQ(first.status_of({op(kPutFh, file.handle)}), Status::kDelay);
  EXPECT_EQ(client.status_of(nfs::v3::Procedure::kGetattr, file.handle), nfs::v3::Status::kJukebox);
  mounts.bind(scratch.path("kept"), inner.path);
  reload({inner});
  EXPECT_EQ(first.read(file.handle, file.stateid), "text");
}

TEST_F(NestedExports, AnUnavailableExportHidesNoOther) {
  const std::string missing = scratch.path("missing");
  reload({export_of("/", missing), export_of("/a", missing), export_of("/a/b/data", outer.path),
          export_of("/gone", missing)});
  EXPECT_EQ(first.look_up({"a", "b", "data"}), client.mount("/a/b/data"));
  EXPECT_EQ(listing_of(first.look_up({})), (std::map<std::string, bool>{{"a", false}}));
  EXPECT_EQ(first.status_of({op(kPutRootFh), op(kLookup, "gone")}), Status::kDelay);
}

}  // namespace
}  // namespace testing_nfs4
