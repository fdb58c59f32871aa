// Clients and state folders keep these bytes. The expected values come from
// docs/internals/stored-formats.md and another implementation of SipHash, and must never change.
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "nfs/local/handles/file_system_quirks.h"
#include "nfs/local/handles/handle_format.h"
#include "tests/nfs/local/fixture.h"

namespace testing_local {
namespace {

using nfs::local::HandleFields;
using nfs::local::HandleKey;
using nfs::local::Proof;

constexpr HandleKey::Bytes kGoldenKey{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr std::string_view kGoldenKeyFile =
    "nfs-rdma-proxy-handle-key 1 000102030405060708090a0b0c0d0e0f f3eb970244e5ab40\n";

std::string hex(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", to_integer<int>(byte));
  return text;
}

void expect_encoding(const Proof& proof, std::string_view expected) {
  const HandleKey key(kGoldenKey);
  const HandleFields fields{nfs::local::ExportId{0x1122334455667788}, 12, proof};
  const Handle handle = encode_handle(fields, key);
  EXPECT_EQ(hex(handle.bytes()), expected);
  const auto decoded = decode_handle(handle, key);
  ASSERT_TRUE(decoded);
  EXPECT_EQ(decoded->export_id, fields.export_id);
  EXPECT_EQ(decoded->inode, fields.inode);
  EXPECT_TRUE(decoded->proof == proof);
}

TEST(HandleFormat, IsPinned) {
  Proof kernel = Proof::of_number(Proof::Kind::kKernelHandle, 0x0c000000efbeadde);
  kernel.kernel_type = 1;
  expect_encoding(kernel,
                  "010100011122334455667788000000000000000c0c000000efbeadde03fbbdfe5cd18ee3");
  expect_encoding(Proof::of_number(Proof::Kind::kBirthTime, 0x0102030405060708),
                  "010300001122334455667788000000000000000c0102030405060708006a980f33914e8a");
}

class StoredFormats : public StoreTest {
 protected:
  std::string key_path() const { return settings.state_dir + "/handle.key"; }

  std::string lasting_id() const {
    struct statfs status{};
    EXPECT_EQ(statfs(top.c_str(), &status), 0);
    if (status.f_type == EXT4_SUPER_MAGIC || status.f_type == TMPFS_MAGIC ||
        status.f_type == BTRFS_SUPER_MAGIC) {
      return fmt::format("{:08x}{:08x}", static_cast<uint32_t>(status.f_fsid.__val[0]),
                         static_cast<uint32_t>(status.f_fsid.__val[1]));
    }
    const io::Fd folder(open(top.c_str(), O_RDONLY));
    return nfs::local::FileSystemQuirks::of(folder.get())->lasting_id;
  }

  std::string root_mark() const {
    const io::Fd folder(open(top.c_str(), O_RDONLY));
    if (nfs::local::FileSystemQuirks::of(folder.get())->overlay ||
        kernel_handles == KernelHandles::kUnused)
      return "";
    return expected_proof(top, Proof::Kind::kKernelHandle).second;
  }

  // The proof's type and bytes, from the kernel.
  static std::pair<int, std::string> expected_proof(const std::string& file, Proof::Kind kind) {
    if (kind == Proof::Kind::kBirthTime) {
      struct statx status{};
      EXPECT_EQ(statx(AT_FDCWD, file.c_str(), 0, STATX_BTIME, &status), 0);
      return {0, fmt::format("{:016x}",
                             status.stx_btime.tv_sec * 1'000'000'000 + status.stx_btime.tv_nsec)};
    }
    alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
    auto* handle = reinterpret_cast<file_handle*>(room.data());
    handle->handle_bytes = MAX_HANDLE_SZ;
    constexpr int kForComparing = 0x200;
    int mount_id = 0;
    const int flags = kind == Proof::Kind::kHandleDigest ? kForComparing : 0;
    EXPECT_EQ(name_to_handle_at(AT_FDCWD, file.c_str(), handle, &mount_id, flags), 0);
    const std::string bytes(&room[sizeof(file_handle)], handle->handle_bytes);
    if (kind == Proof::Kind::kKernelHandle) {
      return {handle->handle_type, hex(std::as_bytes(std::span(bytes)))};
    }
    return {0, fmt::format("{:016x}", HandleKey(kGoldenKey).hash("handle " + bytes))};
  }
};
IN_EVERY_MODE(StoredFormats);

TEST_P(StoredFormats, ARealHandleIsAsDocumented) {
  write_local(key_path(), kGoldenKeyFile);
  restart();
  const Handle file = make_file("file");
  const HandleKey key(kGoldenKey);
  const uint64_t export_id = key.hash(
      fmt::format("export {} {} {} /data", lasting_id(), stat_local(top).st_ino, root_mark()));
  const Proof::Kind kind = nfs::local::claimed_kind(file);
  const auto [type, proof] = expected_proof(path("file"), kind);
  const uint64_t signature = key.hash(file.bytes().first(file.bytes().size() - 8));
  EXPECT_EQ(hex(file.bytes()),
            fmt::format("01{:02x}{:04x}{:016x}{:016x}{}{:016x}", static_cast<int>(kind), type,
                        export_id, stat_local(path("file")).st_ino, proof, signature));
}

TEST_P(StoredFormats, ANewKeyIsPrivateAndRandom) {
  EXPECT_EQ(stat_local(key_path()).st_mode & ALLPERMS, 0600U);
  EXPECT_EQ(stat_local(key_path()).st_nlink, 1U);
  const std::string first = read_local(key_path());
  const Handle old_root = root;
  settings.state_dir = scratch + "/not/yet/there";
  restart();
  EXPECT_EQ(first.size(), kGoldenKeyFile.size());
  EXPECT_NE(read_local(key_path()), first);
  EXPECT_EQ(failure(attributes(old_root)), Failure::kStale);
}

TEST_P(StoredFormats, AKeyThatOthersCanReadIsMadePrivate) {
  const size_t usual_notices = store->notices().size();
  ASSERT_EQ(chmod(key_path().c_str(), 0640), 0);
  restart();
  EXPECT_EQ(stat_local(key_path()).st_mode & ALLPERMS, 0600U);
  ASSERT_EQ(store->notices().size(), usual_notices + 1);
  EXPECT_NE(store->notices().front().find("now has mode 0600"), std::string::npos);
}

TEST_P(StoredFormats, ADamagedKeyIsAnErrorAndIsKept) {
  std::string flipped(kGoldenKeyFile);
  flipped[40] = 'f';
  const std::string whole(kGoldenKeyFile);
  for (const std::string& text : {std::string(), whole.substr(0, 50), flipped, whole + "x"}) {
    write_local(key_path(), text);
    const auto opened = LocalExports::open(settings);
    ASSERT_FALSE(opened);
    EXPECT_NE(std::string(opened.error().message()).find("handle.key is damaged"),
              std::string::npos);
    EXPECT_EQ(read_local(key_path()), text);
  }
}

}  // namespace
}  // namespace testing_local
