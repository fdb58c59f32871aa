#include "rpc/gss/cipher_suite.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include <algorithm>
#include <memory>

#include "rpc/wire/xdr.h"

namespace rpc::gss {

struct CipherSuite {
  int32_t encryption_type;
  const char* cipher;
  const char* digest;
  size_t key_bytes;
  size_t checksum_key_bytes;
  size_t checksum_bytes;
  bool is_sha2;  // These derive keys by HMAC, and take the checksum after encrypting.
};

namespace {

constexpr std::array<CipherSuite, 4> kSuites{{
    {17, "AES-128-CBC", "SHA1", 16, 16, 12, false},
    {18, "AES-256-CBC", "SHA1", 32, 32, 12, false},
    {19, "AES-128-CBC", "SHA256", 16, 16, 16, true},
    {20, "AES-256-CBC", "SHA384", 32, 24, 24, true},
}};
constexpr std::array<std::byte, kBlockBytes> kZeroBlock{};

template <auto release>
struct Release {
  void operator()(auto* object) const { release(object); }
};
template <class T, auto release>
using Owned = std::unique_ptr<T, Release<release>>;

const unsigned char* chars_of(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* writable_chars_of(MutableBytes bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

OSSL_PARAM text_parameter(const char* name, const char* text) {
  return OSSL_PARAM_construct_utf8_string(name, const_cast<char*>(text), 0);
}
OSSL_PARAM bytes_parameter(const char* name, Bytes bytes) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<std::byte*>(bytes.data()),
                                           bytes.size());
}

// One thread's libcrypto objects for one suite. Making them costs more than a small message does.
class Engine {
 public:
  // Null if libcrypto lacks an algorithm.
  static Engine* of(const CipherSuite& suite) {
    thread_local std::array<std::optional<Engine>, kSuites.size()> engines;
    std::optional<Engine>& engine = engines.at(&suite - kSuites.data());
    if (!engine && !engine.emplace().open(suite)) engine.reset();
    return engine ? &*engine : nullptr;
  }

  bool checksum(Bytes key, Bytes start, Runs middle, Bytes end, MutableBytes truncated) {
    bool ok = EVP_MAC_init(mac_.get(), chars_of(key), key.size(), nullptr) == 1;
    const auto add = [&](Bytes run) {
      ok = ok && (run.empty() || EVP_MAC_update(mac_.get(), chars_of(run), run.size()) == 1);
    };
    add(start);
    for (const Bytes run : middle) add(run);
    add(end);
    std::array<std::byte, EVP_MAX_MD_SIZE> whole{};
    size_t bytes = 0;
    ok = ok && EVP_MAC_final(mac_.get(), writable_chars_of(whole), &bytes, whole.size()) == 1;
    std::copy_n(whole.begin(), truncated.size(), truncated.begin());
    return ok;
  }

  // CBC with ciphertext stealing. libcrypto's own takes only text that is in one piece.
  bool encrypt(Bytes key, Runs text) {
    if (EVP_EncryptInit_ex2(chain_.get(), nullptr, chars_of(key), chars_of(kZeroBlock), nullptr) !=
        1) {
      return false;
    }
    size_t left = 0;
    for (const Bytes run : text) left += run.size();
    Cursor at{text};
    bool ok = true;
    std::array<std::byte, 2 * kBlockBytes> gathered{};
    while (left > gathered.size()) {
      const size_t before_last_two = (left - kBlockBytes - 1) / kBlockBytes * kBlockBytes;
      const size_t whole = std::min(at.contiguous() / kBlockBytes * kBlockBytes, before_last_two);
      if (whole > 0) {
        ok = ok && chain(at.take(whole));
      } else {
        const MutableBytes block = std::span(gathered).first(kBlockBytes);
        Cursor(at).read(block);
        ok = ok && chain(block);
        at.write(block);
      }
      left -= std::max(whole, kBlockBytes);
    }
    gathered = {};
    Cursor(at).read(std::span(gathered).first(left));
    ok = ok && chain(gathered);
    std::rotate(gathered.begin(), gathered.begin() + kBlockBytes, gathered.end());
    at.write(std::span(gathered).first(left));
    return ok;
  }

  bool decrypt(Bytes key, MutableBytes text) {
    int bytes = 0;
    return EVP_DecryptInit_ex2(unchain_.get(), nullptr, chars_of(key), chars_of(kZeroBlock),
                               nullptr) == 1 &&
           EVP_DecryptUpdate(unchain_.get(), writable_chars_of(text), &bytes, chars_of(text),
                             static_cast<int>(text.size())) == 1;
  }

 private:
  // A place in some runs, which must have bytes left.
  struct Cursor {
    size_t contiguous() {
      while (offset == runs.front().size()) {
        runs = runs.subspan(1);
        offset = 0;
      }
      return runs.front().size() - offset;
    }
    // Up to that many.
    MutableBytes take(size_t bytes) {
      bytes = std::min(bytes, contiguous());
      return runs.front().subspan(std::exchange(offset, offset + bytes), bytes);
    }
    void read(MutableBytes into) {
      for (auto to = into.begin(); to != into.end();) {
        to = std::ranges::copy(take(into.end() - to), to).out;
      }
    }
    void write(Bytes from) {
      while (!from.empty()) {
        const MutableBytes to = take(from.size());
        std::copy_n(from.begin(), to.size(), to.begin());
        from = from.subspan(to.size());
      }
    }

    Runs runs;
    size_t offset = 0;
  };

  bool open(const CipherSuite& suite) {
    using Cipher = Owned<EVP_CIPHER, EVP_CIPHER_free>;
    const Owned<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
    const Cipher plain(EVP_CIPHER_fetch(nullptr, suite.cipher, nullptr));
    const Cipher stealing(
        EVP_CIPHER_fetch(nullptr, (suite.cipher + std::string("-CTS")).c_str(), nullptr));
    if (!hmac || !plain || !stealing) return false;
    mac_.reset(EVP_MAC_CTX_new(hmac.get()));
    chain_.reset(EVP_CIPHER_CTX_new());
    unchain_.reset(EVP_CIPHER_CTX_new());
    const std::array digest{text_parameter(OSSL_MAC_PARAM_DIGEST, suite.digest),
                            OSSL_PARAM_construct_end()};
    const std::array mode{text_parameter(OSSL_CIPHER_PARAM_CTS_MODE, OSSL_CIPHER_CTS_MODE_CS3),
                          OSSL_PARAM_construct_end()};
    return mac_ && chain_ && unchain_ && EVP_MAC_CTX_set_params(mac_.get(), digest.data()) == 1 &&
           EVP_EncryptInit_ex2(chain_.get(), plain.get(), nullptr, nullptr, nullptr) == 1 &&
           EVP_DecryptInit_ex2(unchain_.get(), stealing.get(), nullptr, nullptr, mode.data()) == 1;
  }

  bool chain(MutableBytes blocks) {
    int bytes = 0;
    return EVP_EncryptUpdate(chain_.get(), writable_chars_of(blocks), &bytes, chars_of(blocks),
                             static_cast<int>(blocks.size())) == 1;
  }

  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> mac_;
  Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> chain_;
  Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> unchain_;
};

// What follows the usage in a key's label (RFC 3961, 5.3).
enum class KeyPurpose : uint8_t { kChecksum = 0x99, kEncryption = 0xAA, kIntegrity = 0x55 };

bool derive_key(const CipherSuite& suite, Bytes base, uint32_t usage, KeyPurpose purpose,
                MutableBytes into) {
  std::array<std::byte, 5> label{};
  store_u32(label.data(), usage);
  label.back() = static_cast<std::byte>(purpose);
  const Owned<EVP_KDF, EVP_KDF_free> kdf(
      EVP_KDF_fetch(nullptr, suite.is_sha2 ? "KBKDF" : "KRB5KDF", nullptr));
  const Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> context(EVP_KDF_CTX_new(kdf.get()));
  const std::array by_hmac{bytes_parameter(OSSL_KDF_PARAM_KEY, base),
                           text_parameter(OSSL_KDF_PARAM_MAC, "HMAC"),
                           text_parameter(OSSL_KDF_PARAM_DIGEST, suite.digest),
                           bytes_parameter(OSSL_KDF_PARAM_SALT, label), OSSL_PARAM_construct_end()};
  const std::array by_cipher{bytes_parameter(OSSL_KDF_PARAM_KEY, base),
                             text_parameter(OSSL_KDF_PARAM_CIPHER, suite.cipher),
                             bytes_parameter(OSSL_KDF_PARAM_CONSTANT, label),
                             OSSL_PARAM_construct_end()};
  return context && EVP_KDF_derive(context.get(), writable_chars_of(into), into.size(),
                                   suite.is_sha2 ? by_hmac.data() : by_cipher.data()) == 1;
}

bool has_checksum(const CipherSuite& suite, Bytes key, Bytes start, Bytes end, Bytes claimed) {
  Engine* const engine = Engine::of(suite);
  std::array<std::byte, kMaxChecksumBytes> own{};
  return engine != nullptr && claimed.size() == suite.checksum_bytes &&
         engine->checksum(key.first(suite.checksum_key_bytes), start, {}, end, own) &&
         CRYPTO_memcmp(own.data(), claimed.data(), claimed.size()) == 0;
}

}  // namespace

DerivedKeys::Key::~Key() { OPENSSL_cleanse(bytes.data(), bytes.size()); }

std::optional<DerivedKeys> DerivedKeys::derive(int32_t encryption_type, Bytes key, Usages usages) {
  const auto* const suite =
      std::ranges::find(kSuites, encryption_type, &CipherSuite::encryption_type);
  if (suite == kSuites.end() || key.size() != suite->key_bytes) return std::nullopt;
  DerivedKeys keys(*suite);
  const auto fill = [&](Key& into, size_t bytes, uint32_t usage, KeyPurpose purpose) {
    return derive_key(*suite, key, usage, purpose, std::span(into.bytes).first(bytes));
  };
  const bool derived =
      fill(keys.checksum_key_, suite->checksum_key_bytes, usages.sign, KeyPurpose::kChecksum) &&
      fill(keys.encryption_key_, suite->key_bytes, usages.seal, KeyPurpose::kEncryption) &&
      fill(keys.integrity_key_, suite->checksum_key_bytes, usages.seal, KeyPurpose::kIntegrity);
  return derived ? std::optional(keys) : std::nullopt;
}

size_t DerivedKeys::checksum_bytes() const { return suite_->checksum_bytes; }

bool DerivedKeys::sign(Runs data, Bytes trailer, MutableBytes checksum) const {
  Engine* const engine = Engine::of(*suite_);
  const Bytes key = Bytes(checksum_key_.bytes).first(suite_->checksum_key_bytes);
  return engine != nullptr && engine->checksum(key, {}, data, trailer, checksum);
}

bool DerivedKeys::verify(Bytes data, Bytes trailer, Bytes checksum) const {
  return has_checksum(*suite_, checksum_key_.bytes, data, trailer, checksum);
}

bool DerivedKeys::encrypt(Runs text, MutableBytes checksum) const {
  Engine* const engine = Engine::of(*suite_);
  if (engine == nullptr) return false;
  const Bytes key = Bytes(integrity_key_.bytes).first(suite_->checksum_key_bytes);
  if (suite_->is_sha2) {
    return engine->encrypt(encryption_key_.bytes, text) &&
           engine->checksum(key, kZeroBlock, text, {}, checksum);
  }
  return engine->checksum(key, {}, text, {}, checksum) &&
         engine->encrypt(encryption_key_.bytes, text);
}

bool DerivedKeys::decrypt(MutableBytes text, Bytes checksum) const {
  Engine* const engine = Engine::of(*suite_);
  if (engine == nullptr) return false;
  if (suite_->is_sha2) {
    return has_checksum(*suite_, integrity_key_.bytes, kZeroBlock, text, checksum) &&
           engine->decrypt(encryption_key_.bytes, text);
  }
  return engine->decrypt(encryption_key_.bytes, text) &&
         has_checksum(*suite_, integrity_key_.bytes, text, {}, checksum);
}

}  // namespace rpc::gss
