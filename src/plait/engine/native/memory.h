// The pool of host memory.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>

namespace plait {

inline constexpr int64_t kAlignment = 64;

inline constexpr int64_t kLargestBlock = int64_t{1} << 60;

// A pool rounds sizes up to a class, so that a block can be reused for a size close to its own.
struct SizeClass {
  // There are 2^precision classes to each doubling. `size` must be more than that many bytes.
  SizeClass(int64_t size, int precision) {
    const auto last = static_cast<uint64_t>(size - 1);
    const int shift = static_cast<int>(std::bit_width(last)) - 1 - precision;
    index = (static_cast<size_t>(shift - 1) << precision) + (last >> shift);
    bytes = static_cast<int64_t>(((last >> shift) + 1) << shift);
  }

  size_t index;
  int64_t bytes;
};

// Keeps freed blocks by size class. Large blocks from malloc come with fresh pages, and faulting
// those in costs more than most kernels do.
class HostPool {
 public:
  struct Usage {
    int64_t in_use, cached;
  };

  // Returns null if there is no room.
  char* allocate(int64_t bytes);
  // Quick enough to call under the scheduler's lock.
  void release(char* data, int64_t bytes);

  // Frees what is cached beyond the limit. Apart from `release`, because unmapping is slow.
  void trim() {
    if (is_overfull()) shrink_to(cache_limit_);
  }
  bool is_overfull() const { return cached_.load(std::memory_order_relaxed) > cache_limit_; }

  void set_cache_limit(int64_t bytes) { cache_limit_ = bytes; }
  Usage usage();
  std::mutex& mutex() { return mutex_; }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };
  struct Shelf {
    FreeBlock* top = nullptr;
    int64_t block_bytes = 0;
    uint64_t last_used = 0;
  };

  char* pop(Shelf& shelf);
  void shrink_to(int64_t bytes);

  std::mutex mutex_;
  std::array<Shelf, 4 * 64> shelves_;
  uint64_t clock_ = 0;
  int64_t in_use_ = 0;
  std::atomic<int64_t> cached_ = 0;
  int64_t cache_limit_ = 0;
};

inline HostPool& host_pool = *new HostPool;

}  // namespace plait
