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

using Positions = SmallVector<Position, 8>;

// Keeps only the latest position in each stream.
void add_position(Positions& positions, Position position);

// The host is told to hurry.
Async all_passed(Positions positions);

class Uses {
 public:
  // Adds the unfinished uses that a new one must come after.
  void find_conflicts(Range range, bool writes, Positions& found) const;
  // The new use must have been ordered after those.
  void add(Range range, bool writes, Position position);
  // For the uses of another block, which may have been of the same memory.
  void add_as_writes(const Uses& others);

  // The stream, if there is one, whose newest work is a write of these bytes.
  Stream* last_writer(Range range) const;
  // Whether all the unfinished uses are on `stream`. For null, whether there are none.
  bool are_only_on(const Stream* stream) const;

 private:
  struct Use {
    Position position;
    Range range;
    bool writes;
  };

  SmallVector<Use, 3> uses_;
};

// How a launched task ends.
struct Outcome {
  Position position;
  FailurePtr failure;  // valid once `finished` is set
  Signal finished;

  bool is_known_good() const { return finished.is_set() && !failure; }
};
using OutcomePtr = std::shared_ptr<Outcome>;

// Guards the state of every block that has an owner. Only the scheduler's lock is taken under it.
inline std::mutex& blocks_mutex = *new std::mutex;

struct Block {
  Device& device;
  const Address address;
  const int64_t bytes;

  Uses uses = {};
  // Set if the contents depend on an index check that had not been read at the launch.
  OutcomePtr unchecked = {};
  // Set once a write of some rows has moved that check's failure to the array's taint. A task on
  // other rows may have been admitted before then, and so has not seen the taint.
  bool is_ruined = false;
  // The closures that were launched on it. Each has finished once its Future is done.
  std::vector<OutcomePtr> closures = {};

  // Keeps another library's memory alive. Null for a block of our pool.
  std::shared_ptr<Kept> lender = {};

  // For the pool.
  Block* next_released = nullptr;
  bool is_free = false;
};

// Takes no lock, so a variable can be destroyed anywhere.
void release(Block& block);

}  // namespace plait::gpu
