#include "engine/native/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "engine/native/spinning.h"

namespace plait {
namespace {

// Large blocks are mapped directly. malloc would put blocks of up to 32 MB in its heaps, where the
// holes between blocks of varying sizes stay resident.
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kSmallestMapping = INT64_MAX;  // it checks only the blocks that malloc gives
#else
constexpr int64_t kSmallestMapping = 256 << 10;
#endif

constexpr int64_t kHugePagesFrom = 4 << 20;

// malloc is asked to return its free pages each time that the pool has given it this much back.
constexpr int64_t kBytesBetweenHeapTrims = 64 << 20;

const int64_t physical_bytes = sysconf(_SC_PHYS_PAGES) * getpagesize();

// Four classes to each doubling, so a block wastes at most a fifth of itself.
SizeClass classify(int64_t bytes) { return {bytes, 2, kAlignment}; }

char* map(int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return data == MAP_FAILED ? nullptr : static_cast<char*>(data);
}

char* allocate_from_system(int64_t bytes) {
  if (bytes < kSmallestMapping) return static_cast<char*>(std::aligned_alloc(kAlignment, bytes));
  char* data = map(bytes);
#ifdef MADV_HUGEPAGE
  if (data && bytes >= kHugePagesFrom) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void free_to_system(char* data, int64_t bytes) {
  if (bytes >= kSmallestMapping) return void(munmap(data, bytes));
  std::free(data);
#ifdef __GLIBC__
  static std::atomic<int64_t> freed_since_trim = 0;
  if ((freed_since_trim += bytes) < kBytesBetweenHeapTrims) return;
  freed_since_trim = 0;
  malloc_trim(0);
#endif
}

int64_t limit_on(auto resource) {
  rlimit limit;
  getrlimit(resource, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT64_MAX));
}

// How much the process may still map before it reaches one of its limits. This allocates nothing.
int64_t room_below_limits() {
  char text[256] = {};
  int64_t all_pages = 0, data_pages = 0;
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (read(file, text, sizeof text - 1) > 0) {
    std::sscanf(text, "%" SCNd64 " %*s %*s %*s %*s %" SCNd64, &all_pages, &data_pages);
  }
  close(file);
  return std::min(limit_on(RLIMIT_AS) - all_pages * getpagesize(),
                  limit_on(RLIMIT_DATA) - data_pages * getpagesize());
}

}  // namespace

bool has_memory_limit() { return std::min(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)) < INT64_MAX; }

bool exceeds_machine(int64_t bytes) { return bytes > physical_bytes; }

bool system_has_room(int64_t bytes) {
  if (bytes <= 0) return true;
  // Near a limit, a trial mapping would take the room that another thread needs at that moment.
  if (has_memory_limit()) {
    if (const int64_t room = room_below_limits(); !exceeds_machine(room)) return bytes <= room;
  }
  // The pages are never touched, so this takes about two microseconds whatever the size.
  char* data = map(bytes);
  if (data) munmap(data, bytes);
  return data;
}

int64_t HostPool::block_bytes(int64_t bytes) {
  return bytes > 0 ? classify(capped(bytes)).bytes : 0;
}

char* HostPool::allocate(int64_t bytes) {
  if (bytes > kLargestBlock) return nullptr;
  const SizeClass size = classify(bytes);
  {
    auto held = lock_spinning(mutex_);
    if (Bin& bin = bins_[size.index]; bin.newest) {
      in_use_ += size.bytes;
      char* const data = pop(bin);
      const FreeBlock* const next = bin.newest;
      held.unlock();
      __builtin_prefetch(next);  // or the next pop would wait for memory while it holds the lock
      return data;
    }
  }
  char* data = allocate_from_system(size.bytes);
  while (!data && empty_cache()) data = allocate_from_system(size.bytes);
  const auto held = lock_spinning(mutex_);
  if (data) in_use_ += size.bytes;
  return data;
}

void HostPool::release(char* data, int64_t bytes) {
  const SizeClass size = classify(bytes);
  const auto held = lock_spinning(mutex_);
  Bin& bin = bins_[size.index];
  // A block that is larger than the whole cache is freed first, so that it evicts no others.
  bin = {new (data) FreeBlock{bin.newest}, size.bytes, size.bytes > cache_limit_ ? 0 : ++clock_};
  in_use_ -= size.bytes;
  cached_.store(cached_ + size.bytes, std::memory_order_relaxed);
}

HostPool::Usage HostPool::usage() {
  const auto held = lock_spinning(mutex_);
  return {in_use_, cached_};
}

char* HostPool::pop(Bin& bin) {
  FreeBlock* block = bin.newest;
  bin.newest = block->next;
  cached_.store(cached_ - bin.block_bytes, std::memory_order_relaxed);
  return reinterpret_cast<char*>(block);
}

// Frees blocks of the least recently used size first. Returns whether it freed any.
bool HostPool::shrink_to(int64_t bytes) {
  std::unique_lock held(mutex_);
  const bool frees = cached_ > bytes;
  while (cached_ > bytes) {
    Bin& stalest = *std::ranges::min_element(
        bins_, {}, [](const Bin& bin) { return bin.newest ? bin.last_used : UINT64_MAX; });
    const int64_t size = stalest.block_bytes;
    char* data = pop(stalest);
    held.unlock();
    free_to_system(data, size);
    held.lock();
  }
  return frees;
}

}  // namespace plait
