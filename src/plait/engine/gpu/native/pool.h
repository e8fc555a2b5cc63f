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

// Guards every pool, and the line for memory. Its holder may wait for a device, so it is never
// taken with the GIL.
inline std::mutex& memory_mutex = *new std::mutex;

class Pool {
 public:
  explicit Pool(Device& device) : device_(device) {}

  // Prefers a block that `stream` can write without waiting for another. Returns null if the device
  // is full, and throws a Fault if it has failed.
  Block* allocate(int64_t bytes, const Stream* stream);

  // Needs no lock.
  void release(Block& block);

  // Where the device will have finished with all the blocks that have been released.
  Positions last_uses();

  // Gives the driver back each allocation that neither an owner nor the device is using.
  void free_unused();

 private:
  struct Allocation {
    Address address;
    int64_t bytes;
    std::deque<Block> blocks = {};  // cut as they are needed
  };
  struct Shelf {
    std::deque<Block*> free;  // oldest first
    std::list<Allocation> allocations;
  };

  void shelve_released();
  Block* take(Shelf& shelf, size_t index);
  Block* take_idle(Shelf& shelf, const Stream* stream);
  Block* cut(Shelf& shelf, int64_t bytes);
  bool grow(Shelf& shelf, int64_t bytes);

  Device& device_;
  std::atomic<Block*> released_ = nullptr;
  std::unordered_map<int64_t, Shelf> shelves_;  // by the size of their blocks
  int64_t held_ = 0, in_use_ = 0, most_in_use_ = 0;
};

}  // namespace plait::gpu
