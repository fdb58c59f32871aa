#include "nfs/state/state_thread.h"

namespace nfs::state {

io::Result<std::unique_ptr<StateThread>> StateThread::start(const StateSettings& settings,
                                                            io::BlockingPool& blocking) {
  std::unique_ptr<StateThread> started(new StateThread);
  const auto keep_state = [&](const io::LoopThread::RunLoop& run_loop) -> io::Result<void> {
    ServerState kept(settings);
    started->state_ = &kept;
    run_loop();
    return {};
  };
  auto thread = io::LoopThread::start("locks", blocking, io::UseIoUring::kNo, keep_state);
  if (!thread) return thread.error();
  started->thread_ = std::move(*thread);
  return started;
}

StateThread::~StateThread() {
  if (thread_) block_on(state_->stop());
}

}  // namespace nfs::state
