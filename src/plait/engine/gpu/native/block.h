// A piece of device memory, with the launched work that may still be using it.
//
//   B1  Uses of the same bytes, at least one of them writing, are ordered by a stream or an event.
//   B2  The uses stay with a block when it changes owner. So an array's memory can go back to the
//       pool as soon as its last task is launched.
#pragma once

#include <memory>

#include "engine/gpu/native/stream.h"
#include "engine/native/failure.h"
#include "engine/native/small_vector.h"

namespace plait::gpu {

using StreamPositions = SmallVector<StreamPosition, 8>;

// Keeps only the latest position in each stream.
void add_position(StreamPositions& positions, StreamPosition position);

// Waits until the device has reached all the positions, which it expedites.
Async all_reached(StreamPositions positions);

class Uses {
 public:
  // Adds to `found` the unfinished uses that a new use of `range` must wait for.
  void find_conflicts(Range range, bool writes, StreamPositions& found) const;
  // The caller must already have ordered the new use after its conflicts.
  void add(Range range, bool writes, StreamPosition position);
  // Adds the uses of another block that may cover the same memory, as writes of the whole block.
  void add_as_writes(const Uses& others);

  // The stream, if there is one, whose newest work is a write of these bytes.
  Stream* last_writer(Range range) const;
  // Whether all the unfinished uses are on `stream`. If that is null, whether there are none.
  bool are_only_on(const Stream* stream) const;

 private:
  struct Use {
    StreamPosition position;
    Range range;
    bool writes;
  };

  SmallVector<Use, 3> uses_;
};

// The result of a launched task, which is known only when the device has finished it.
struct Outcome {
  StreamPosition position;
  FailurePtr failure;  // valid once `finished` is set
  Signal finished;

  bool is_known_good() const { return finished.is_set() && !failure; }
};
using OutcomePtr = std::shared_ptr<Outcome>;

// Guards the state of every allocated block. Only the scheduler's lock may be taken while it is
// held.
inline std::mutex& blocks_mutex = *new std::mutex;

struct Block {
  Device& device;
  const Address address;
  const int64_t bytes;

  Uses uses = {};
  // Set if the contents depend on an index check that was still unread when they were written.
  OutcomePtr unchecked = {};
  // Set when a partial write has found that check failed, and has moved the failure to the array's
  // variable. A task on other rows that became ready earlier learns of the failure from this flag.
  bool has_failed_check = false;
  // The closures that were launched on this block. Each finishes when its Future is done.
  std::vector<OutcomePtr> closures = {};

  // Keeps another library's memory alive. Null for a block of our pool.
  std::shared_ptr<Kept> external_owner = {};

  // For the pool.
  Block* next_released = nullptr;
  bool is_free = false;
};

// Takes no lock, so a variable can be destroyed anywhere.
void release(Block& block);

}  // namespace plait::gpu
