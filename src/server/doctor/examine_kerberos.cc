#include <krb5.h>
#include <netdb.h>
#include <profile.h>
#include <sys/stat.h>
#include <sys/timex.h>

#include <algorithm>
#include <ctime>

#include "io/prober.h"
#include "nfs/access/id_mapping.h"
#include "rpc/gss/acceptor.h"
#include "server/doctor/kerberos.h"

namespace server::doctor {
namespace {

constexpr auto kKdcPatience = std::chrono::seconds(5);

// A library context, and a keytab that is open in it.
class Keytab {
 public:
  explicit Keytab(const std::string& path) : error_(krb5_init_context(&context_)) {
    if (error_ == 0) error_ = krb5_kt_resolve(context_, path.c_str(), &keytab_);
  }
  Keytab(const Keytab&) = delete;
  ~Keytab() {
    if (keytab_ != nullptr) krb5_kt_close(context_, keytab_);
    krb5_free_context(context_);
  }

  void examine(KerberosFacts& facts) {
    if (context_ != nullptr) examine_settings(facts);
    krb5_kt_cursor cursor = nullptr;
    if (error_ == 0) error_ = krb5_kt_start_seq_get(context_, keytab_, &cursor);
    if (error_ != 0) {
      facts.keytab_problem = describe(error_);
      return;
    }
    krb5_keytab_entry entry{};
    while (krb5_kt_next_entry(context_, keytab_, &entry, &cursor) == 0) {
      note_entry(entry, facts);
      krb5_free_keytab_entry_contents(context_, &entry);
    }
    krb5_kt_end_seq_get(context_, keytab_, &cursor);
  }

  KdcReport ask_for_ticket(const std::string& name) {
    using Answer = KdcReport::Answer;
    krb5_principal principal = nullptr;
    krb5_creds ticket{};
    if (error_ == 0) error_ = krb5_parse_name(context_, name.c_str(), &principal);
    if (error_ == 0) {
      error_ =
          krb5_get_init_creds_keytab(context_, &ticket, principal, keytab_, 0, nullptr, nullptr);
    }
    const int64_t ahead = std::time(nullptr) - static_cast<uint32_t>(ticket.times.authtime);
    krb5_free_cred_contents(context_, &ticket);
    krb5_free_principal(context_, principal);
    switch (error_) {
      case 0:
        return {Answer::kTicket, "", ahead};
      case KRB5KRB_AP_ERR_SKEW:
      case KRB5_KDCREP_SKEW:
        return {Answer::kClockSkew, describe(error_)};
      case KRB5KDC_ERR_PREAUTH_FAILED:
      case KRB5KRB_AP_ERR_BAD_INTEGRITY:
        return {Answer::kWrongKey, describe(error_)};
      case KRB5_KDC_UNREACH:
      case KRB5_REALM_UNKNOWN:
      case KRB5_REALM_CANT_RESOLVE:
        return {Answer::kNone, describe(error_)};
      default:
        return {Answer::kRefusal, describe(error_)};
    }
  }

 private:
  std::string describe(krb5_error_code code) const {
    const char* const message = krb5_get_error_message(context_, code);
    std::string text = message;
    krb5_free_error_message(context_, message);
    return text;
  }

  void examine_settings(KerberosFacts& facts) {
    char* realm = nullptr;
    if (krb5_get_default_realm(context_, &realm) == 0) facts.default_realm = realm;
    krb5_free_default_realm(context_, realm);
    constexpr int kDefaultSkewSeconds = 300;
    int skew = kDefaultSkewSeconds;
    if (profile_t profile = nullptr; krb5_get_profile(context_, &profile) == 0) {
      profile_get_integer(profile, "libdefaults", "clockskew", nullptr, kDefaultSkewSeconds, &skew);
      profile_release(profile);
    }
    facts.allowed_skew_seconds = skew > 0 ? skew : kDefaultSkewSeconds;
  }

  void note_entry(const krb5_keytab_entry& entry, KerberosFacts& facts) {
    char* unparsed = nullptr;
    if (krb5_unparse_name(context_, entry.principal, &unparsed) != 0) return;
    const std::string name = unparsed;
    krb5_free_unparsed_name(context_, unparsed);
    if (!name.starts_with(std::string(rpc::gss::kServiceName) + "/")) return;
    if (std::ranges::count(rpc::gss::kEncryptionTypes, entry.key.enctype) == 0) {
      facts.has_service_without_aes = true;
    } else if (std::ranges::count(facts.services, name) == 0) {
      facts.services.push_back(name);
    }
  }

  krb5_context context_ = nullptr;
  krb5_keytab keytab_ = nullptr;
  krb5_error_code error_;
};

std::string full_name_of(const std::string& host_name) {
  const addrinfo wanted{.ai_flags = AI_CANONNAME};
  addrinfo* found = nullptr;
  if (getaddrinfo(host_name.c_str(), nullptr, &wanted, &found) != 0) return host_name;
  std::string name = found->ai_canonname;
  freeaddrinfo(found);
  std::ranges::transform(name, name.begin(), [](unsigned char one) { return std::tolower(one); });
  return name;
}

// Every system has root, so it stands for the other users.
void examine_id_mapping(KerberosFacts& facts) {
  using nfs::access::OwnerKind;
  facts.owners_domain = nfs::access::owners_domain();
  if (const auto name = nfs::access::name_of_owner(OwnerKind::kUser, 0)) {
    const auto id = nfs::access::id_of_owner(OwnerKind::kUser, *name);
    facts.root_maps_both_ways = id && *id == 0;
  }
  if (facts.services.empty()) return;
  const std::string& service = facts.services.front();
  const auto root = nfs::access::user_of_principal("root" + service.substr(service.rfind('@')));
  facts.maps_users_of_realm = root && !root->is_anonymous;
}

}  // namespace

KerberosFacts examine_kerberos(const std::string& keytab, const std::string& host_name) {
  KerberosFacts facts{.full_host_name = full_name_of(host_name)};
  Keytab(keytab).examine(facts);
  struct stat status{};
  facts.keytab_is_public = stat(keytab.c_str(), &status) == 0 && (status.st_mode & S_IRWXO) != 0;
  timex clock{};
  facts.clock_is_synchronised = adjtimex(&clock) >= 0 && (clock.status & STA_UNSYNC) == 0;
  examine_id_mapping(facts);
  if (facts.services.empty()) return facts;

  const auto ask = [keytab, name = facts.services.front()] {
    return Keytab(keytab).ask_for_ticket(name);
  };
  facts.kdc = io::Prober()
                  .call("kdc", kKdcPatience, ask)
                  .value_or(KdcReport{.problem = "it did not answer in time"});
  return facts;
}

}  // namespace server::doctor
