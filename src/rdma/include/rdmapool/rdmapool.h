/* librdmapool, for C. <rdmapool/pool.h> and the manual have the details.
 *
 * Functions return 0 or a positive errno, and may be called from any thread. With default settings
 * they reach verbs only through ibv_reg_mr (or ibv_reg_mr_iova2) and ibv_dereg_mr. */
#ifndef RDMAPOOL_RDMAPOOL_H
#define RDMAPOOL_RDMAPOOL_H

#include <rdmapool/rdmapool_cache.h>
#include <stddef.h>
#include <stdint.h>

struct ibv_pd;

#ifdef __cplusplus
extern "C" {
#endif

/* The pool's type is `rdmapool`. In C++ that is also the library's namespace, so a file that uses
 * both interfaces writes `rdmapool_pool`. There the short name is a macro, which the C++ headers
 * remove. */
/* NOLINTBEGIN(modernize-use-using) */
typedef struct rdmapool_pool rdmapool_pool;
#ifndef __cplusplus
typedef rdmapool_pool rdmapool;
#elif !defined(RDMAPOOL_IS_A_NAMESPACE)
#define rdmapool rdmapool_pool
#endif
/* NOLINTEND(modernize-use-using) */

struct rdmapool_buffer {
  void* addr;
  size_t length;
  uint32_t lkey, rkey;
};

/* As rdmapool::PoolStats. New fields go at the end. */
struct rdmapool_stats {
  uint64_t registered_bytes; /* The sum of the next four. */
  uint64_t in_use_bytes;
  uint64_t cached_bytes;
  uint64_t free_bytes;
  uint64_t unused_bytes;
  uint64_t peak_registered_bytes;
  uint64_t largest_free_bytes;
  uint64_t regions;
  uint64_t live_buffers;
  uint64_t registrations;
  uint64_t deregistrations;
  uint64_t failed_allocations;
};

/* The outcome of one wait: a buffer if `error` is 0. */
struct rdmapool_answer {
  uint64_t cookie;
  int error;
  struct rdmapool_buffer buffer;
};

typedef struct rdmapool_queue rdmapool_queue; /* NOLINT(modernize-use-using) */

#define RDMAPOOL_ZERO 1

/* The partition and the device that a pool is created with. */
#define RDMAPOOL_FIRST_PARTITION 0U
#define RDMAPOOL_FIRST_DEVICE 0U

/* `pd` must outlive the pool. `access` is a set of ibv_access_flags. `settings` is NULL, or a list
 * such as "strategy=fit,max_unused=64M". */
int rdmapool_create(struct ibv_pd* pd, int access, const char* settings, rdmapool_pool** pool);

/* ENOMEM: the pool is at max_size, or a registration was refused. EINVAL: length 0. */
int rdmapool_alloc(rdmapool_pool* pool, size_t length, struct rdmapool_buffer* buffer);
/* `alignment` is a power of two, or 0 for the default. `flags` is 0 or RDMAPOOL_ZERO. */
int rdmapool_alloc_aligned(rdmapool_pool* pool, size_t length, size_t alignment, int flags,
                           struct rdmapool_buffer* buffer);
int rdmapool_alloc_in(rdmapool_pool* pool, unsigned partition, size_t length, size_t alignment,
                      int flags, struct rdmapool_buffer* buffer);
/* EINVAL: not a live buffer of this pool; nothing changes. */
int rdmapool_free(rdmapool_pool* pool, void* addr);

/* For any address inside a live buffer. `lkey` or `rkey` may be NULL. EINVAL: not in this pool. */
int rdmapool_keys(rdmapool_pool* pool, const void* inside, uint32_t* lkey, uint32_t* rkey);

/* The same for another device. A buffer's own fields are for the first. */
int rdmapool_device_keys(rdmapool_pool* pool, const void* inside, unsigned device, uint32_t* lkey,
                         uint32_t* rkey);
/* The registration that holds the address, for binding a memory window. It stays the pool's, and is
 * NULL for a device that is not attached. `mr` or `access` may be NULL. */
int rdmapool_mr(rdmapool_pool* pool, const void* inside, unsigned device, struct ibv_mr** mr,
                int* access);

/* Registers every region, present and future, with `pd` too. It must last until it is detached. */
int rdmapool_attach(rdmapool_pool* pool, struct ibv_pd* pd, unsigned* device);
int rdmapool_detach(rdmapool_pool* pool, unsigned device);

/* Regions that are never mixed with others. `reserve` is registered at once and kept for it, and
 * `max_size` is its own cap: give 0 and SIZE_MAX for neither. */
int rdmapool_add_partition(rdmapool_pool* pool, int access, size_t reserve, size_t max_size,
                           unsigned* partition);
int rdmapool_set_limits(rdmapool_pool* pool, unsigned partition, size_t reserve, size_t max_size);
/* EBUSY: its buffers are live or waited for; nothing changes. */
int rdmapool_remove_partition(rdmapool_pool* pool, unsigned partition);

/* A partition that has only the regions that the next two functions give it. They are whole pages,
 * and must stay until it is removed. A dma-buf's `addr` only names its memory, and its `fd` stays
 * open. */
int rdmapool_add_caller_partition(rdmapool_pool* pool, int access, unsigned* partition);
int rdmapool_add_region(rdmapool_pool* pool, unsigned partition, void* addr, size_t length);
int rdmapool_add_dma_buf(rdmapool_pool* pool, unsigned partition, void* addr, size_t length, int fd,
                         uint64_t offset);

/* A queue waits for buffers at a cap, on behalf of one thread at a time. */
int rdmapool_queue_create(rdmapool_pool* pool, rdmapool_queue** queue);
/* Readable while the queue has answers. Only poll it; it stays the queue's. */
int rdmapool_queue_fd(const rdmapool_queue* queue);
/* As rdmapool_alloc_in, but the outcome is an answer, now or later. EEXIST: the cookie is in use.
 */
int rdmapool_queue_wait(rdmapool_queue* queue, unsigned partition, size_t length, size_t alignment,
                        int flags, uint64_t cookie);
/* Takes the oldest answer. If that has an error, rdmapool_last_error gives its cause. EAGAIN: there
 * is none. */
int rdmapool_queue_read(rdmapool_queue* queue, struct rdmapool_answer* answer);
/* Drops the wait, or its unread answer and buffer. ENOENT: the cookie is not in use. */
int rdmapool_queue_cancel(rdmapool_queue* queue, uint64_t cookie);
/* Cancels all of them. Does nothing with NULL. */
int rdmapool_queue_destroy(rdmapool_queue* queue);

/* Releases every idle region but reserves and the caller's. */
int rdmapool_trim(rdmapool_pool* pool);
/* With a trim_delay, call this from a timer, a few times in each delay. Unless `more` is NULL,
 * it is set to whether a later call could release more. */
int rdmapool_tick(rdmapool_pool* pool, int* more);
/* Changes the limits that `settings` names, as in "max_size=1G". */
int rdmapool_configure(rdmapool_pool* pool, const char* settings);
/* `size` is sizeof *stats, so that the structure can grow. */
int rdmapool_get_stats(rdmapool_pool* pool, struct rdmapool_stats* stats, size_t size);

/* EBUSY: buffers are live, or queues exist; nothing changes. Does nothing with NULL. */
int rdmapool_destroy(rdmapool_pool* pool);

/* The cause and remedy of this thread's last failure in a pool's or a cache's function. */
const char* rdmapool_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
