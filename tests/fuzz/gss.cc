#include "tests/fuzz/gss.h"

#include "rpc/gss/acceptor.h"
#include "rpc/gss/bodies.h"
#include "tests/fuzz/support.h"

namespace fuzz {
namespace {

using rpc::Security;
using rpc::gss::MutableBytes;

constexpr int32_t kAes256 = 18;
constexpr size_t kChecksumBytes = 12;
// The same in every run, so that a corpus stays good.
constexpr std::string_view kSessionKey = "a session key of just 32 bytes..";
constexpr std::string_view kSealedArguments = "the only arguments that are signed..";

std::string as_opaque(const std::string& bytes) {
  rpc::XdrWriter out;
  out.string(bytes);
  return std::string(rpc::as_text(out.xdr()));
}

MutableBytes bytes_in(std::string& text) { return std::as_writable_bytes(std::span(text)); }

std::string body_for(Security security) {
  const auto keys = rpc::gss::DerivedKeys::derive(kAes256, rpc::as_bytes(kSessionKey), {25, 24});
  require(keys.has_value(), "libcrypto has AES");
  std::string body = words({1}) + std::string(kSealedArguments);
  std::string checksum(kChecksumBytes, '\0');
  if (security == Security::kKrb5i) {
    const std::string header = words({0x040400ff, UINT32_MAX, 0, 0});
    keys->sign(std::array{bytes_in(body)}, rpc::as_bytes(header), bytes_in(checksum));
    return as_opaque(body) + as_opaque(header + checksum);
  }
  const std::string header = words({0x050402ff, 4 << 16, 0, 0});
  body = std::string(rpc::gss::kBlockBytes, 'r') + body + "fill" + header;
  keys->encrypt(std::array{bytes_in(body)}, bytes_in(checksum));
  return as_opaque(header + body + checksum);
}

std::string gss_header(uint32_t procedure, uint32_t control, Security security) {
  const std::string credential =
      words({1, control, 1, static_cast<uint32_t>(security)}) + as_opaque("a context handle");
  return words({7, 0, 2, 100003, 3, procedure, 6}) + as_opaque(credential) + words({6}) +
         as_opaque(words({0x040400ff, UINT32_MAX, 0, 0, 1, 2, 3}));
}

}  // namespace

// It goes on past the header's checksum, which no mutation would survive.
bool run_gss(rpc::Bytes input) {
  static const auto tokens = rpc::gss::Tokens::of({kAes256, rpc::as_bytes(kSessionKey)});
  const std::vector<std::byte> own(input.begin(), input.end());
  rpc::Envelope call{.message = {own}};
  if (rpc::decode_call(own, call.header) != rpc::Status::kSuccess) return false;
  const auto credential = rpc::gss::decode_credential(call.header);
  if (!credential) return false;
  if (credential->creates_context()) {
    const rpc::Bytes token =
        rpc::XdrReader(call.message, call.header.size).opaque(rpc::gss::kMaxTokenBytes);
    return !rpc::gss::refuse_at_sight(credential->control, token);
  }
  require(!tokens->check_mic(call.header.signed_bytes, call.header.verifier.body),
          "no checksum is guessed");
  if (credential->security == Security::kKrb5) return true;
  const rpc::gss::Bodies bodies(*tokens, credential->security, credential->sequence);
  if (!bodies.open_arguments(call)) return false;
  require(rpc::as_text(call.message.xdr.subspan(call.header.size)) == kSealedArguments,
          "only what the client signed is opened");
  return true;
}

std::vector<std::string> gss_seeds() {
  const std::string ticket = "\x60\x0f\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01 an";
  return {gss_header(0, 1, Security::kKrb5) + as_opaque(ticket),
          gss_header(1, 0, Security::kKrb5i) + body_for(Security::kKrb5i),
          gss_header(1, 0, Security::kKrb5p) + body_for(Security::kKrb5p)};
}

}  // namespace fuzz
