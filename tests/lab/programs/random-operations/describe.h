// Files as text that is the same on any correct server.
#pragma once

#include <string>
#include <vector>

namespace lab {

// Times before this were set on purpose. Later ones are the clock's, and differ from run to run.
inline constexpr long kLatestGivenTime = 1'500'000'000;

inline constexpr const char* kAccessAcl = "system.posix_acl_access";
inline constexpr const char* kDefaultAcl = "system.posix_acl_default";

// "ok", or the name of errno if `result` is negative.
std::string outcome(long result);
std::string octal(unsigned value);
std::string digest(const std::string& data);

// Each gives the error's name if it fails. None follows a symbolic link.
std::string describe_status(const std::string& path);
std::string describe_acl(const std::string& path, const char* attribute);
std::string describe_contents(const std::string& path);
std::string describe_target(const std::string& path);
std::string describe_listing(const std::string& path);

// One line for each entry under `root`.
void print_tree(const char* label, const std::string& root, const std::string& below = "");

}  // namespace lab
