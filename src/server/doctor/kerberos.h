// What `doctor` finds out about Kerberos.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace server::doctor {

// What came of asking for a ticket with one of the server's own keys.
struct KdcReport {
  enum class Answer : uint8_t { kNone, kTicket, kWrongKey, kClockSkew, kRefusal };

  Answer answer = Answer::kNone;
  std::string problem;
  int64_t seconds_ahead = 0;  // Of the KDC. Only with kTicket.
};

struct KerberosFacts {
  std::string keytab_problem;
  bool keytab_is_public = false;
  std::vector<std::string> services;  // Its nfs/HOST@REALM principals that have AES keys.
  bool has_service_without_aes = false;
  std::string full_host_name;
  std::string default_realm;
  int64_t allowed_skew_seconds = 0;
  KdcReport kdc;
  bool clock_is_synchronised = false;
  std::optional<std::string> owners_domain;
  bool root_maps_both_ways = false;
  bool maps_users_of_realm = false;  // That of the first service.
};

// It asks the KDC, and waits a few seconds at most for that.
KerberosFacts examine_kerberos(const std::string& keytab, const std::string& host_name);

}  // namespace server::doctor
