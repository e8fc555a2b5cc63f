// Orders the accesses to parts of one storage, so that those to disjoint parts can overlap in time.
// Guarded by the scheduler's lock.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/native/access.h"
#include "engine/native/small_vector.h"

namespace plait {

// An unfinished access to a part.
struct Claim {
  Range range;
  Task* task;
  std::vector<Task*> waiting = {};  // each counts this claim among its obstacles
  // The beginnings of the segments that have named it. Later claims may have put any number of
  // others between those.
  SmallVector<int64_t, 2> segments = {};
};

// The storage in segments, each with its last writer and the readers since.
class Claims {
 public:
  // Makes `task` wait for the claims that it conflicts with. Returns null, and claims nothing, if
  // too many are involved: the access must then count as one to the whole storage. That keeps the
  // cost of a task from growing with the queue.
  Claim* add(Range range, bool writes, Task& task);
  std::unique_ptr<Claim> remove(Claim* claim);

  // Adds the last writer of each segment that meets `range`, and with `readers_too` its readers.
  void find_users(Range range, bool readers_too, std::vector<Task*>& found);

  // After a write to the whole storage, which all later accesses wait for anyway.
  void forget() { segments_.clear(); }

 private:
  struct Segment {
    int64_t end;
    Claim* writer = nullptr;
    std::vector<Claim*> readers = {};
  };
  using Segments = std::map<int64_t, Segment>;  // by their beginnings

  Segments::iterator first_after(int64_t position);
  Segments::iterator find(int64_t begin);
  bool is_crowded(Range range, bool writes);
  void split_at(int64_t position);

  Segments segments_;
};

}  // namespace plait
