// The shortcut for arithmetic on ready scalars and numbers. It has only the operations whose result
// is defined to the last bit, so that it cannot disagree with a kernel.
#pragma once

#include <string_view>

#include "np/native/scalars.h"

namespace plait::np {

enum class Operation : uint8_t {
  none,
  // Of two operands.
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  remainder,
  power,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  left_shift,
  right_shift,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  // Of one.
  negative,
  absolute,
  invert,
  sqrt,
};

// By the name of its ufunc.
Operation operation_named(std::string_view name);

inline size_t operands_of(Operation operation) { return operation < Operation::negative ? 2 : 1; }

// The scalar that is the result, or null to decline. `b` is null for an operation of one operand.
// An infix operator gives a weak float if its operands are all weak, as Python's floats would.
nb::object compute(Operation operation, PyObject* a, PyObject* b, bool is_infix,
                   const Modes& modes);

}  // namespace plait::np
