// What the guests' programs share.
#pragma once

#include <grp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace lab {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// Ends the program unless `holds`.
inline void require(bool holds, const std::string& subject, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s: %s (last error: %s)\n", subject.c_str(), what, std::strerror(errno));
  std::exit(1);
}

// The same sequence for a seed everywhere, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15 + 1) {}

  size_t below(size_t limit) { return (next() >> 32) % limit; }
  bool one_in(size_t chances) { return below(chances) == 0; }
  // From 1 to 2^bits, with each order of magnitude equally likely.
  size_t magnitude(unsigned bits) { return 1 + below(size_t{2} << below(bits)); }

  template <class T, size_t kCount>
  const T& pick(const T (&choices)[kCount]) {
    return choices[below(kCount)];
  }

  std::string bytes(size_t count) {
    std::string result(count + sizeof state_, '\0');
    for (size_t offset = 0; offset < count; offset += sizeof state_) {
      const uint64_t word = next();
      std::memcpy(&result[offset], &word, sizeof word);
    }
    result.resize(count);
    return result;
  }

 private:
  uint64_t next() { return state_ = state_ * 6364136223846793005 + 1442695040888963407; }

  uint64_t state_;
};

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// Makes a root process another user's, for as long as this lasts.
class ActingAs {
 public:
  explicit ActingAs(const User& user) {
    require(setgroups(user.groups.size(), user.groups.data()) == 0 && setegid(user.gid) == 0 &&
                seteuid(user.uid) == 0,
            "user", "cannot be changed");
  }
  ActingAs(const ActingAs&) = delete;
  ~ActingAs() {
    const int error = errno;
    require(seteuid(0) == 0 && setegid(0) == 0 && setgroups(0, nullptr) == 0, "user",
            "cannot be restored");
    errno = error;
  }
};

// All that `fd` has from its position on. Errors end it early.
inline std::string read_to_end(int fd) {
  std::string contents;
  char block[64 * kKiB];
  for (ssize_t got = 0; (got = read(fd, block, sizeof block)) > 0;) contents.append(block, got);
  return contents;
}

}  // namespace lab
