// The per-message tokens of GSS-API's Kerberos mechanism (RFC 4121, 4.2).
#pragma once

#include <atomic>
#include <memory>

#include "rpc/gss/cipher_suite.h"

namespace rpc::gss {

// What setting a context up agrees on.
struct SessionKey {
  int32_t encryption_type = 0;
  Bytes key;
  bool is_acceptors_subkey = false;
  uint64_t first_sequence = 0;
};

// The server's side of one context. It ignores the sequence numbers in a client's tokens, since
// RPCSEC_GSS has its own.
//
// Threads: any number at once.
class Tokens {
 public:
  static constexpr size_t kHeaderBytes = 16;
  static constexpr size_t kMaxMicBytes = kHeaderBytes + kMaxChecksumBytes;
  // What a wrap token has before its text: the header, and the random block.
  static constexpr size_t kWrapPrefixBytes = kHeaderBytes + kBlockBytes;

  // Null if the key is not one for AES.
  static std::unique_ptr<Tokens> of(const SessionKey& session);

  size_t mic_bytes() const { return kHeaderBytes + sending_.checksum_bytes(); }
  // What a wrap token has after its text: the header again, and the checksum.
  size_t wrap_suffix_bytes() const { return mic_bytes(); }

  // `token` has mic_bytes().
  bool make_mic(Runs data, MutableBytes token);
  bool check_mic(Bytes data, Bytes token) const;

  // In place. The first run starts with room for the prefix, and the last ends with room for the
  // suffix. The runs themselves are changed too.
  bool wrap(std::span<MutableBytes> token);
  // In place. Gives the text, or none if the token is not the client's.
  std::optional<MutableBytes> unwrap(MutableBytes token) const;

 private:
  Tokens(const SessionKey& session, const DerivedKeys& sending, const DerivedKeys& receiving);
  void write_header(MutableBytes into, bool is_wrap);
  bool has_clients_header(Bytes token, bool is_wrap) const;

  const DerivedKeys sending_;
  const DerivedKeys receiving_;
  const std::byte subkey_flag_;
  std::atomic<uint64_t> next_sequence_;
};

}  // namespace rpc::gss
