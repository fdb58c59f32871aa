// The pool on a real kernel: two Soft-RoCE devices, the lock limit, huge pages and io_uring.
#include <fcntl.h>
#include <liburing.h>
#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <rdmapool/pool.h>
#include <rdmapool/registrar.h>
#include <rdmapool/verbs.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <fstream>

#include "examples/loopback.h"
#include "rdma/verbs/system.h"
#include "tests/rdma/support/checks.h"

namespace rdmapool::testing {
namespace {

using detail::pinned_bytes;

void write_file(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw std::runtime_error("cannot write " + path);
}

// Makes the process an ordinary user's, as far as locking memory goes. After the change of
// credentials, the kernel refuses to post on a device that was already open.
class LockLimit {
 public:
  explicit LockLimit(size_t bytes) {
    getrlimit(RLIMIT_MEMLOCK, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    EXPECT_EQ(memory_limits().lockable_bytes, std::nullopt) << "CAP_IPC_LOCK lifts the limit";
    set_capability(false);
  }
  ~LockLimit() {
    set_capability(true);
    setrlimit(RLIMIT_MEMLOCK, &before_);
  }

 private:
  static void set_capability(bool held) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
    syscall(SYS_capget, &header, sets);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    if (held) sets[0].effective |= 1U << CAP_IPC_LOCK;
    EXPECT_EQ(syscall(SYS_capset, &header, sets), 0);
  }

  rlimit before_{};
};

class Ring {
 public:
  explicit Ring(unsigned flags = 0) { EXPECT_EQ(io_uring_queue_init(4, &ring_, flags), 0); }
  ~Ring() { io_uring_queue_exit(&ring_); }

  int fd() const { return ring_.ring_fd; }

  // Returns the bytes read, or a negative errno. Not from /dev/zero, which ends a read that may not
  // block at the first page after which the scheduler wants the processor back.
  int read_zeros(std::byte* address, unsigned bytes, int index) {
    const int zeros = memfd_create("zeros", 0);
    EXPECT_EQ(ftruncate(zeros, bytes), 0);
    io_uring_prep_read_fixed(io_uring_get_sqe(&ring_), zeros, address, bytes, 0, index);
    io_uring_submit(&ring_);
    io_uring_cqe* completion = nullptr;
    io_uring_wait_cqe(&ring_, &completion);
    const int result = completion->res;
    io_uring_cqe_seen(&ring_, completion);
    close(zeros);
    return result;
  }

 private:
  io_uring ring_{};
};

class OnSoftRoce : public ::testing::Test {
 protected:
  static std::shared_ptr<ProtectionDomain> open_domain(const char* name) {
    return must(ProtectionDomain::allocate(must(Device::open(name))));
  }

  void start(const std::string& settings) {
    pool = must(Pool::create(must(parse_settings(settings))));
    must(pool->attach(domain));
  }

  // Sends the buffer's last bytes into its first.
  static void expect_usable(example::Loopback& via, const Buffer& buffer, DeviceId device = {}) {
    constexpr size_t kBytes = 32;
    std::byte* const last = buffer.data() + buffer.size() - kBytes;
    std::memset(buffer.data(), 0, kBytes);
    std::memset(last, 0x5A, kBytes);
    via.send(buffer.sge(buffer.size() - kBytes, kBytes, device), buffer.sge(0, kBytes, device));
    EXPECT_EQ(std::memcmp(buffer.data(), last, kBytes), 0);
  }

  // Of 1 MiB each. Returns the error that ended it.
  Result<Buffer> fill() {
    for (;;) {
      auto buffer = pool->allocate(kMiB);
      if (!buffer) return buffer;
      held.push_back(std::move(*buffer));
    }
  }

  std::shared_ptr<ProtectionDomain> domain = open_domain("rxe0");
  example::Loopback link{domain->get()};
  std::unique_ptr<Pool> pool;
  std::vector<Buffer> held;
};

TEST_F(OnSoftRoce, AWindowOpensABufferOfARegionThatIsOtherwiseClosed) {
  start("");
  const Access access = Access::kLocalWrite | Access::kMemoryWindowBind;
  const AllocateOptions options{.zeroed = true, .partition = must(pool->add_partition(access))};
  const Buffer target = must(pool->allocate(4096, options));
  const Buffer neighbour = must(pool->allocate(4096, options));
  ASSERT_EQ(target.mr(), neighbour.mr());
  EXPECT_EQ(target.access(), access);
  const Buffer text = must(pool->allocate(6));
  std::memcpy(text.data(), "hello", 6);

  const std::unique_ptr<ibv_mw, int (*)(ibv_mw*)> window(ibv_alloc_mw(domain->get(), IBV_MW_TYPE_1),
                                                         ibv_dealloc_mw);
  ASSERT_NE(window, nullptr);
  link.bind(window.get(),
            {target.mr(), number(target.data()), target.size(), IBV_ACCESS_REMOTE_WRITE});
  link.write(text.sge(), number(target.data()), window->rkey);
  EXPECT_STREQ(reinterpret_cast<char*>(target.data()), "hello");
  EXPECT_THROW(link.write(text.sge(), number(neighbour.data()), raw(neighbour.rkey())),
               std::runtime_error);
  EXPECT_EQ(neighbour.bytes().front(), std::byte{0});
}

TEST_F(OnSoftRoce, AnotherProcessSeesWhatTheDeviceWritesToASharedMemfd) {
  constexpr size_t kBytes = 4 * kMiB;
  const int file = memfd_create("shared", 0);
  ASSERT_EQ(ftruncate(file, kBytes), 0);
  auto* const mapped =
      static_cast<std::byte*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  start("");
  const Partition shared = must(pool->add_caller_partition(Access::kLocalWrite));
  must(pool->add_region(shared, {.range = {mapped, kBytes}}));
  Buffer buffer = must(pool->allocate(5000, {.partition = shared}));
  const Buffer text = must(pool->allocate(5));
  std::memcpy(text.data(), "ping", 5);
  link.send(text.sge(), buffer.sge());

  const off_t offset = buffer.data() - mapped;
  const pid_t child = fork();
  if (child == 0) {
    auto* own =
        static_cast<char*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset));
    if (std::strcmp(own, "ping") == 0) own[1] = 'o';
    _exit(0);
  }
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  link.send(buffer.sge(0, 5), text.sge());
  EXPECT_STREQ(reinterpret_cast<char*>(text.data()), "pong");
  buffer.reset();
  must(pool->remove_partition(shared));
  munmap(mapped, kBytes);
  close(file);
}

TEST_F(OnSoftRoce, EveryStrategyPinsWhatItSaysAndUnpinsIt) {
  for (const char* strategy : {"fit", "buddy", "jemalloc", "direct"}) {
    SCOPED_TRACE(strategy);
    const size_t before = pinned_bytes();
    start(std::string("max_unused=0,strategy=") + strategy);
    for (const size_t bytes : {size_t{64}, size_t{5000}, kMiB, 3 * kMiB}) {
      expect_usable(link, held.emplace_back(must(pool->allocate(bytes))));
    }
    EXPECT_EQ(pinned_bytes() - before, pool->stats().locked_bytes);
    held.clear();
    EXPECT_EQ(pinned_bytes(), before);
  }
}

TEST_F(OnSoftRoce, ASecondDeviceComesAndGoesWhileTheFirstIsBusy) {
  start("max_unused=0");
  const Buffer older = must(pool->allocate(4096));
  std::atomic<int> transfers = 0;
  const std::jthread traffic([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      expect_usable(link, must(pool->allocate(transfers % 2 == 0 ? 4096 : kMiB)));
      ++transfers;
      transfers.notify_all();
    }
  });
  const auto second = open_domain("rxe1");
  for (int round = 0; round < 3; ++round) {
    example::Loopback second_link(second->get());
    const DeviceId id = must(pool->attach(second));
    transfers.wait(transfers);
    expect_usable(second_link, older, id);
    expect_usable(second_link, must(pool->allocate(kMiB)), id);

    const ibv_sge stale = older.sge(0, 32, id);
    pool->detach(id);
    transfers.wait(transfers);
    EXPECT_THROW(second_link.send(stale, stale), std::runtime_error);
  }
}

TEST_F(OnSoftRoce, APeerCanWriteOnlyToThePartitionThatAllowsIt) {
  start("");
  const Partition exposed = must(pool->add_partition(Access::kLocalWrite | Access::kRemoteWrite));
  const Buffer open_to_peer = must(pool->allocate(64, {.partition = exposed}));
  const Buffer closed = must(pool->allocate(64));
  link.write(closed.sge(), number(open_to_peer.data()), raw(open_to_peer.rkey()));
  EXPECT_THROW(link.write(closed.sge(), number(closed.data()), raw(open_to_peer.rkey())),
               std::runtime_error);
  example::Loopback again(domain->get());
  EXPECT_THROW(again.write(closed.sge(), number(closed.data()), raw(closed.rkey())),
               std::runtime_error);
}

TEST_F(OnSoftRoce, AccessFlagsReachTheDevice) {
  start("");
  EXPECT_TRUE(fails_with(pool->add_partition(Access::kOnDemand), EOPNOTSUPP,
                         "rxe0 does not support on-demand"));
  const Access most = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead |
                      Access::kRemoteAtomic | Access::kMemoryWindowBind | Access::kRelaxedOrdering;
  const Buffer buffer = must(pool->allocate(4096, {.partition = must(pool->add_partition(most))}));
  expect_usable(link, buffer);

  const auto zero_based = must(MemoryRegion::create(
      domain, buffer.bytes(), Access::kLocalWrite | Access::kRemoteWrite | Access::kZeroBased));
  buffer.bytes()[100] = std::byte{0};
  link.write(buffer.sge(0, 1), 100, raw(zero_based->rkey()));
  EXPECT_EQ(buffer.bytes()[100], std::byte{0x5A});
}

TEST_F(OnSoftRoce, AnAutomaticCapStaysUnderTheLockLimit) {
  const LockLimit limit(8 * kMiB);
  start("");
  EXPECT_TRUE(fails_with(fill(), ENOMEM, "at max_size"));
  EXPECT_EQ(held.size(), 7);
  EXPECT_EQ(pool->stats().refused_registrations, 0);
}

TEST_F(OnSoftRoce, TheLockLimitIsNamedAfterTrimmingHasFailed) {
  const LockLimit limit(8 * kMiB);
  start("max_size=64M");
  EXPECT_TRUE(fails_with(fill(), ENOMEM, "RLIMIT_MEMLOCK is 8388608 bytes"));
  EXPECT_EQ(held.size(), 8);
  held.clear();
  EXPECT_TRUE(pool->allocate(5 * kMiB).ok());
}

// Soft-RoCE's own limit is too high to reach, so a control group stands in for it.
TEST_F(OnSoftRoce, TheRegionCountIsNamed) {
  const std::string groups = "/tmp/groups";
  mkdir(groups.c_str(), 0700);
  ASSERT_EQ(mount("none", groups.c_str(), "cgroup2", 0, nullptr), 0);
  write_file(groups + "/cgroup.subtree_control", "+rdma");
  mkdir((groups + "/few").c_str(), 0700);
  write_file(groups + "/few/rdma.max", "rxe0 hca_object=3");
  write_file(groups + "/few/cgroup.procs", "0");
  start("max_size=64M");
  ASSERT_GT(domain->max_regions(), 0);
  EXPECT_TRUE(fails_with(fill(), ENOMEM, "max_mr is " + std::to_string(domain->max_regions())));
  EXPECT_EQ(held.size(), 3);
  held.clear();
  expect_usable(link, must(pool->allocate(5 * kMiB)));
  write_file(groups + "/cgroup.procs", "0");
  umount(groups.c_str());
}

TEST_F(OnSoftRoce, HugetlbPagesRunOutAndComeBack) {
  write_file("/proc/sys/vm/nr_hugepages", "2");
  start("region_size=2M");
  for (int count = 0; count < 3; ++count) {
    expect_usable(link, held.emplace_back(must(pool->allocate(2 * kMiB))));
  }
  EXPECT_EQ(pool->stats().hugetlb_bytes, 4 * kMiB);
  EXPECT_EQ(pool->regions()[2].pages, PageKind::kTransparentHuge);
  held.clear();
  pool->trim();
  EXPECT_EQ(pool->stats().hugetlb_bytes, 0);

  start("strategy=buddy");
  expect_usable(link, must(pool->allocate(64)));
  EXPECT_EQ(pool->regions()[0].pages, PageKind::kHugetlb);
  pool.reset();
  write_file("/proc/sys/vm/nr_hugepages", "0");
}

TEST_F(OnSoftRoce, RegionsAreBoundToTheirNumaNode) {
  for (const auto& [settings, expected] :
       {std::pair{"numa_node=0", MPOL_BIND}, std::pair{"", MPOL_DEFAULT}}) {
    start(settings);
    const Buffer buffer = must(pool->allocate(4096));
    int policy = -1;
    ASSERT_EQ(syscall(SYS_get_mempolicy, &policy, nullptr, 0, buffer.data(), MPOL_F_ADDR), 0);
    EXPECT_EQ(policy, expected);
  }
}

TEST_F(OnSoftRoce, FixedBuffersFollowGrowthAndTrim) {
  Ring rings[2];
  start("");
  held.push_back(must(pool->allocate(kMiB)));
  const int fds[] = {rings[0].fd(), rings[1].fd()};
  const DeviceId fixed = must(pool->attach(must(make_uring_registrar(fds, 2))));
  held.push_back(must(pool->allocate(5000)));
  EXPECT_EQ(pool->stats().locked_bytes, 3 * 2 * kMiB);
  for (const Buffer& buffer : held) {
    for (Ring& ring : rings) {
      std::memset(buffer.data(), 1, 5000);
      EXPECT_EQ(ring.read_zeros(buffer.data(), 5000, buffer.fixed_index(fixed)), 5000);
      EXPECT_EQ(buffer.bytes()[4999], std::byte{0});
    }
    expect_usable(link, buffer);
  }
  EXPECT_TRUE(fails_with(pool->allocate(kMiB), ENOMEM, "all 2 io_uring fixed-buffer slots"));

  std::byte* const address = held[0].data();
  const int index = held[0].fixed_index(fixed);
  held.clear();
  pool->trim();
  EXPECT_EQ(rings[0].read_zeros(address, 1, index), -EFAULT);
  const Buffer again = must(pool->allocate(64));
  EXPECT_EQ(rings[1].read_zeros(again.data(), 64, again.fixed_index(fixed)), 64);
}

TEST_F(OnSoftRoce, EachRingCountsAgainstTheLockLimit) {
  const LockLimit limit(8 * kMiB);
  const Ring rings[2];
  const int fds[] = {rings[0].fd(), rings[1].fd()};
  start("");
  const DeviceId fixed = must(pool->attach(must(make_uring_registrar(fds, 16))));
  EXPECT_EQ(pool->settings().max_size, 2 * kMiB);
  EXPECT_TRUE(fails_with(fill(), ENOMEM, "at max_size"));
  EXPECT_EQ(pool->stats().refused_registrations, 0);
  pool->detach(fixed);
  EXPECT_EQ(pool->settings().max_size, 7 * kMiB);
}

TEST_F(OnSoftRoce, ASingleIssuerRingIsExplained) {
  const Ring ring(IORING_SETUP_SINGLE_ISSUER);
  const int fds[] = {ring.fd()};
  start("");
  must(pool->attach(must(make_uring_registrar(fds, 16))));
  std::jthread([this] { EXPECT_TRUE(fails_with(pool->allocate(64), EEXIST, "SINGLE_ISSUER")); });
}

}  // namespace
}  // namespace rdmapool::testing
