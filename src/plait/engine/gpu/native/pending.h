// The device work that a reader of a GPU array must still wait for after the array's tasks have
// been launched.
#pragma once

#include "engine/gpu/native/block.h"

namespace plait::gpu {

class PendingUses {
 public:
  // Collects the writes of `range`, or with `readers_too` all its uses. Needs the GIL, and raises
  // in a forked child.
  PendingUses(const Block& block, Range range, bool readers_too);

  bool is_done() const;
  Async done() const;

  // The failures that make the contents invalid. Call it only when the uses are done.
  std::vector<FailurePtr> failures() const;

 private:
  Device& device_;
  StreamPositions positions_;
  OutcomePtr unchecked_;
  std::vector<OutcomePtr> closures_;
};

}  // namespace plait::gpu
