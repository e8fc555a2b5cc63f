// Python and NumPy numbers given to an operator. Their values are not part of a plan, so they are
// checked and converted on every call.
#pragma once

#include <optional>

#include "ops/core/native/dtype.h"

namespace plait {

enum class NumberKind : uint8_t { integer, real, complex };

inline std::optional<NumberKind> classify_number(PyObject* object) {
  if (PyLong_Check(object)) return NumberKind::integer;
  if (PyFloat_Check(object) || PyArray_IsScalar(object, Floating)) return NumberKind::real;
  if (PyArray_IsScalar(object, Bool) ||
      (PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta))) {
    return NumberKind::integer;
  }
  if (PyComplex_Check(object) || PyArray_IsScalar(object, ComplexFloating))
    return NumberKind::complex;
  return {};
}

// The bytes of `number` as a `dtype`, at the start of a word. Refuses a number that does not fit,
// and warns of one that loses a fraction. A complex128 has a second word, for its imaginary part.
uint64_t pack_number(nb::handle number, DType dtype, nb::handle numpy_dtype,
                     const std::string& operator_name, bool is_second_word = false);

}  // namespace plait
