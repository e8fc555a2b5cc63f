#include "engine/native/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace plait {
namespace {

constexpr int64_t kHugePagesFrom = 4 << 20;

// Four classes to each doubling, so a block wastes at most a fifth of itself.
SizeClass classify(int64_t bytes) { return {std::max(bytes, 4 * kAlignment + 1), 2}; }

char* allocate_from_system(int64_t bytes) {
  auto* data = static_cast<char*>(std::aligned_alloc(kAlignment, bytes));
#ifdef MADV_HUGEPAGE
  if (data && bytes >= kHugePagesFrom) {
    const int64_t to_page = -reinterpret_cast<uintptr_t>(data) % 4096;
    madvise(data + to_page, bytes - to_page, MADV_HUGEPAGE);
  }
#endif
  return data;
}

}  // namespace

char* HostPool::allocate(int64_t bytes) {
  if (bytes > kLargestBlock) return nullptr;
  const SizeClass size = classify(bytes);
  {
    std::lock_guard lock(mutex_);
    if (Shelf& shelf = shelves_[size.index]; shelf.top) {
      in_use_ += size.bytes;
      return pop(shelf);
    }
  }
  char* data = allocate_from_system(size.bytes);
  if (!data) {
    shrink_to(0);
    data = allocate_from_system(size.bytes);
  }
  std::lock_guard lock(mutex_);
  if (data) in_use_ += size.bytes;
  return data;
}

void HostPool::release(char* data, int64_t bytes) {
  const SizeClass size = classify(bytes);
  std::lock_guard lock(mutex_);
  Shelf& shelf = shelves_[size.index];
  // A block that could never stay is first to go, rather than pushing all the others out.
  shelf = {new (data) FreeBlock{shelf.top}, size.bytes, size.bytes > cache_limit_ ? 0 : ++clock_};
  in_use_ -= size.bytes;
  cached_.store(cached_ + size.bytes, std::memory_order_relaxed);
}

HostPool::Usage HostPool::usage() {
  std::lock_guard lock(mutex_);
  return {in_use_, cached_};
}

char* HostPool::pop(Shelf& shelf) {
  FreeBlock* block = shelf.top;
  shelf.top = block->next;
  cached_.store(cached_ - shelf.block_bytes, std::memory_order_relaxed);
  return reinterpret_cast<char*>(block);
}

void HostPool::shrink_to(int64_t bytes) {
  std::unique_lock lock(mutex_);
  while (cached_ > bytes) {
    Shelf& stalest = *std::ranges::min_element(
        shelves_, {}, [](const Shelf& shelf) { return shelf.top ? shelf.last_used : UINT64_MAX; });
    char* data = pop(stalest);
    lock.unlock();
    std::free(data);
    lock.lock();
  }
}

}  // namespace plait
