// stat and statx, and what is made of their answers.
#pragma once

#include <sys/stat.h>

#include "nfs/fs/types.h"

namespace nfs::local {

// These return false and set errno on failure.
bool read_status(int fd, struct stat& status);
bool read_status(int fd, struct statx& status);

// Without the ids of the file, its file system and its last change, which the server makes.
fs::Attributes attributes_of(const struct stat& status);
fs::Attributes attributes_of(const struct statx& status);

// 0 if the file system does not record it.
uint64_t birth_ns(const struct statx& status);

// Whether any change from now on must give a file a time of change other than `changed`.
bool has_settled(const fs::Time& changed);

}  // namespace nfs::local
