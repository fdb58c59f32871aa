// The server's end of one connection of the fake fabric: its queues, and the card that moves them.
#pragma once

#include <bit>
#include <deque>
#include <future>
#include <set>
#include <thread>

#include "tests/rpc/rdma/fake_regions.h"

namespace testing_rpc {

using rpc::rdma::PostStatus;
using rpc::rdma::QueueDepths;

// The Reads that a client's card answers at once: the fewest of any card of its kind.
inline uint32_t reads_answered(const Card& card) { return card.has(kIwarp) ? 32 : 16; }

struct PostedReceives final : rpc::rdma::ReceiveTarget {
  PostedReceives(uint32_t limit, size_t& post_count) : depth(limit), posts(post_count) {}

  PostStatus post_receives(ibv_recv_wr& chain, ibv_recv_wr*& refused) override {
    ++posts;
    for (refused = &chain; refused != nullptr; refused = refused->next) {
      if (refuses && refuses()) {
        if (refused == &chain) refused = nullptr;  // As rxe does when it refuses a whole chain.
        return PostStatus(ENOMEM);
      }
      EXPECT_LT(posted.size(), depth) << "the receive queue overflowed";
      EXPECT_TRUE(ids.insert(refused->wr_id).second) << "a receive was posted twice";
      posted.emplace_back(refused->wr_id, *refused->sg_list);
    }
    return PostStatus();
  }

  size_t depth;
  size_t& posts;
  std::function<bool()> refuses;
  std::deque<std::pair<uint64_t, ibv_sge>> posted;
  std::set<uint64_t> ids;
};

// What both ends of a connection see.
struct FakeFabric::Wire {
  bool connected = false;
  bool over = false;
  size_t client_receive_bytes = 0;
  Data server_private_data;
  std::deque<Data> to_server;
  std::deque<Data> to_client;
  std::vector<Segment> exposed;  // A key is an index here.
  std::function<void()> wake_server;
};

class FakeFabric::FakeLink final : public rpc::rdma::Link, public io::ListNode {
 public:
  FakeLink(FakeFabric& fabric, std::shared_ptr<Wire> wire, rpc::Bytes private_data)
      : fabric_(fabric),
        card_(fabric.card),
        wire_(std::move(wire)),
        fails_(fabric.fails),
        request_{fabric.client_address,
                 *io::Address::parse("192.0.2.1", 20049),
                 {private_data.begin(), private_data.end()},
                 card_.has(kReportsOwnReadDepth) ? card_.reads : reads_answered(card_),
                 std::string(card_.name),
                 {.keys = fabric.keys_,
                  .is_iwarp = card_.has(kIwarp),
                  .can_invalidate = !fabric.refused_invalidation_,
                  .shares_completions = !card_.has(kCannotShareCompletions),
                  .max_gather = std::min(card_.send_pieces, rpc::rdma::kMaxGather),
                  .max_queue_depth = card_.queue_depth,
                  .max_completions = card_.completions,
                  .max_shared_depth = card_.shared_depth,
                  .max_reads = card_.reads}},
        step_timer_(std::in_place, [this] { step(); }) {
    wire_->wake_server = [this] { wake(); };
    own_receives_.refuses = [this] { return fails(Fault::kPostReceive); };
  }

  ~FakeLink() override {
    if (!is_released_) FakeLink::release();
    on_loop([this] {
      unlink();
      step_timer_.reset();
    });
  }

  const rpc::rdma::ConnectRequest& request() const override { return request_; }

  std::unique_ptr<ReceiveTarget> make_shared_queue(uint32_t depth) override {
    EXPECT_FALSE(card_.has(kIwarp)) << "an empty shared queue ends an iWARP connection";
    EXPECT_LE(depth, card_.shared_depth);
    auto queue = std::make_unique<PostedReceives>(depth, fabric_.receive_posts);
    queue->refuses = [&fabric = fabric_] {
      return fabric.shared_receive_fails && fabric.shared_receive_fails();
    };
    return queue;
  }

  io::Result<std::unique_ptr<rpc::rdma::CompletionSource>> make_completion_queue(
      uint32_t entries) override {
    EXPECT_LE(entries, card_.completions);
    const size_t bytes = card_.has(kLocksQueues) ? std::bit_ceil(entries + 1) * size_t{64} : 0;
    if (fails(Fault::kOpen) || !lock(bytes)) {
      return io::system_error("cannot create a completion queue", ENOMEM);
    }
    auto queue = std::make_unique<FakeCompletions>(
        entries, [&fabric = fabric_, bytes] { fabric.locked_queue_bytes -= bytes; });
    fabric_.completion_queues.push_back(*queue);
    return std::unique_ptr<rpc::rdma::CompletionSource>(std::move(queue));
  }

  io::Result<rpc::rdma::OpenQueues> open(QueueDepths wanted, ReceiveTarget* shared,
                                         rpc::rdma::CompletionSource& completions) override {
    if (wanted.inline_send_bytes > card_.inline_bytes) {
      return io::system_error("cannot create a queue pair", EINVAL);
    }
    bool opened = false;
    on_loop([&] {
      has_failed_to_open_ = has_failed_to_open_ || fails(Fault::kOpen);
      opened = !has_failed_to_open_ && make_queues(wanted, shared);
      if (opened) use(static_cast<FakeCompletions&>(completions));
    });
    if (!opened) return io::system_error("cannot create a queue pair", ENOMEM);
    return rpc::rdma::OpenQueues{
        {send_depth_, static_cast<uint32_t>(own_receives_.depth), inline_bytes_}, number_};
  }

  io::Result<void> accept(rpc::Bytes private_data, uint32_t max_reads) override {
    if (card_.has(kSleepsInAccept)) sleep(fabric_.in_accept);
    bool accepted = false;
    on_loop([&] {
      if (fails(Fault::kAccept)) return;
      EXPECT_LE(max_reads, card_.reads);
      read_depth_ = card_.has(kIgnoresReadDepth) ? card_.reads : max_reads;
      wire_->server_private_data.assign(private_data.begin(), private_data.end());
      accepted = wire_->connected = true;
    });
    if (!accepted) return io::Error::fixed(EINVAL, "an injected failure to accept");
    if (fabric_.after_accept.lasts) sleep(fabric_.after_accept);
    return {};
  }

  void disconnect() override {
    on_loop([this] { forbid_polling(true); });
    if (card_.has(kSleepsInRelease)) sleep(fabric_.in_release);
    on_loop([this] {
      forbid_polling(false);
      cut();
    });
  }

  void release() override {
    if (card_.has(kSleepsInRelease)) sleep(fabric_.in_release);
    on_loop([this] { let_go(); });
    if (fabric_.after_release.lasts) sleep(fabric_.after_release);
  }

  void watch(rpc::rdma::LinkEvents& events) override {
    events_ = &events;
    wake();
  }

  void stop_watching() override { events_ = nullptr; }

  PostStatus post_receives(ibv_recv_wr& chain, ibv_recv_wr*& refused) override {
    refused = &chain;
    if (wire_->over && card_.has(kRefusesPostsAfterError)) return refusal(EINVAL);
    return own_receives_.post_receives(chain, refused);
  }

  PostStatus post_sends(ibv_send_wr& chain) override {
    wake();
    if (wire_->over && card_.has(kRefusesPostsAfterError)) return refusal(EINVAL);
    for (const ibv_send_wr* request = &chain; request != nullptr; request = request->next) {
      if (fails(Fault::kPostSend)) return refusal(ENOMEM);
      if (request->opcode == IBV_WR_SEND_WITH_INV && card_.has(kRefusesInvalidation)) {
        return refusal(EINVAL);
      }
      Work work{*request, {request->sg_list, request->sg_list + request->num_sge}};
      EXPECT_LT(slots_taken_++, send_depth_) << "the send queue overflowed";
      EXPECT_LE(request->num_sge, work.is_read() ? card_.read_pieces : card_.send_pieces);
      EXPECT_FALSE(card_.has(kStepsOverUnsignalledReads) && after_unsignalled_read_ &&
                   !work.is_read());
      after_unsignalled_read_ = work.is_read() && !work.is_signalled();
      work.content = work.is_inline() ? copy_inline(work) : gather(work);
      if (work.is_signalled()) ++fabric_.signalled_requests;
      posted_.push_back(std::move(work));
    }
    return PostStatus();
  }

  bool note_invalidation_refused() override {
    return !std::exchange(fabric_.refused_invalidation_, true);
  }

  void disconnect_unnoticed() {
    is_unnoticed_ = true;
    events_->on_broken("the client disconnected");
  }

  void cut() {
    wire_->over = true;
    wake();
  }

  void wake() {
    if (wire_->connected && !is_released_ && !is_unnoticed_ && !step_timer_->running())
      step_timer_->start({});
  }

 private:
  struct Work {
    bool is_read() const { return request.opcode == IBV_WR_RDMA_READ; }
    bool is_signalled() const { return (request.send_flags & IBV_SEND_SIGNALED) != 0; }
    bool is_inline() const { return (request.send_flags & IBV_SEND_INLINE) != 0; }

    ibv_send_wr request;
    std::vector<ibv_sge> elements;
    Data content;        // As it was when posted.
    size_t covered = 0;  // By a Read: the unsignalled requests that were done before it began.
  };

  bool fails(Fault fault) const { return fails_ && fails_(fault); }
  PostStatus refusal(int code) const {
    return PostStatus(card_.has(kNegatesErrors) ? -code : code);
  }

  void on_loop(const std::function<void()>& function) {
    if (std::this_thread::get_id() == loop_thread_) return function();
    const auto task = std::make_shared<std::packaged_task<void()>>(function);
    const std::future<void> done = task->get_future();
    loop_.post([task] { (*task)(); });
    done.wait();
  }

  void sleep(Sleep& sleep) const {
    if (std::this_thread::get_id() == loop_thread_)
      FAIL() << "the card sleeps on the worker's loop";
    ++sleep.sleepers;
    sleep.lasts.wait(true);
    --sleep.sleepers;
  }

  bool lock(size_t bytes) {
    if (fabric_.locked_queue_bytes + bytes > fabric_.lockable_queue_bytes) return false;
    fabric_.locked_queue_bytes += bytes;
    return true;
  }

  void use(FakeCompletions& completions) {
    while (!fabric_.queue_pair_numbers_.insert(number_).second) ++number_;
    completions_ = &completions;
    completions.add(number_, {send_depth_, receives_, receives_->depth});
    EXPECT_TRUE(!card_.has(kCannotShareCompletions) || completions.queue_pair_count() == 1);
  }

  void forbid_polling(bool forbidden) {
    if (card_.has(kCannotShareCompletions)) completions_->is_unsafe_to_poll = forbidden;
  }

  void leave_completions() {
    if (card_.has(kLeavesCompletions)) {
      for (const Work& work : reading_) report(work, IBV_WC_WR_FLUSH_ERR);
      for (const Work& work : posted_) report(work, IBV_WC_WR_FLUSH_ERR);
      while (!own_receives_.posted.empty()) complete_receive(IBV_WC_WR_FLUSH_ERR, 0);
    } else if (completions_->discard_completions_of(number_) > 0 && !completions_->is_broken) {
      EXPECT_EQ(receives_, &own_receives_) << "a shared queue lost a receive";
    }
    forbid_polling(true);
    completions_->remove(number_);
    fabric_.queue_pair_numbers_.erase(number_);
  }

  bool make_queues(QueueDepths wanted, ReceiveTarget* shared) {
    EXPECT_LE(wanted.sends, card_.queue_depth);
    // A slot has 192 bytes of headers, and then three pieces or the inline bytes with their length.
    const size_t slot_bytes = std::bit_ceil(192 + std::max(48U, 4 + wanted.inline_send_bytes));
    const size_t bytes = card_.has(kLocksQueues) ? std::bit_ceil(wanted.sends) * slot_bytes : 0;
    if (!lock(bytes)) return false;
    locked_bytes_ = bytes;
    inline_bytes_ = wanted.inline_send_bytes;
    send_depth_ = std::min(wanted.sends, card_.real_queue_depth);
    if (shared != nullptr) {
      receives_ = static_cast<PostedReceives*>(shared);
    } else {
      EXPECT_LE(wanted.receives, card_.queue_depth);
      own_receives_.depth = std::min(wanted.receives, card_.real_queue_depth);
    }
    return true;
  }

  void let_go() {
    is_released_ = true;
    step_timer_->stop();
    if (completions_ != nullptr) leave_completions();
    // The device could have used these up to now.
    for (auto* queue : {&posted_, &reading_}) {
      for (const Work& work : std::exchange(*queue, {})) check_unchanged(work);
    }
    fabric_.locked_queue_bytes -= std::exchange(locked_bytes_, 0);
    wire_->over = true;
    wire_->wake_server = nullptr;
  }

  std::span<std::byte> resolve(const Work& work, const ibv_sge& element) const {
    return fabric_.regions_->resolve(element, work.is_read() && card_.has(kIwarp));
  }

  Data gather(const Work& work) const {
    Data content;
    for (const ibv_sge& element : work.elements) {
      const auto bytes = resolve(work, element);
      content.insert(content.end(), bytes.begin(), bytes.end());
    }
    return content;
  }

  Data copy_inline(const Work& work) const {
    Data content;
    for (const ibv_sge& element : work.elements) {
      const auto bytes = span_at(element.addr, element.length);
      content.insert(content.end(), bytes.begin(), bytes.end());
    }
    EXPECT_FALSE(work.is_read());
    EXPECT_LE(content.size(), inline_bytes_);
    ++fabric_.inline_sends;
    return content;
  }

  // Under ASan this also catches memory that has gone back to the pool.
  void check_unchanged(const Work& work) const {
    if (work.is_inline()) return;
    EXPECT_TRUE(same(gather(work), work.content)) << "posted memory was reused";
  }

  bool can_start() const {
    if (posted_.empty() || fabric_.paused) return false;
    if (posted_.front().is_read()) return reading_.size() < read_depth_;
    return reading_.empty() || card_.has(kSendsOvertakeReads);
  }

  void step() {
    using Move = void (FakeLink::*)();
    for (size_t steps = 1 + fabric_.random() % 8; steps > 0 && !wire_->over; --steps) {
      // Starting is likelier than finishing, so that Reads and the socket's contents pile up.
      std::vector<Move> moves(can_start() ? 4 : 0, &FakeLink::start);
      if (!wire_->to_server.empty()) moves.insert(moves.end(), 4, &FakeLink::receive);
      if (!reading_.empty() && !fabric_.reads_paused) moves.push_back(&FakeLink::finish_read);
      if (!in_socket_.empty() && !fabric_.socket_paused) moves.push_back(&FakeLink::transmit);
      if (moves.empty()) return;
      if (fails(Fault::kDisconnect)) {
        wire_->over = true;
      } else {
        (this->*moves[fabric_.random() % moves.size()])();
      }
    }
    wire_->over ? flush() : wake();
  }

  // Either of these may come first. Only some sends are flushed, as when a device is removed.
  void flush() {
    if (events_ == nullptr) return;
    if (fabric_.random() % 2 == 0) events_->on_broken("the client disconnected");
    while (!reading_.empty() && fabric_.random() % 4 != 0) finish_read();
    while (reading_.empty() && !posted_.empty() && fabric_.random() % 4 != 0) start();
    while (!own_receives_.posted.empty()) complete_receive(IBV_WC_WR_FLUSH_ERR, 0);
    events_->on_broken("the client disconnected");
    if (!card_.has(kNeverReportsDrained)) events_->on_receives_drained();
  }

  void receive() {
    if (receives_->posted.empty()) {  // The client would retry.
      ++fabric_.sends_that_found_no_receive;
      EXPECT_TRUE(receives_ != &own_receives_ || fails_) << "a call found no receive posted";
      if (receives_ == &own_receives_) wire_->over = true;
      return;
    }
    const Data message = std::move(wire_->to_server.front());
    wire_->to_server.pop_front();
    const auto memory = fabric_.regions_->resolve(receives_->posted.front().second, false);
    if (message.size() > memory.size()) return complete_receive(IBV_WC_LOC_LEN_ERR, 0);
    if (fails(Fault::kFailReceive)) return complete_receive(IBV_WC_GENERAL_ERR, 0);
    std::copy(message.begin(), message.end(), memory.begin());
    complete_receive(IBV_WC_SUCCESS, static_cast<uint32_t>(message.size()));
  }

  void complete_receive(ibv_wc_status status, uint32_t bytes) {
    const uint64_t id = receives_->posted.front().first;
    receives_->posted.pop_front();
    receives_->ids.erase(id);
    complete({.wr_id = id, .status = status, .opcode = IBV_WC_RECV, .byte_len = bytes});
  }

  void complete(ibv_wc completion) {
    if (completion.status != IBV_WC_SUCCESS) {
      wire_->over = true;
      // A failed completion has only its id, status and queue pair.
      completion.opcode = fabric_.random() % 2 == 0 ? IBV_WC_RECV : IBV_WC_RDMA_READ;
      completion.byte_len = static_cast<uint32_t>(fabric_.random());
    }
    completion.qp_num = number_;
    completions_->push(completion);
  }

  static Work take_first(std::deque<Work>& queue) {
    Work work = std::move(queue.front());
    queue.pop_front();
    return work;
  }

  void start() {
    Work work = take_first(posted_);
    if (work.is_read()) {
      if (card_.has(kSendsOvertakeReads)) work.covered = std::exchange(unreported_[0], 0);
      reading_.push_back(std::move(work));
      if (reading_.size() <= reads_answered(card_) || wire_->over) return;
      wire_->over = true;
      FAIL() << "the client got more Reads than it can hold";
    }
    if (wire_->over || !card_.has(kSendsByReference)) return finish(work);
    check_unchanged(work);
    in_socket_.push_back(work);
    report(work, IBV_WC_SUCCESS);
  }

  void finish_read() { finish(take_first(reading_)); }

  void finish(const Work& work) {
    check_unchanged(work);
    report(work, wire_->over ? IBV_WC_WR_FLUSH_ERR : move_bytes(work));
  }

  void transmit() {
    constexpr size_t kLeastBytesByReference = 4096;
    Work work = take_first(in_socket_);
    if (!work.is_signalled() && work.content.size() >= kLeastBytesByReference) {
      work.content = gather(work);
    }
    if (move_bytes(work) != IBV_WC_SUCCESS) wire_->over = true;
  }

  // A slot is free only once a completion has covered it.
  void report(const Work& work, ibv_wc_status status) {
    size_t& unreported = unreported_[card_.has(kSendsOvertakeReads) && work.is_read() ? 1 : 0];
    unreported += 1 + work.covered;
    if (status == IBV_WC_SUCCESS && !work.is_signalled()) return;
    slots_taken_ -= std::exchange(unreported, 0);
    complete({.wr_id = work.request.wr_id, .status = status});
  }

  ibv_wc_status move_bytes(const Work& work) {
    const ibv_send_wr& request = work.request;
    if (request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_INV) {
      if (fails(Fault::kFailSend)) return IBV_WC_RETRY_EXC_ERR;
      EXPECT_LE(work.content.size(), wire_->client_receive_bytes);
      if (request.opcode == IBV_WR_SEND_WITH_INV) {
        fabric_.invalidated_keys.push_back(
            card_.has(kInvalidatesRemoteKey) ? request.wr.rdma.rkey : request.invalidate_rkey);
      }
      wire_->to_client.push_back(work.content);
      return IBV_WC_SUCCESS;
    }

    const auto [address, key] = request.wr.rdma;
    if (fails(work.is_read() ? Fault::kFailRead : Fault::kFailWrite) ||
        key >= wire_->exposed.size()) {
      return IBV_WC_REM_ACCESS_ERR;
    }
    const Segment& exposed = wire_->exposed[key];
    if (address < exposed.address ||
        address + work.content.size() > exposed.address + exposed.bytes) {
      return IBV_WC_REM_ACCESS_ERR;
    }
    const auto remote = span_at(address, work.content.size());
    if (work.is_read()) {
      std::copy(remote.begin(), remote.end(), resolve(work, work.elements.front()).begin());
    } else {
      std::copy(work.content.begin(), work.content.end(), remote.begin());
    }
    return IBV_WC_SUCCESS;
  }

  FakeFabric& fabric_;
  const Card card_;
  io::Loop& loop_ = io::Loop::current();
  const std::thread::id loop_thread_ = std::this_thread::get_id();
  std::shared_ptr<Wire> wire_;
  std::function<bool(Fault)> fails_;
  rpc::rdma::ConnectRequest request_;
  rpc::rdma::LinkEvents* events_ = nullptr;
  PostedReceives own_receives_{0, fabric_.receive_posts};
  FakeCompletions* completions_ = nullptr;
  uint32_t number_ = 1;
  uint32_t inline_bytes_ = 0;
  PostedReceives* receives_ = &own_receives_;
  std::deque<Work> posted_;
  std::deque<Work> reading_;
  std::deque<Work> in_socket_;  // Complete, but not yet with the client.
  uint32_t send_depth_ = 0;
  uint32_t read_depth_ = 0;
  size_t slots_taken_ = 0;
  std::array<size_t, 2> unreported_{};
  size_t locked_bytes_ = 0;
  bool after_unsignalled_read_ = false;
  bool has_failed_to_open_ = false;
  bool is_unnoticed_ = false;
  bool is_released_ = false;
  std::optional<io::Timer> step_timer_;
};

}  // namespace testing_rpc
