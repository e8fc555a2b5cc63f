// Reading one element on the caller's thread, with no task, when nothing queued can change it.
#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "engine/native/array.h"
#include "engine/native/calls.h"
#include "ops/core/native/dtype.h"

namespace plait {

inline bool is_real(DType dtype) { return dtype <= DType::float64; }
inline bool is_integral(DType dtype) { return !is_real(dtype) && dtype < DType::boolean; }

// As `dtype_from`, without the checks that a layout's dtype has passed.
inline DType dtype_in(const Layout& layout) {
  static constexpr auto kByNumber = [] {
    constexpr int numbers[] = {NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64,   NPY_INT8,      NPY_INT16,
                               NPY_INT32,   NPY_INT64,   NPY_UINT8,     NPY_UINT16,    NPY_UINT32,
                               NPY_UINT64,  NPY_BOOL,    NPY_COMPLEX64, NPY_COMPLEX128};
    std::array<DType, NPY_NTYPES_LEGACY> dtypes{};
    for (size_t i = 0; i < std::size(numbers); ++i) dtypes[numbers[i]] = DType(i);
    return dtypes;
  }();
  return kByNumber[reinterpret_cast<PyArray_Descr*>(layout.dtype.ptr())->type_num];
}

// One value of any dtype but a complex one, widened without loss. A uint64 has its bits in
// `integer`.
struct Element {
  DType dtype;
  bool is_weak = false;  // it promotes as a Python number does
  union {
    double real;
    int64_t integer;
  };

  static Element of_real(DType dtype, double value) { return {dtype, false, {.real = value}}; }
  static Element of_integer(DType dtype, int64_t value) {
    return {dtype, false, {.integer = value}};
  }

  static Element load(DType dtype, const char* address) {
    return with_type(dtype, [&]<class T>() {
      T stored;
      std::memcpy(&stored, address, sizeof stored);
      if constexpr (Floating<T>) {
        return of_real(dtype, Value<T>(stored));
      } else {
        return of_integer(dtype, static_cast<int64_t>(Value<T>(stored)));
      }
    });
  }

  // It rounds or wraps a value that its dtype does not hold.
  void store(char* address) const {
    with_type(dtype, [&]<class T>() {
      const T stored = Floating<T> ? convert<T>(real) : convert<T>(integer);
      std::memcpy(address, &stored, sizeof stored);
    });
  }
};

// The address of the first element, if the array is on the host, has not failed, and could be used
// in that mode at once. Otherwise null. It stays usable for as long as the caller keeps the GIL.
inline char* ready_data(const Array& array, Mode mode = Mode::read) {
  const Variable& variable = *array.variable;
  return variable.is_free_for(mode) && variable.data() ? variable.data() + array.offset : nullptr;
}

void bind_values(nb::module_& module);

}  // namespace plait
