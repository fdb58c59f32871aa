// What the fallback's places and the listings' indexes do when their memory is full.
#include <set>

#include "nfs/local/files/listing_cookies.h"
#include "nfs/local/handles/places.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using nfs::local::ListingCookies;
using nfs::local::NameIndexes;
using nfs::local::Places;

TEST(PlaceMemory, IsSharedByExportsAndKeepsWhatIsInUse) {
  constexpr size_t kMaxBytes = 64 << 10;
  Places::Memory memory(kMaxBytes);
  Places quiet(memory);
  quiet.note(2, 1, "wanted", Places::Seen::kInUse);
  {
    Places searched(memory);
    searched.begin_census();
    EXPECT_TRUE(searched.is_absent_from_census(2));
    for (uint64_t inode = 2; inode < 2000; ++inode) {
      searched.note(inode, 1, std::string(inode % 256, 'x'), Places::Seen::kInPassing);
      ASSERT_LE(memory.used_bytes(), kMaxBytes);
    }
    EXPECT_FALSE(searched.name_of(2));
    EXPECT_FALSE(searched.is_absent_from_census(2));
    EXPECT_TRUE(searched.name_of(1999));
  }
  EXPECT_EQ(quiet.name_of(2), "wanted");
  EXPECT_LT(memory.used_bytes(), 200U);
}

TEST(PlaceMemory, GivesNoWayThroughARing) {
  Places::Memory memory(64 << 10);
  Places places(memory);
  for (uint64_t inode = 2; inode < 40; ++inode)
    places.note(inode, inode - 1, "d", Places::Seen::kInUse);
  EXPECT_EQ(places.way_to(39, 1).value().size(), 38U);
  places.note(5, 11, "d", Places::Seen::kInUse);
  EXPECT_FALSE(places.way_to(39, 1));
}

class IndexMemory : public StoreTest {
 protected:
  static constexpr size_t kEntries = 1200;

  // One client's listing of the export's root, under a handle of its own.
  struct Reader {
    Reader(uint8_t number, NameIndexes& indexes)
        : handle(std::array{std::byte{number}}), cookies(handle, key, indexes) {}

    void read_page(int directory) {
      size_t room = 100;
      ended = must(
          cookies.list(directory, Time{1, 1}, next, [&](const char* name, uint64_t, Cookie after) {
            if (room == 0) return false;
            --room;
            names.insert(name);
            next = after;
            return true;
          }));
    }

    const Handle handle;
    const nfs::local::HandleKey key{{}};
    ListingCookies cookies;
    Cookie next = Cookie::kStart;
    bool ended = false;
    std::multiset<std::string> names;
  };

  void SetUp() override {
    scratch = "/dev/shm/nfs-local-XXXXXX";
    StoreTest::SetUp();
    for (size_t index = 0; index < kEntries; ++index) {
      ASSERT_EQ(mknod(path(std::to_string(index)).c_str(), S_IFREG | 0600, 0), 0);
    }
    stream = io::Fd(open(top.c_str(), O_RDONLY));
  }

  io::Fd stream;
};
INSTANTIATE_TEST_SUITE_P(, IndexMemory, testing::Values(Mode{"InMemory"}),
                         testing::PrintToStringParamName());

TEST_P(IndexMemory, IsBoundedWhileListingsThatDoNotFitStayWhole) {
  constexpr size_t kMaxBytes = 48 << 10;  // Not enough to build one whole index.
  NameIndexes indexes(kMaxBytes);
  {
    std::array<Reader, 2> readers{Reader(1, indexes), Reader(2, indexes)};
    while (!readers[0].ended || !readers[1].ended) {
      for (Reader& reader : readers) {
        if (!reader.ended) reader.read_page(stream.get());
        ASSERT_LE(indexes.used_bytes(), kMaxBytes);
      }
    }
    for (const Reader& reader : readers) {
      EXPECT_EQ(reader.names.size(), kEntries + 2);
      EXPECT_EQ(std::set(reader.names.begin(), reader.names.end()).size(), kEntries + 2);
    }
  }
  EXPECT_EQ(indexes.used_bytes(), 0U);
}

TEST_P(IndexMemory, TakesInWhatTheServerAddsDuringAListing) {
  NameIndexes indexes(1 << 20);
  Reader first(1, indexes);
  Reader second(1, indexes);
  first.read_page(stream.get());
  for (const char* name : {"added", "7"}) first.cookies.note_added(name, 1);
  while (!second.ended) second.read_page(stream.get());
  EXPECT_EQ(second.names.count("added"), 1U);
  EXPECT_EQ(second.names.size(), kEntries + 3);
}

}  // namespace
}  // namespace testing_local
