// The pool of one GPU's memory.
//
// Freeing memory makes CUDA wait for the device, so blocks are kept for reuse, by size class. A
// large block is an allocation of its own. Small ones are cut from slabs that hold only their own
// class, so a small array can never keep a large allocation alive.
#pragma once

#include <list>
#include <unordered_map>

#include "engine/gpu/native/block.h"

namespace plait::gpu {

// Guards every pool and the allocation queue. Its holder may wait for a device, so never take it
// while holding the GIL.
inline std::mutex& memory_mutex = *new std::mutex;

class Pool {
 public:
  explicit Pool(Device& device) : device_(device) {}

  // Prefers a block that `stream` can write without waiting for another. Returns null if the device
  // is full, and throws a Fault if it has failed.
  Block* allocate(int64_t bytes, const Stream* stream);

  // Needs no lock.
  void release(Block& block);

  // The positions after which the device no longer uses any free block.
  StreamPositions last_uses();

  // Returns to the driver each allocation that neither an array nor the device is using.
  void free_unused();

 private:
  struct Allocation {
    Address address;
    int64_t bytes;
    std::deque<Block> blocks = {};  // carved out on demand
  };
  struct Bin {
    std::deque<Block*> free;  // oldest first
    std::list<Allocation> allocations;
  };

  void collect_released();
  Block* take(Bin& bin, size_t index);
  Block* take_idle(Bin& bin, const Stream* stream);
  Block* carve(Bin& bin, int64_t bytes);
  bool grow(Bin& bin, int64_t bytes);

  Device& device_;
  std::atomic<Block*> released_ = nullptr;
  std::unordered_map<int64_t, Bin> bins_;  // by the size of their blocks
  int64_t reserved_ = 0, in_use_ = 0, peak_in_use_ = 0;
};

}  // namespace plait::gpu
