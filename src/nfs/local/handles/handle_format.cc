#include "nfs/local/handles/handle_format.h"

#include <endian.h>

#include <cstring>

namespace nfs::local {
namespace {

constexpr std::byte kHandleVersion{1};
constexpr size_t kKindOffset = 1;
constexpr size_t kKernelTypeOffset = 2;
constexpr size_t kExportOffset = 4;
constexpr size_t kInodeOffset = 12;
constexpr size_t kProofOffset = 20;
constexpr size_t kSignatureBytes = 8;
static_assert(kProofOffset + Proof::kMaxBytes + kSignatureBytes == fs::Handle::kMaxBytes);

void store_number(std::byte* at, uint64_t number) {
  number = htobe64(number);
  std::memcpy(at, &number, sizeof number);
}

uint64_t load_number(const std::byte* at) {
  uint64_t number = 0;
  std::memcpy(&number, at, sizeof number);
  return be64toh(number);
}

}  // namespace

Proof Proof::of_number(Kind kind, uint64_t number) {
  Proof proof{.kind = kind, .size = sizeof number};
  store_number(proof.bytes.data(), number);
  return proof;
}

fs::Handle encode_handle(const HandleFields& fields, const HandleKey& key) {
  const Proof& proof = fields.proof;
  std::array<std::byte, fs::Handle::kMaxBytes> bytes{kHandleVersion};
  bytes[kKindOffset] = static_cast<std::byte>(proof.kind);
  bytes[kKernelTypeOffset] = static_cast<std::byte>(proof.kernel_type >> 8);
  bytes[kKernelTypeOffset + 1] = static_cast<std::byte>(proof.kernel_type);
  store_number(&bytes[kExportOffset], static_cast<uint64_t>(fields.export_id));
  store_number(&bytes[kInodeOffset], fields.inode);
  std::copy_n(proof.bytes.begin(), proof.size, &bytes[kProofOffset]);
  const size_t signed_bytes = kProofOffset + proof.size;
  store_number(&bytes[signed_bytes], key.hash(std::span(bytes).first(signed_bytes)));
  return fs::Handle(std::span(bytes).first(signed_bytes + kSignatureBytes));
}

std::optional<HandleFields> decode_handle(const fs::Handle& handle, const HandleKey& key) {
  if (!is_well_formed(handle)) return std::nullopt;
  const std::span<const std::byte> bytes = handle.bytes();
  const size_t signed_bytes = bytes.size() - kSignatureBytes;
  if (load_number(&bytes[signed_bytes]) != key.hash(bytes.first(signed_bytes))) return std::nullopt;

  Proof proof{.kind = claimed_kind(handle),
              .kernel_type = static_cast<uint16_t>(to_integer<int>(bytes[kKernelTypeOffset]) << 8 |
                                                   to_integer<int>(bytes[kKernelTypeOffset + 1])),
              .size = static_cast<uint8_t>(signed_bytes - kProofOffset)};
  std::copy_n(&bytes[kProofOffset], proof.size, proof.bytes.begin());
  return HandleFields{claimed_export(handle), claimed_inode(handle), proof};
}

bool is_well_formed(const fs::Handle& handle) {
  const std::span<const std::byte> bytes = handle.bytes();
  return bytes.size() > kProofOffset + kSignatureBytes && bytes[0] == kHandleVersion;
}

Proof::Kind claimed_kind(const fs::Handle& handle) {
  return static_cast<Proof::Kind>(handle.bytes()[kKindOffset]);
}

ExportId claimed_export(const fs::Handle& handle) {
  return ExportId{load_number(&handle.bytes()[kExportOffset])};
}

uint64_t claimed_inode(const fs::Handle& handle) {
  return load_number(&handle.bytes()[kInodeOffset]);
}

}  // namespace nfs::local
