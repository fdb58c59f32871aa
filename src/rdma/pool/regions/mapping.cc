#include "rdma/pool/regions/mapping.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "rdma/pool/regions/populate.h"
#include "rdma/verbs/system.h"

namespace rdmapool::detail {
namespace {

constexpr unsigned kMaxNumaNodes = 1024;
constexpr int kMapHuge2M = 21 << MAP_HUGE_SHIFT;

std::byte* map_anonymous(size_t bytes, int flags) noexcept {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

// Maps more than is needed, and cuts off both ends.
std::byte* map_aligned(size_t bytes, size_t alignment) noexcept {
  const size_t slack = alignment - std::min(alignment, system_page_bytes());
  std::byte* start = map_anonymous(bytes + slack, 0);
  if (start == nullptr) return nullptr;
  const size_t head = padding(start, alignment);
  if (head != 0) munmap(start, head);
  if (head != slack) munmap(start + head + bytes, slack - head);
  return start + head;
}

bool bind_to_node(std::span<std::byte> memory, std::optional<unsigned> node) noexcept {
  if (!node) return true;
  constexpr unsigned kWordBits = sizeof(unsigned long) * CHAR_BIT;
  unsigned long nodes[kMaxNumaNodes / kWordBits] = {};
  nodes[*node / kWordBits] = 1UL << (*node % kWordBits);
  const long result =
      syscall(SYS_mbind, memory.data(), memory.size(), MPOL_BIND, nodes, kMaxNumaNodes + 1, 0);
  return result == 0 || (errno == ENOSYS && *node == 0);  // A kernel without NUMA has one node.
}

// mmap reserves hugetlb pages for the machine as a whole. A node or a control group can still run
// out, which would be SIGBUS at the first touch, so the pages are taken now.
std::byte* map_hugetlb(size_t bytes, std::optional<unsigned> node) noexcept {
  std::byte* start = map_anonymous(bytes, MAP_HUGETLB | kMapHuge2M);
  if (start == nullptr) return nullptr;
  if (bind_to_node({start, bytes}, node) && populate({start, bytes}) &&
      madvise(start, bytes, MADV_DONTFORK) == 0) {
    return start;
  }
  munmap(start, bytes);
  return nullptr;
}

Error mapping_error(size_t bytes) {
  return system_error(ENOMEM, "cannot map a region of " + format_size(bytes),
                      "lower max_size or the alignment, or raise vm.max_map_count or ulimit -v");
}

}  // namespace

size_t system_page_bytes() noexcept { return sysconf(_SC_PAGESIZE); }

void* map_bookkeeping(size_t bytes) noexcept {
  void* start = map_anonymous(bytes, MAP_NORESERVE);
  if (start != nullptr) madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}

Result<void> check_numa_node(unsigned node) {
  const std::string path = "/sys/devices/system/node/node" + std::to_string(node);
  if (node == 0 || (node < kMaxNumaNodes && access(path.c_str(), F_OK) == 0)) return {};
  return Error(EINVAL, "numa_node is " + std::to_string(node) +
                           ", which this machine lacks; use a node that lscpu lists, or any");
}

Result<Mapping> Mapping::create(size_t bytes, size_t alignment, const PoolSettings& settings) {
  const bool huge = settings.huge_pages != HugePages::kOff && bytes % kHugePageBytes == 0;
  if (huge && settings.huge_pages == HugePages::kAuto && alignment <= kHugePageBytes) {
    if (std::byte* start = map_hugetlb(bytes, settings.numa_node)) {
      return Mapping({start, bytes}, PageKind::kHugetlb);
    }
  }

  std::byte* start = map_aligned(bytes, huge ? std::max(alignment, kHugePageBytes) : alignment);
  if (start == nullptr) return mapping_error(bytes);
  Mapping mapping({start, bytes}, PageKind::kPlain);
  if (madvise(start, bytes, MADV_DONTFORK) != 0) return mapping_error(bytes);
  if (huge && madvise(start, bytes, MADV_HUGEPAGE) == 0) {
    mapping.pages_ = PageKind::kTransparentHuge;
  } else if (settings.huge_pages == HugePages::kOff) {
    madvise(start, bytes, MADV_NOHUGEPAGE);
  }
  if (!bind_to_node(mapping.memory(), settings.numa_node)) {
    const int code = errno;
    return system_error(code,
                        "cannot bind a region to NUMA node " + std::to_string(*settings.numa_node),
                        "set numa_node to a node that this process may use, or any");
  }
  return mapping;
}

Mapping::~Mapping() {
  if (!memory_.empty() && !kept_ && !borrowed_) munmap(memory_.data(), memory_.size());
}

}  // namespace rdmapool::detail
