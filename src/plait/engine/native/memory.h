// The pool of host memory, for arrays and scratch.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "engine/native/size_class.h"

namespace plait {

inline constexpr int64_t kAlignment = 64;

// Whether the system would give the process this much more memory now.
bool system_has_room(int64_t bytes);

// Whether the process has a limit on its address space or its data, as `ulimit -v` or `-d` sets.
bool has_memory_limit();

// Whether this is more than all the machine's memory, so that no waiting can make room for it.
bool exceeds_machine(int64_t bytes);

// Caches freed blocks by size class. A new large block has fresh pages, and faulting those in costs
// more than most kernels do. What is cached beyond the limit goes back to the system.
class HostPool {
 public:
  struct Usage {
    int64_t in_use, cached;
  };

  // The memory that a request takes.
  static int64_t block_bytes(int64_t bytes);

  // Returns null if there is no room, even without the cache.
  char* allocate(int64_t bytes);
  // Quick enough to call under the scheduler's lock.
  void release(char* data, int64_t bytes);

  // Whether blocks of this total size could be allocated now.
  bool has_room(int64_t bytes) const { return system_has_room(bytes - cached_); }

  // Frees what is cached beyond the limit. `release` does not, because unmapping is slow.
  void trim() {
    if (is_over_limit()) shrink_to(cache_limit_);
  }
  bool is_over_limit() const { return cached_.load(std::memory_order_relaxed) > cache_limit_; }

  // Returns whether anything was cached.
  bool empty_cache() { return shrink_to(0); }

  void set_cache_limit(int64_t bytes) { cache_limit_ = bytes; }
  Usage usage();
  std::mutex& mutex() { return mutex_; }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };
  // The cached blocks of one size class.
  struct Bin {
    FreeBlock* newest = nullptr;
    int64_t block_bytes = 0;
    uint64_t last_used = 0;
  };

  char* pop(Bin& bin);
  bool shrink_to(int64_t bytes);

  std::mutex mutex_;  // its holder allocates nothing
  std::array<Bin, 4 * 64> bins_;
  uint64_t clock_ = 0;
  int64_t in_use_ = 0;
  std::atomic<int64_t> cached_ = 0;
  int64_t cache_limit_ = 0;
};

inline HostPool& host_pool = *new HostPool;

}  // namespace plait
