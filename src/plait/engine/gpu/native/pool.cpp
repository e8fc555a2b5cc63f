#include "engine/gpu/native/pool.h"

#include "engine/gpu/native/device.h"

namespace plait::gpu {
namespace {

constexpr int64_t kBlockAlignment = 512;
constexpr int64_t kSlabBytes = 2 << 20;  // a page of the driver's
constexpr int64_t kMaxSmallBlock = kSlabBytes / 4;
constexpr size_t kSearchDepth = 8;

// Large blocks decide whether a program fits, so their classes are finer: 16 to each doubling.
int64_t block_size(int64_t bytes) {
  return SizeClass(bytes, bytes > kMaxSmallBlock ? 4 : 2, kBlockAlignment).bytes;
}

}  // namespace

Block* Pool::allocate(int64_t bytes, const Stream* stream) {
  if (bytes > kLargestBlock) return nullptr;
  collect_released();
  bytes = block_size(bytes);
  Bin& bin = bins_[bytes];
  Block* block = take_idle(bin, stream);
  if (!block) block = carve(bin, bytes);

  // Reusing a block that another stream still uses would make this stream wait for that one. So
  // allocate more instead, up to a limit.
  const int64_t busy = bytes * static_cast<int64_t>(bin.free.size());
  const int64_t max_busy = bytes > kMaxSmallBlock ? scheduler.backlog_limit() : kSlabBytes / 2;
  if (!block && busy <= max_busy && grow(bin, bytes)) block = carve(bin, bytes);
  if (!block && !bin.free.empty()) block = take(bin, 0);

  if (block) peak_in_use_ = std::max(peak_in_use_, in_use_ += bytes);
  return block;
}

void Pool::release(Block& block) {
  block.next_released = released_.load(std::memory_order_relaxed);
  while (!released_.compare_exchange_weak(block.next_released, &block)) continue;
}

void Pool::collect_released() {
  if (!released_) return;
  for (Block* block = released_.exchange(nullptr); block; block = block->next_released) {
    block->unchecked.reset();
    block->has_failed_check = false;
    block->closures.clear();
    block->is_free = true;
    in_use_ -= block->bytes;
    bins_[block->bytes].free.push_back(block);
  }
}

Block* Pool::take(Bin& bin, size_t index) {
  Block* block = bin.free[index];
  bin.free.erase(bin.free.begin() + static_cast<ptrdiff_t>(index));
  block->is_free = false;
  return block;
}

// Tries the newest blocks, which are likely to be this stream's, and then the oldest, which is
// likely to be idle.
Block* Pool::take_idle(Bin& bin, const Stream* stream) {
  const size_t count = bin.free.size();
  for (size_t tried = 1; tried <= std::min(count, kSearchDepth); ++tried) {
    const size_t index = tried == kSearchDepth ? 0 : count - tried;
    if (bin.free[index]->uses.are_only_on(stream)) return take(bin, index);
  }
  return nullptr;
}

Block* Pool::carve(Bin& bin, int64_t bytes) {
  if (bin.allocations.empty()) return nullptr;
  Allocation& newest = bin.allocations.back();
  const int64_t offset = bytes * static_cast<int64_t>(newest.blocks.size());
  if (offset + bytes > newest.bytes) return nullptr;
  return &newest.blocks.emplace_back(Block{device_, newest.address + offset, bytes});
}

bool Pool::grow(Bin& bin, int64_t bytes) {
  // Sizes that keep changing must not fill the card with blocks that are never used again.
  if (reserved_ > scheduler.backlog_limit() + 3 * peak_in_use_ + 64 * kSlabBytes) free_unused();

  const CurrentContext current(device_);
  Allocation allocation{0, bytes > kMaxSmallBlock ? bytes : kSlabBytes};
  const auto ask = [&] {
    return device_.driver.cuMemAlloc_v2(&allocation.address, allocation.bytes);
  };
  Status status = ask();
  if (status == kOutOfMemory && bin.free.empty()) {
    free_unused();
    status = ask();
  }
  if (status == kOutOfMemory) return false;
  device_.check(status, "cuMemAlloc");
  reserved_ += allocation.bytes;
  bin.allocations.push_back(std::move(allocation));
  return true;
}

StreamPositions Pool::last_uses() {
  collect_released();
  StreamPositions found;
  for (const auto& [bytes, bin] : bins_) {
    for (const Block* block : bin.free) block->uses.find_conflicts(kWhole, /*writes=*/true, found);
  }
  return found;
}

void Pool::free_unused() {
  if (device_.has_failed()) return;  // a failed device may still be using any of it
  collect_released();
  const CurrentContext current(device_);
  const auto is_unused = [](const Block& block) {
    return block.is_free && block.uses.are_only_on(nullptr);
  };
  for (auto& [bytes, bin] : bins_) {
    std::list<Allocation> unused;
    for (auto next = bin.allocations.begin(); next != bin.allocations.end();) {
      const auto allocation = next++;
      if (!std::ranges::all_of(allocation->blocks, is_unused)) continue;
      for (Block& block : allocation->blocks) block.is_free = false;
      unused.splice(unused.end(), bin.allocations, allocation);
    }
    std::erase_if(bin.free, [](const Block* block) { return !block->is_free; });
    for (const Allocation& allocation : unused) {
      device_.fail_if_sticky(device_.driver.cuMemFree_v2(allocation.address));
      reserved_ -= allocation.bytes;
    }
  }
  peak_in_use_ = in_use_;
}

}  // namespace plait::gpu
