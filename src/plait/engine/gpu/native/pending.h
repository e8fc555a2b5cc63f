// What a reader of an array on a GPU must wait for, once the array's tasks have been launched.
#pragma once

#include "engine/gpu/native/block.h"

namespace plait::gpu {

class Pending {
 public:
  // The writes of those bytes, or all their uses. It needs the GIL, and raises in a forked child.
  Pending(const Block& block, Range range, bool readers_too);

  bool is_done() const;
  Async done() const;

  // Once it is done: why the contents are not valid.
  std::vector<FailurePtr> failures() const;

 private:
  Device& device_;
  Positions positions_;
  OutcomePtr unchecked_;
  std::vector<OutcomePtr> closures_;
};

}  // namespace plait::gpu
