// What the fake fabric imitates. The limits and quirks are read from the drivers of Linux 6.12 and
// the providers of rdma-core 44; where the firmware decides a limit, this has a usual value.
#pragma once

#include <cstdint>
#include <string_view>

namespace testing_rpc {

enum Quirk : uint32_t {
  kIwarp = 1 << 0,
  kRefusesInvalidation = 1 << 1,  // Although the device claims it.
  kSendsOvertakeReads = 1 << 2,   // A Send or Write completes while an earlier Read waits.
  kSendsByReference = 1 << 3,     // Unsignalled bytes are read after later completions.
  kSleepsInAccept = 1 << 4,
  kSleepsInRelease = 1 << 5,
  kReportsOwnReadDepth = 1 << 6,  // In the client's request.
  kIgnoresReadDepth = 1 << 7,     // That accept() is given.
  kStepsOverUnsignalledReads = 1 << 8,
  kRefusesPostsAfterError = 1 << 9,  // In place of flushing them.
  kNegatesErrors = 1 << 10,
  kNeverReportsDrained = 1 << 11,
  kLocksQueues = 1 << 12,
  kInvalidatesRemoteKey = 1 << 13,  // That of wr.rdma, in place of invalidate_rkey.
  kLeavesCompletions = 1 << 14,  // Of a destroyed queue pair, whose number is used again at once.
  kRefusesRelaxedOrdering = 1 << 15,
  kEveryQuirk = (1 << 16) - 1,
  // Polling must stop while a queue pair is taken down. Hostile cards share, which is harder.
  kCannotShareCompletions = 1 << 16,
};

struct Card {
  std::string_view name;
  uint32_t quirks = 0;
  uint32_t send_pieces = 0;
  uint32_t read_pieces = 0;
  uint32_t queue_depth = 0;
  uint32_t completions = 0;
  uint32_t shared_depth = 0;
  uint32_t reads = 0;
  uint32_t inline_bytes = 0;
  uint32_t real_queue_depth = UINT32_MAX;  // A deeper queue is cut to this, as open() then says.

  bool has(Quirk quirk) const { return (quirks & quirk) != 0; }
};

inline constexpr Card kMlx5{"mlx5", kLocksQueues, 30, 30, 32768, 4194303, 32767, 16, 828};
inline constexpr uint32_t kIrdma = kSleepsInRelease | kNeverReportsDrained;
inline constexpr uint32_t kIrdmaIwarp =
    kIrdma | kIwarp | kSleepsInAccept | kReportsOwnReadDepth | kIgnoresReadDepth;
inline constexpr uint32_t kQedr = kNegatesErrors | kNeverReportsDrained | kCannotShareCompletions;

inline constexpr Card kCards[] = {
    kMlx5,
    {"mlx4", 0, 32, 30, 16351, 4194303, 16383, 16, 912},
    {"e810_roce", kIrdma, 13, 13, 4063, 1048574, 0, 255, 101},
    {"e810_iwarp", kIrdmaIwarp, 13, 13, 4063, 1048574, 0, 255, 101},
    {"x722", kIrdmaIwarp, 3, 1, 895, 1048574, 0, 127, 48},
    {"bnxt_re", kRefusesInvalidation | kRefusesPostsAfterError | kNeverReportsDrained, 6, 6, 4351,
     1048575, 16383, 126, 96},
    {"cxgb4",
     kIwarp | kSleepsInRelease | kStepsOverUnsignalledReads | kRefusesPostsAfterError |
         kNegatesErrors | kCannotShareCompletions,
     4, 1, 8185, 65518, 8185, 32, 280},
    {"qedr_roce", kQedr, 4, 4, 32767, 8388480, 32767, 16, 256},
    {"qedr_iwarp", kQedr | kIwarp, 4, 4, 32767, 8388480, 32767, 32, 128},
    {"erdma",
     kIwarp | kRefusesInvalidation | kReportsOwnReadDepth | kNeverReportsDrained |
         kCannotShareCompletions,
     6, 1, 8192, 1048576, 0, 128, 96},
    {"hfi1", kLeavesCompletions, 96, 96, 16383, 3145727, 131071, 255},
    {"siw",
     kIwarp | kSendsOvertakeReads | kSendsByReference | kNeverReportsDrained |
         kInvalidatesRemoteKey | kLeavesCompletions,
     6, 1, 32768, 3276800, 32768, 128, 80},
    {"hostile", kEveryQuirk, 3, 1, 24, 47, 32767, 255, 64, 20},
    // iWARP rules a shared receive queue out, so this one has every quirk that RoCE allows.
    {"hostile_roce",
     kEveryQuirk & ~(kIwarp | kSendsByReference | kReportsOwnReadDepth | kIgnoresReadDepth), 3, 1,
     24, 2048, 1024, 1, 316, 20},
};

inline const Card& card_named(std::string_view name) {
  const Card* card = kCards;
  while (card->name != name) ++card;
  return *card;
}

}  // namespace testing_rpc
