// Kerberos's AES encryption types (RFC 3962 and RFC 8009), on libcrypto.
//
// MIT's library sets contexts up, but does not protect their messages. As distributions build it,
// it uses no AES or SHA instructions, and one context can serve only one thread at a time.
#pragma once

#include <array>
#include <optional>

#include "rpc/wire/message.h"

namespace rpc::gss {

using MutableBytes = std::span<std::byte>;
// One string of bytes, in pieces.
using Runs = std::span<const MutableBytes>;

inline constexpr size_t kBlockBytes = 16;
inline constexpr size_t kMaxChecksumBytes = 24;
// In Kerberos's numbering, the quickest of each strength first.
inline constexpr std::array<int32_t, 4> kEncryptionTypes{18, 20, 17, 19};

struct CipherSuite;

// The keys that one session key gives for one direction's checksums and encryption. A function
// also gives false if libcrypto fails.
//
// Threads: any number at once. It is wiped when it is destroyed.
class DerivedKeys {
 public:
  struct Usages {
    uint32_t sign;
    uint32_t seal;
  };

  // None for a type that is not in kEncryptionTypes, or a key of the wrong size.
  static std::optional<DerivedKeys> derive(int32_t encryption_type, Bytes key, Usages usages);

  size_t checksum_bytes() const;

  // Of `data` and then `trailer`. `checksum` has checksum_bytes().
  bool sign(Runs data, Bytes trailer, MutableBytes checksum) const;
  bool verify(Bytes data, Bytes trailer, Bytes checksum) const;

  // In place. The text starts with a block of random bytes, and is longer than that.
  bool encrypt(Runs text, MutableBytes checksum) const;
  bool decrypt(MutableBytes text, Bytes checksum) const;

 private:
  struct Key {
    Key() = default;
    Key(const Key&) = default;
    Key& operator=(const Key&) = default;
    ~Key();

    std::array<std::byte, 32> bytes{};
  };

  explicit DerivedKeys(const CipherSuite& suite) : suite_(&suite) {}

  const CipherSuite* suite_;
  Key checksum_key_;
  Key encryption_key_;
  Key integrity_key_;
};

}  // namespace rpc::gss
