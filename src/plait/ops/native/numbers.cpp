#include "ops/native/numbers.h"

#include <nanobind/stl/string.h>

#include <cstring>

namespace plait {
namespace {

enum class Fit { exact, loses_fraction, out_of_range };

template <Floating T>
Fit read(nb::handle number, T& result) {
  const double value = PyFloat_AsDouble(number.ptr());
  result = convert<T>(value);
  if (value != -1 || !PyErr_Occurred()) return Fit::exact;
  PyErr_Clear();
  return Fit::out_of_range;
}

template <class T>
Fit read(nb::handle number, T& result) {
  Fit fit = Fit::exact;
  int64_t value;
  if (classify_number(number.ptr()) == NumberKind::real) {
    const double real = PyFloat_AsDouble(number.ptr());
    if (!(real >= -0x1p63 && real < 0x1p63)) return Fit::out_of_range;
    value = static_cast<int64_t>(real);
    if (real != std::trunc(real)) fit = Fit::loses_fraction;
  } else {
    int overflow;
    value = PyLong_AsLongLongAndOverflow(checked(PyNumber_Long(number.ptr())).ptr(), &overflow);
    if (overflow) return Fit::out_of_range;
  }
  result = convert<T>(value);
  return static_cast<Value<T>>(result) == value ? fit : Fit::out_of_range;
}

}  // namespace

uint64_t pack_number(nb::handle number, DType dtype, nb::handle numpy_dtype,
                     const std::string& operator_name) {
  uint64_t word = 0;
  const Fit fit = with_type(dtype, [&]<class T>() {
    T element{};
    const Fit fit = read(number, element);
    std::memcpy(&word, &element, sizeof element);
    return fit;
  });
  if (fit != Fit::exact) [[unlikely]] {
    call(lent(fit == Fit::out_of_range ? "refuse_number" : "warn_of_lost_fraction"), operator_name,
         number, numpy_dtype);
  }
  return word;
}

}  // namespace plait
