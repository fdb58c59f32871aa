#include "rdma/verbs/fork_witness.h"

#include <pthread.h>

namespace rdmapool::detail {

uint32_t ForkWitness::depth_ = 0;
const int ForkWitness::handler_installed_ = pthread_atfork(nullptr, nullptr, [] { ++depth_; });

}  // namespace rdmapool::detail
