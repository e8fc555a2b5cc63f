// Element-wise steps and reductions as data, so that those of several tasks can run in one pass.
#pragma once

#include <vector>

#include "engine/native/layout.h"

namespace plait {

namespace gpu {
class Device;
}

// Where the elements of an array, of scratch or of a scalar lie in a program's memory.
struct Elements {
  size_t slot;
  int64_t offset, itemsize;
  Dims strides;
};

// A step in which each element of the output depends only on the same element of each input.
struct Instruction {
  // In the convention of NumPy's ufunc loops.
  using Loop = void (*)(char** data, const intptr_t* count, const intptr_t* strides, void* extra);

  static constexpr size_t kMostOperands = 4;

  Loop loop;
  void* extra;
  double cost;                     // nanoseconds for an element
  Dims shape;                      // it has at least one axis, and none of size 1
  int64_t row_size;                // of the longest runs that one call of the loop can take
  std::vector<Elements> operands;  // the output is the last

  const gpu::Device* gpu = nullptr;  // null on the CPU
  int64_t function = 0;  // a real GPU has no loop, and its back end numbers what it does
};

// A step that reads one contiguous input once, in consecutive segments that are independent.
class Reduction {
 public:
  // The index of a segment's first element. It is also defined for one past the last segment.
  virtual int64_t start_of(int64_t segment) const = 0;

  // Reduces these segments, whose elements have been computed into `elements`.
  virtual void reduce(const char* elements, char* const* slots, int64_t begin,
                      int64_t end) const = 0;

  Elements input;  // without strides
  int64_t segments = 0;
  double element_cost = 0;
  const gpu::Device* gpu = nullptr;  // null on the CPU

 protected:
  ~Reduction() = default;
};

}  // namespace plait
