#include "engine/gpu/native/pool.h"

#include "engine/gpu/native/device.h"

namespace plait::gpu {
namespace {

constexpr int64_t kBlockAlignment = 512;
constexpr int64_t kSlabBytes = 2 << 20;  // a page of the driver's
constexpr int64_t kLargestSmallBlock = kSlabBytes / 4;
constexpr size_t kSearchDepth = 8;

// Large blocks decide whether a program fits, so their classes are finer: 16 to each doubling.
int64_t block_size(int64_t bytes) {
  bytes = std::max(bytes, kBlockAlignment);
  const int64_t rounded = SizeClass(bytes, bytes > kLargestSmallBlock ? 4 : 2).bytes;
  return (rounded + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
}

}  // namespace

Block* Pool::allocate(int64_t bytes, const Stream* stream) {
  if (bytes > kLargestBlock) return nullptr;
  shelve_released();
  bytes = block_size(bytes);
  Shelf& shelf = shelves_[bytes];
  Block* block = take_idle(shelf, stream);
  if (!block) block = cut(shelf, bytes);

  // A block that another stream is using would tie this one to it, so up to a point we ask for
  // more.
  const int64_t busy = bytes * static_cast<int64_t>(shelf.free.size());
  const int64_t most_busy = bytes > kLargestSmallBlock ? scheduler.backlog_limit() : kSlabBytes / 2;
  if (!block && busy <= most_busy && grow(shelf, bytes)) block = cut(shelf, bytes);
  if (!block && !shelf.free.empty()) block = take(shelf, 0);

  if (block) most_in_use_ = std::max(most_in_use_, in_use_ += bytes);
  return block;
}

void Pool::release(Block& block) {
  block.next_released = released_.load(std::memory_order_relaxed);
  while (!released_.compare_exchange_weak(block.next_released, &block)) continue;
}

void Pool::shelve_released() {
  if (!released_) return;
  for (Block* block = released_.exchange(nullptr); block; block = block->next_released) {
    block->unchecked.reset();
    block->is_ruined = false;
    block->closures.clear();
    block->is_free = true;
    in_use_ -= block->bytes;
    shelves_[block->bytes].free.push_back(block);
  }
}

Block* Pool::take(Shelf& shelf, size_t index) {
  Block* block = shelf.free[index];
  shelf.free.erase(shelf.free.begin() + static_cast<ptrdiff_t>(index));
  block->is_free = false;
  return block;
}

// The newest are likely to be this stream's, and the oldest to be finished with.
Block* Pool::take_idle(Shelf& shelf, const Stream* stream) {
  const size_t count = shelf.free.size();
  for (size_t tried = 1; tried <= std::min(count, kSearchDepth); ++tried) {
    const size_t index = tried == kSearchDepth ? 0 : count - tried;
    if (shelf.free[index]->uses.are_only_on(stream)) return take(shelf, index);
  }
  return nullptr;
}

Block* Pool::cut(Shelf& shelf, int64_t bytes) {
  if (shelf.allocations.empty()) return nullptr;
  Allocation& newest = shelf.allocations.back();
  const int64_t offset = bytes * static_cast<int64_t>(newest.blocks.size());
  if (offset + bytes > newest.bytes) return nullptr;
  return &newest.blocks.emplace_back(Block{device_, newest.address + offset, bytes});
}

bool Pool::grow(Shelf& shelf, int64_t bytes) {
  // Sizes that keep changing must not fill the card with blocks that are never used again.
  if (held_ > scheduler.backlog_limit() + 3 * most_in_use_ + 64 * kSlabBytes) free_unused();

  const CurrentContext current(device_);
  Allocation allocation{0, bytes > kLargestSmallBlock ? bytes : kSlabBytes};
  const auto ask = [&] {
    return device_.driver.cuMemAlloc_v2(&allocation.address, allocation.bytes);
  };
  Status status = ask();
  if (status == kOutOfMemory && shelf.free.empty()) {
    free_unused();
    status = ask();
  }
  if (status == kOutOfMemory) return false;
  device_.check(status, "cuMemAlloc");
  held_ += allocation.bytes;
  shelf.allocations.push_back(std::move(allocation));
  return true;
}

Positions Pool::last_uses() {
  shelve_released();
  Positions found;
  for (const auto& [bytes, shelf] : shelves_) {
    for (const Block* block : shelf.free)
      block->uses.find_conflicts(kWhole, /*writes=*/true, found);
  }
  return found;
}

void Pool::free_unused() {
  if (device_.is_broken()) return;  // nobody knows what it is still using
  shelve_released();
  const CurrentContext current(device_);
  const auto is_unused = [](const Block& block) {
    return block.is_free && block.uses.are_only_on(nullptr);
  };
  for (auto& [bytes, shelf] : shelves_) {
    std::list<Allocation> unused;
    for (auto next = shelf.allocations.begin(); next != shelf.allocations.end();) {
      const auto allocation = next++;
      if (!std::ranges::all_of(allocation->blocks, is_unused)) continue;
      for (Block& block : allocation->blocks) block.is_free = false;
      unused.splice(unused.end(), shelf.allocations, allocation);
    }
    std::erase_if(shelf.free, [](const Block* block) { return !block->is_free; });
    for (const Allocation& allocation : unused) {
      device_.breaks_with(device_.driver.cuMemFree_v2(allocation.address));
      held_ -= allocation.bytes;
    }
  }
  most_in_use_ = in_use_;
}

}  // namespace plait::gpu
