// A realm with no KDC: it writes the server's keytab, and makes tickets with that key.
#pragma once

#include <krb5.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "tests/rpc/gss/initiator.h"

// libkrb5 exports these for its KDC, and declares them in no header that it installs.
extern "C" {
krb5_error_code krb5_encrypt_tkt_part(krb5_context, const krb5_keyblock*, krb5_ticket*);
krb5_error_code encode_krb5_ticket(const krb5_ticket*, krb5_data**);
}

namespace testing_gss {

inline constexpr const char* kService = "nfs/server.example@TEST";

class Realm {
 public:
  // Each side then offers only this type of key.
  explicit Realm(krb5_enctype type = ENCTYPE_AES256_CTS_HMAC_SHA1_96, int skew_seconds = 300)
      : type_(type) {
    require(mkdtemp(folder_.data()) != nullptr, "no scratch folder");
    std::array<char, 64> name{};
    krb5_enctype_to_name(type, 0, name.data(), name.size());
    std::ofstream(folder_ + "/krb5.conf")
        << "[libdefaults]\ndefault_realm = TEST\ndns_lookup_kdc = false\nqualify_shortname = \"\"\n"
        << "dns_canonicalize_hostname = false\nclockskew = " << skew_seconds
        << "\npermitted_enctypes = " << name.data() << "\n";
    setenv("KRB5_CONFIG", (folder_ + "/krb5.conf").c_str(), 1);
    require(krb5_init_context(&context_) == 0, "Kerberos does not start");
    replace_key();
  }
  Realm(const Realm&) = delete;
  ~Realm() {
    for (krb5_ccache cache : caches_) krb5_cc_destroy(context_, cache);
    krb5_free_keyblock_contents(context_, &key_);
    krb5_free_context(context_);
    unsetenv("KRB5_CONFIG");
    std::filesystem::remove_all(folder_);
  }

  std::string keytab() const { return folder_ + "/keytab"; }

  // The keytab then has only the new key.
  void replace_key(const char* service = kService) {
    service_ = service;
    unlink(keytab().c_str());
    krb5_free_keyblock_contents(context_, &key_);
    krb5_c_make_random_key(context_, type_, &key_);
    krb5_keytab_entry entry{.principal = parse(service), .vno = ++key_version_, .key = key_};
    krb5_keytab table = nullptr;
    require(krb5_kt_resolve(context_, keytab().c_str(), &table) == 0 &&
                krb5_kt_add_entry(context_, table, &entry) == 0,
            "no keytab");
    krb5_kt_close(context_, table);
    krb5_free_principal(context_, entry.principal);
  }

  std::unique_ptr<Initiator> log_in(const std::string& principal, int seconds = 3600) {
    const auto now = static_cast<krb5_timestamp>(std::time(nullptr));
    krb5_creds held{
        .client = parse(principal), .server = parse(service_), .times = {now, now, now + seconds}};
    krb5_c_make_random_key(context_, type_, &held.keyblock);
    krb5_enc_tkt_part secret{.session = &held.keyblock, .client = held.client, .times = held.times};
    krb5_ticket ticket{.server = held.server, .enc_part2 = &secret};
    krb5_data* encoded = nullptr;
    require(krb5_encrypt_tkt_part(context_, &key_, &ticket) == 0, "no ticket");
    ticket.enc_part.kvno = key_version_;
    require(encode_krb5_ticket(&ticket, &encoded) == 0, "no ticket");
    krb5_free_data_contents(context_, &ticket.enc_part.ciphertext);
    held.ticket = std::exchange(*encoded, {});
    krb5_free_data(context_, encoded);

    krb5_ccache& cache = caches_.emplace_back();
    OM_uint32 minor = 0;
    gss_cred_id_t credential = GSS_C_NO_CREDENTIAL;
    require(krb5_cc_new_unique(context_, "MEMORY", nullptr, &cache) == 0 &&
                krb5_cc_initialize(context_, cache, held.client) == 0 &&
                krb5_cc_store_cred(context_, cache, &held) == 0 &&
                gss_krb5_import_cred(&minor, cache, nullptr, nullptr, &credential) == 0,
            "no credential");
    krb5_free_cred_contents(context_, &held);
    return std::make_unique<Initiator>(service_, credential);
  }

 private:
  krb5_principal parse(const std::string& name) {
    krb5_principal principal = nullptr;
    require(krb5_parse_name(context_, name.c_str(), &principal) == 0, "not a principal");
    return principal;
  }

  const krb5_enctype type_;
  std::string folder_ = std::filesystem::temp_directory_path() / "realm-XXXXXX";
  std::string service_;
  krb5_context context_ = nullptr;
  krb5_keyblock key_{};
  krb5_kvno key_version_ = 0;
  std::vector<krb5_ccache> caches_;
};

}  // namespace testing_gss
