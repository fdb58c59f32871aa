// The numbers of attributes (RFC 8881, 5.6 and 5.7), and sets of them.
#pragma once

#include <array>
#include <bit>
#include <initializer_list>

#include "rpc/wire/xdr.h"

namespace nfs::v4 {

enum class Attribute : uint32_t {
  kSupported = 0,
  kType = 1,
  kHandleExpiry = 2,
  kChange = 3,
  kSize = 4,
  kLinkSupport = 5,
  kSymlinkSupport = 6,
  kNamedAttributes = 7,
  kFileSystemId = 8,
  kUniqueHandles = 9,
  kLeaseTime = 10,
  kListingError = 11,
  kAcl = 12,
  kAclSupport = 13,
  kCanSetTime = 15,
  kCaseInsensitive = 16,
  kCasePreserving = 17,
  kChownRestricted = 18,
  kHandle = 19,
  kFileId = 20,
  kFilesAvailable = 21,
  kFilesFree = 22,
  kFilesTotal = 23,
  kHomogeneous = 26,
  kMaxFileSize = 27,
  kMaxLinks = 28,
  kMaxName = 29,
  kMaxRead = 30,
  kMaxWrite = 31,
  kMode = 33,
  kNoTruncation = 34,
  kLinks = 35,
  kOwner = 36,
  kGroup = 37,
  kDevice = 41,
  kSpaceAvailable = 42,
  kSpaceFree = 43,
  kSpaceTotal = 44,
  kSpaceUsed = 45,
  kAccessed = 47,
  kSetAccessed = 48,
  kTimeDelta = 51,
  kChanged = 52,
  kModified = 53,
  kSetModified = 54,
  kMountedOnFileId = 55,
  kExclusiveCreateSupport = 75,
  kCloneBlockSize = 77,  // From here on, 4.2 only.
  kChangeType = 79,
  kModeAndUmask = 81,
  kXattrSupport = 82,
};

class Bitmap {
 public:
  constexpr Bitmap() = default;
  constexpr Bitmap(std::initializer_list<Attribute> attributes) {
    for (const Attribute attribute : attributes) add(attribute);
  }

  static Bitmap decode(rpc::XdrReader& in) {
    constexpr uint32_t kMaxWords = 64;
    constexpr uint32_t kUnknownAttribute = 1U << 31;
    Bitmap bitmap;
    const uint32_t count = in.u32_up_to(kMaxWords);
    for (uint32_t index = 0; index < count; ++index) {
      const uint32_t word = in.u32();
      if (index < kWords) {
        bitmap.words_[index] = word;
      } else if (word != 0) {
        bitmap.words_.back() |= kUnknownAttribute;
      }
    }
    return bitmap;
  }

  void encode(rpc::XdrWriter& out) const {
    uint32_t count = kWords;
    while (count > 0 && words_[count - 1] == 0) --count;
    out.u32(count);
    for (uint32_t index = 0; index < count; ++index) out.u32(words_[index]);
  }

  constexpr void add(Attribute attribute) { words_[word_of(attribute)] |= bit_of(attribute); }
  bool has(Attribute attribute) const {
    return (words_[word_of(attribute)] & bit_of(attribute)) != 0;
  }
  bool empty() const { return (words_[0] | words_[1] | words_[2]) == 0; }
  bool has_any_of(const Bitmap& other) const { return !(*this & other).empty(); }
  bool is_within(const Bitmap& other) const { return without(other).empty(); }

  constexpr Bitmap operator&(Bitmap other) const {
    for (uint32_t index = 0; index < kWords; ++index) other.words_[index] &= words_[index];
    return other;
  }
  constexpr Bitmap operator|(Bitmap other) const {
    for (uint32_t index = 0; index < kWords; ++index) other.words_[index] |= words_[index];
    return other;
  }
  constexpr Bitmap without(Bitmap other) const {
    for (uint32_t& word : other.words_) word = ~word;
    return *this & other;
  }

  // In the order that their values have on the wire.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (uint32_t index = 0; index < kWords; ++index) {
      for (uint32_t word = words_[index]; word != 0; word &= word - 1) {
        visit(Attribute{index * 32 + std::countr_zero(word)});
      }
    }
  }

 private:
  static constexpr uint32_t kWords = 3;

  static constexpr uint32_t word_of(Attribute attribute) {
    return static_cast<uint32_t>(attribute) / 32;
  }
  static constexpr uint32_t bit_of(Attribute attribute) {
    return 1U << static_cast<uint32_t>(attribute) % 32;
  }

  std::array<uint32_t, kWords> words_{};
};

}  // namespace nfs::v4
