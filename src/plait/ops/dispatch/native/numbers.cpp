#include "ops/dispatch/native/numbers.h"

#include <nanobind/stl/string.h>

#include <cstring>

#include "engine/native/callbacks.h"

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

bool read_integer(PyObject* integer, int64_t& result) {
  int overflow;
  result = PyLong_AsLongLongAndOverflow(integer, &overflow);
  return !overflow;
}

bool read_integer(PyObject* integer, uint64_t& result) {
  result = PyLong_AsUnsignedLongLong(integer);
  if (result != UINT64_MAX || !PyErr_Occurred()) return true;
  PyErr_Clear();
  return false;
}

template <class T>
Fit read(nb::handle number, T& result) {
  using Wide = std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>;
  Fit fit = Fit::exact;
  Wide value;
  if (classify_number(number.ptr()) == NumberKind::real) {
    constexpr double lowest = std::numeric_limits<Wide>::min();
    const double real = PyFloat_AsDouble(number.ptr()), whole = std::trunc(real);
    if (!(whole >= lowest && whole < lowest + 0x1p64)) return Fit::out_of_range;
    value = static_cast<Wide>(whole);
    if (real != whole) fit = Fit::loses_fraction;
  } else if (!read_integer(checked(PyNumber_Long(number.ptr())).ptr(), value)) {
    return Fit::out_of_range;
  }
  result = convert<T>(value);
  return static_cast<Value<T>>(result) == value ? fit : Fit::out_of_range;
}

uint64_t pack_complex(nb::handle number, DType dtype, nb::handle numpy_dtype,
                      const std::string& operator_name, bool is_second_word) {
  const Py_complex value = PyComplex_AsCComplex(number.ptr());
  if (value.real == -1 && PyErr_Occurred()) {
    PyErr_Clear();
    call(python.refuse_number, operator_name, number, numpy_dtype);
  }
  if (dtype == DType::complex128)
    return std::bit_cast<uint64_t>(is_second_word ? value.imag : value.real);
  const float parts[] = {static_cast<float>(value.real), static_cast<float>(value.imag)};
  return std::bit_cast<uint64_t>(parts);
}

}  // namespace

uint64_t pack_number(nb::handle number, DType dtype, nb::handle numpy_dtype,
                     const std::string& operator_name, bool is_second_word) {
  if (is_complex(dtype))
    return pack_complex(number, dtype, numpy_dtype, operator_name, is_second_word);
  if (!PyFloat_CheckExact(number.ptr()) && classify_number(number.ptr()) == NumberKind::complex) {
    refuse("ArgumentTypeError", operator_name + ": the complex number " + show(number) +
                                    " cannot become " + nb::str(numpy_dtype).c_str() +
                                    ". Use its .real");
  }
  uint64_t word = 0;
  const Fit fit = with_type(dtype, [&]<class T>() {
    T element{};
    const Fit fit = read(number, element);
    std::memcpy(&word, &element, sizeof element);
    return fit;
  });
  if (fit != Fit::exact) [[unlikely]] {
    call(fit == Fit::out_of_range ? python.refuse_number : python.warn_of_lost_fraction,
         operator_name, number, numpy_dtype);
  }
  return word;
}

}  // namespace plait
