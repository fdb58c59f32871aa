// The `sec` key, and what `doctor` says of Kerberos.
#include "server/conf/flavors.h"
#include "server/doctor/doctor.h"
#include "tests/server/confs.h"

namespace testing_server {
namespace {

const std::string kRuleWithSec = "[export /data]\npath = /srv\nsec = ";

TEST(Sec, IsReadAsPeopleWriteIt) {
  for (const char* text : {"krb5p, sys", "krb5p sys", "krb5p:sys", "KRB5P,unix, krb5p # a"}) {
    EXPECT_EQ(conf::join(conf::words_of(config_of(kRuleWithSec + text).exports.at(0).sec)),
              "krb5p, sys");
  }
  EXPECT_TRUE(has(checked(kRuleWithSec + "krb5i:no_root_squash sys:ro"),
                  "sec = krb5i:no_root_squash, sys:ro"));
  for (const char* text : {"krb", "none", "ro", "krb5, ro", "krb5:fast"}) {
    EXPECT_TRUE(has(conf::join(load_text(kRuleWithSec + text).errors), "is not a flavor")) << text;
  }
}

TEST(Sec, KerberosCountsInTheMemoryBoundOnlyIfItIsUsed) {
  EXPECT_TRUE(has(checked(kRuleWithSec + "krb5"), "Kerberos contexts and users"));
  EXPECT_FALSE(has(checked(kRuleWithSec + "sys"), "Kerberos"));
}

TEST(DoctorOnKerberos, EachProblemComesWithItsFix) {
  using doctor::KerberosFacts;
  using Answer = doctor::KdcReport::Answer;
  const auto report = [](void (*spoil)(KerberosFacts&)) {
    KerberosFacts kerberos{.services = {"nfs/a.example@R"},
                           .full_host_name = "a.example",
                           .default_realm = "R",
                           .allowed_skew_seconds = 300,
                           .kdc = {Answer::kTicket},
                           .owners_domain = "example",
                           .root_maps_both_ways = true,
                           .maps_users_of_realm = true};
    spoil(kerberos);
    std::vector<doctor::Finding> findings;
    doctor::diagnose_kerberos(config_of(kRuleWithSec + "krb5"), {.kerberos = kerberos}, findings);
    return text_of(findings);
  };
  EXPECT_FALSE(has(report([](KerberosFacts&) {}), "fix:"));
  const std::pair<void (*)(KerberosFacts&), const char*> cases[] = {
      {[](KerberosFacts& it) { it.keytab_problem = "gone"; }, "addprinc -randkey nfs/a.example"},
      {[](KerberosFacts& it) { it.services.clear(); }, "ktadd -k /etc/krb5.keytab nfs/a.example"},
      {[](KerberosFacts& it) { it.keytab_is_public = true; }, "chmod 600"},
      {[](KerberosFacts& it) { it.kdc.answer = Answer::kWrongKey; }, "has another key"},
      {[](KerberosFacts& it) { it.full_host_name = "b.example"; }, "-randkey nfs/b.example"},
      {[](KerberosFacts& it) { it.kdc.seconds_ahead = -400; }, "FAILED   clock"},
      {[](KerberosFacts& it) { it.kdc = {}; }, "set-ntp true"},
      {[](KerberosFacts& it) { it.owners_domain = "localdomain"; }, "Domain under [General]"},
      {[](KerberosFacts& it) { it.root_maps_both_ways = false; }, "Method = nsswitch"},
      {[](KerberosFacts& it) { it.maps_users_of_realm = false, it.default_realm = "S"; },
       "default_realm = R"}};
  for (const auto& [spoil, says] : cases) EXPECT_TRUE(has(report(spoil), says));
}

}  // namespace
}  // namespace testing_server
