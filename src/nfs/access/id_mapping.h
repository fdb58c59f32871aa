// Principals and NFSv4 owners as local ids, by the system's own rules.
//
// Threads: any. Each function may block.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rpc/gss/service.h"

namespace nfs::access {

enum class OwnerKind : bool { kUser, kGroup };

// Like host/NAME@REALM, or Active Directory's NAME$@REALM.
bool is_machine_principal(std::string_view principal);

// By idmapd.conf, or else by auth_to_local in krb5.conf. Null if the user database fails.
std::shared_ptr<const rpc::gss::LocalUser> user_of_principal(const std::string& principal);

// These two go by idmapd.conf, and give ENOENT for what it does not know.
io::SysResult<std::string> name_of_owner(OwnerKind kind, uint32_t id);
io::SysResult<uint32_t> id_of_owner(OwnerKind kind, std::string name);

// What follows the @ in owners' names. None if libnfsidmap cannot start.
std::optional<std::string> owners_domain();

}  // namespace nfs::access
