#include "nfs/v3/acl/protocol.h"
#include "tests/nfs/v3/fixture.h"

namespace testing_nfs {
namespace {

constexpr rpc::Procedure kGetacl{100227, 3, 1};
constexpr rpc::Procedure kSetacl{100227, 3, 2};
constexpr uint32_t kOwner = 1, kUser = 2, kOwningGroup = 4, kMask = 16, kOther = 32;
constexpr uint32_t kAccess = 0x1, kDefaults = 0x4, kCounts = 0xa;

// Entries are three words each: type, id and permissions.
Words list_of(const Words& entries) {
  const auto count = static_cast<uint32_t>(entries.size() / 3);
  return words_of(count, count, entries);
}

Words as_defaults(Words entries) {
  for (size_t type = 0; type < entries.size(); type += 3) entries[type] |= 0x1000;
  return entries;
}

class Acls : public Served {
 protected:
  // What follows the mask in GETACL's results.
  Words lists_of(const Handle& file, uint32_t parts) {
    Reply reply = client.call(kGetacl, file, parts);
    EXPECT_EQ(reply.status(), Status::kOk);
    EXPECT_TRUE(reply.post_op());
    EXPECT_EQ(reply.in.u32(), parts);
    Words words;
    while (reply.in.remaining() > 0) words.push_back(reply.in.u32());
    return words;
  }

  const uint32_t uid = geteuid();
  const uint32_t gid = getegid();
  const Words none = list_of({});
  const Words minimal = {kOwner, uid, 7, kOwningGroup, gid, 5, kMask, 0, 5, kOther, 0, 0};
  const Words extended = {kOwner, uid, 7, kUser,  uid, 6, kOwningGroup, gid, 5,
                          kMask,  0,   7, kOther, 0,   0};
};

TEST_F(Acls, AModeReadsAsFourEntries) {
  ASSERT_EQ(chmod(scratch.path("data").c_str(), 0750), 0);
  EXPECT_EQ(lists_of(root, kAccess | kDefaults), words_of(list_of(minimal), none));
  EXPECT_EQ(lists_of(root, kCounts), (Words{4, 0, 0, 0}));
  EXPECT_EQ(client.status_of(kGetacl, root, 0x10U), Status::kInval);
}

TEST_F(Acls, EachListChangesOnlyIfItIsNamed) {
  const Words access = list_of(extended);
  const Words defaults = list_of(as_defaults(minimal));
  ASSERT_EQ(client.status_of(kSetacl, root, kDefaults, none, defaults), Status::kOk);
  ASSERT_EQ(client.status_of(kSetacl, root, kAccess, access, none), Status::kOk);
  EXPECT_EQ(lists_of(root, kAccess | kDefaults), words_of(access, defaults));
  EXPECT_EQ(client.attributes_of(root).mode, 0770U);
  ASSERT_EQ(client.status_of(kSetacl, root, kDefaults, none, none), Status::kOk);
  EXPECT_EQ(lists_of(root, kAccess | kDefaults), words_of(access, none));
}

TEST_F(Acls, ASetaclThatIsSentAgainUndoesNoLaterChange) {
  ASSERT_EQ(client.status_of(kSetacl, root, kAccess, list_of(minimal), none), Status::kOk);
  ASSERT_EQ(chmod(scratch.path("data").c_str(), 0700), 0);
  EXPECT_EQ(client.send(client.last_call).status(), Status::kOk);
  EXPECT_EQ(client.attributes_of(root).mode, 0700U);
}

TEST_F(Acls, MalformedListsChangeNothing) {
  ASSERT_EQ(client.status_of(kSetacl, root, kAccess, list_of(extended), none), Status::kOk);
  const Words garbage[] = {
      list_of({3, 0, 7}), list_of({64, 0, 7}),      list_of({kOwner, 0, 8}),          {4, 0},
      {4, 4, kOwner},     {UINT32_MAX, UINT32_MAX}, list_of(Words(3 * 1025UL, kUser))};
  for (const Words& list : garbage) {
    EXPECT_EQ(client.call(kSetacl, root, kAccess, list, none).rpc_status,
              rpc::Status::kGarbageArguments);
  }
  EXPECT_EQ(client.status_of(kSetacl, root, kAccess, list_of({kOwner, 0, 7}), none),
            Status::kInval);
  EXPECT_EQ(lists_of(root, kAccess), words_of(list_of(extended), none));
}

TEST(AclDecoding, SortsEntriesAndDropsOnlyANeedlessMask) {
  const auto tags_with_mask = [](uint32_t mask) {
    rpc::XdrWriter out;
    put(out, words_of("handle", kAccess,
                      list_of({kOther, 0, 0, kMask, 0, mask, kOwningGroup, 9, 5, kOwner, 9, 7}),
                      list_of({})));
    rpc::XdrReader in(out.xdr());
    Words tags;
    for (const auto& entry : nfs::v3::acl::decode_setacl(in).access) {
      tags.push_back(static_cast<uint32_t>(entry.tag));
    }
    return tags;
  };
  EXPECT_EQ(tags_with_mask(5), (Words{kOwner, kOwningGroup, kOther}));
  EXPECT_EQ(tags_with_mask(4), (Words{kOwner, kOwningGroup, kMask, kOther}));
}

}  // namespace
}  // namespace testing_nfs
