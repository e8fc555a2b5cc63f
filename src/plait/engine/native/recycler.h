// Memory for objects of one size that the GIL's holder makes and other threads destroy.
//
// With malloc, the two sides would fight for its lock, and sleep on it.
#pragma once

#include <atomic>
#include <new>

namespace plait {

class Recycler {
 public:
  // For the GIL's holder, and always with the same size.
  void* allocate(size_t bytes) {
    if (!stock_ && returned_.load(std::memory_order_relaxed)) {
      returned_count_.store(0, std::memory_order_relaxed);
      stock_ = returned_.exchange(nullptr, std::memory_order_acquire);
    }
    if (!stock_) return operator new(bytes);
    Spare* const taken = stock_;
    stock_ = taken->next;
    __builtin_prefetch(stock_, /*for writing*/ 1);
    return taken;
  }

  void release(void* memory) {
    if (returned_count_.fetch_add(1, std::memory_order_relaxed) + 1 > kMostReturned) {
      return operator delete(memory);
    }
    auto* spare = new (memory) Spare{returned_.load(std::memory_order_relaxed)};
    while (!returned_.compare_exchange_weak(spare->next, spare, std::memory_order_release))
      continue;
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr size_t kMostReturned = 0;  // so that it sees a use after free
#else
  static constexpr size_t kMostReturned = 2048;
#endif

  struct Spare {
    Spare* next;
  };

  Spare* stock_ = nullptr;
  alignas(64) std::atomic<Spare*> returned_ = nullptr;
  std::atomic<size_t> returned_count_ =
      0;  // about how many have come back since `stock_` was filled
};

}  // namespace plait
