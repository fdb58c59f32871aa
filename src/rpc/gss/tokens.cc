#include "rpc/gss/tokens.h"

#include <sodium.h>

#include <algorithm>

#include "rpc/wire/xdr.h"

namespace rpc::gss {
namespace {

constexpr DerivedKeys::Usages kAcceptorUsages{.sign = 23, .seal = 22};
constexpr DerivedKeys::Usages kInitiatorUsages{.sign = 25, .seal = 24};

constexpr std::byte kSentByAcceptor{1};
constexpr std::byte kSealed{2};
constexpr std::byte kAcceptorSubkey{4};

// A header's first word, without its flags.
constexpr uint32_t kMicStart = 0x040400ff;
constexpr uint32_t kWrapStart = 0x050400ff;
constexpr uint32_t kFlagsMask = 0xff00;
constexpr size_t kFlagsOffset = 2;
// A wrap token has two counts there, of its filler and its rotation. A MIC has only ones.
constexpr size_t kCountsOffset = 4;
constexpr size_t kSequenceOffset = 8;

}  // namespace

std::unique_ptr<Tokens> Tokens::of(const SessionKey& session) {
  const auto sending = DerivedKeys::derive(session.encryption_type, session.key, kAcceptorUsages);
  const auto receiving =
      DerivedKeys::derive(session.encryption_type, session.key, kInitiatorUsages);
  if (!sending || !receiving) return nullptr;
  return std::unique_ptr<Tokens>(new Tokens(session, *sending, *receiving));
}

Tokens::Tokens(const SessionKey& session, const DerivedKeys& sending, const DerivedKeys& receiving)
    : sending_(sending),
      receiving_(receiving),
      subkey_flag_(session.is_acceptors_subkey ? kAcceptorSubkey : std::byte{}),
      next_sequence_(session.first_sequence) {}

void Tokens::write_header(MutableBytes into, bool is_wrap) {
  store_u32(into.data(), is_wrap ? kWrapStart : kMicStart);
  into[kFlagsOffset] = kSentByAcceptor | subkey_flag_ | (is_wrap ? kSealed : std::byte{});
  store_u32(&into[kCountsOffset], is_wrap ? 0 : UINT32_MAX);
  const uint64_t sequence = next_sequence_.fetch_add(1, std::memory_order_relaxed);
  store_u32(&into[kSequenceOffset], static_cast<uint32_t>(sequence >> 32));
  store_u32(&into[kSequenceOffset + 4], static_cast<uint32_t>(sequence));
}

bool Tokens::has_clients_header(Bytes token, bool is_wrap) const {
  if (token.size() < kHeaderBytes) return false;
  const std::byte flags = token[kFlagsOffset] & (kSentByAcceptor | kSealed | kAcceptorSubkey);
  return (load_u32(token.data()) & ~kFlagsMask) == (is_wrap ? kWrapStart : kMicStart) &&
         flags == (subkey_flag_ | (is_wrap ? kSealed : std::byte{}));
}

bool Tokens::make_mic(Runs data, MutableBytes token) {
  write_header(token, false);
  return sending_.sign(data, token.first(kHeaderBytes), token.subspan(kHeaderBytes));
}

bool Tokens::check_mic(Bytes data, Bytes token) const {
  return has_clients_header(token, false) &&
         receiving_.verify(data, token.first(kHeaderBytes), token.subspan(kHeaderBytes));
}

bool Tokens::wrap(std::span<MutableBytes> token) {
  const MutableBytes header = token.front().first(kHeaderBytes);
  const MutableBytes suffix = token.back().last(wrap_suffix_bytes());
  const MutableBytes checksum = suffix.subspan(kHeaderBytes);
  write_header(header, true);
  std::ranges::copy(header, suffix.begin());
  token.front() = token.front().subspan(kHeaderBytes);
  token.back() = token.back().first(token.back().size() - checksum.size());
  randombytes_buf(token.front().data(), kBlockBytes);
  return sending_.encrypt(token, checksum);
}

std::optional<MutableBytes> Tokens::unwrap(MutableBytes token) const {
  if (!has_clients_header(token, true)) return std::nullopt;
  const uint32_t counts = load_u32(&token[kCountsOffset]);
  const size_t filler_bytes = counts >> 16;
  const size_t overhead = kWrapPrefixBytes + filler_bytes + wrap_suffix_bytes();
  if (token.size() < overhead) return std::nullopt;

  const MutableBytes body = token.subspan(kHeaderBytes);
  const size_t rotation = (counts & UINT16_MAX) % body.size();
  std::rotate(body.begin(), body.begin() + static_cast<ptrdiff_t>(rotation), body.end());
  const MutableBytes sealed = body.first(body.size() - receiving_.checksum_bytes());
  if (!receiving_.decrypt(sealed, body.subspan(sealed.size()))) return std::nullopt;

  // The sealed copy of the header was made before the rotation was known.
  store_u32(&token[kCountsOffset], counts & ~uint32_t{UINT16_MAX});
  if (!std::ranges::equal(token.first(kHeaderBytes), sealed.last(kHeaderBytes))) {
    return std::nullopt;
  }
  return token.subspan(kWrapPrefixBytes, token.size() - overhead);
}

}  // namespace rpc::gss
