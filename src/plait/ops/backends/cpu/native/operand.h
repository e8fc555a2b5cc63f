// How a kernel's constructor reads its operands. Each is a Python `Spec`, or a `NativeSpec`.
#pragma once

#include "engine/native/layout.h"
#include "ops/core/native/dtype.h"

namespace plait {

// What a template passes in place of a `Spec`, so that a plan for new sizes needs no Python.
struct NativeSpec {
  Dims shape, strides;
  DType dtype;
  size_t slot;
  int64_t offset;
};

// Where an operand starts.
struct Place {
  Place() = default;
  explicit Place(nb::handle spec);

  template <class T = char>
  T* in(char* const* slots) const {
    return reinterpret_cast<T*>(slots[slot] + offset);
  }

  size_t slot = 0;
  int64_t offset = 0;
};

Dims shape_of(nb::handle spec);
Dims strides_of(nb::handle spec);
DType dtype_of(nb::handle spec);
int64_t size_of(nb::handle spec);

void bind_operands(nb::module_& module);

}  // namespace plait
