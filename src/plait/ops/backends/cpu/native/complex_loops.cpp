// Inner loops that make or move complex elements. Their arithmetic is NumPy's loops.
#include "ops/backends/cpu/native/loop.h"

namespace plait {
namespace {

template <class T>
struct Complex {
  T real, imag;
};

template <class To, class From>
Complex<To> as_complex(From value) {
  if constexpr (std::is_floating_point_v<From>) {
    return {static_cast<To>(value), 0};
  } else {
    return {static_cast<To>(value.real), static_cast<To>(value.imag)};
  }
}

template <class From, class To>
void cast(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  char *const from = data[0], *const to = data[1];
  const npy_intp n = *count, from_stride = strides[0], to_stride = strides[1];
#pragma GCC unroll 4
  for (npy_intp i = 0; i < n; ++i) {
    element_at<Complex<To>>(to, to_stride, i) =
        as_complex<To>(element_at<From>(from, from_stride, i));
  }
}

// Operands: a bool condition, the values if it holds and if not, and the output.
void select_complex128(char** data, const npy_intp* count, const npy_intp* given, void*) {
  using T = Complex<double>;
  char* const arrays[] = {data[0], data[1], data[2], data[3]};
  const npy_intp n = *count, strides[] = {given[0], given[1], given[2], given[3]};
  for (npy_intp i = 0; i < n; ++i) {
    const size_t chosen = element_at<Bool>(arrays[0], strides[0], i) ? 1 : 2;
    element_at<T>(arrays[3], strides[3], i) = element_at<T>(arrays[chosen], strides[chosen], i);
  }
}

struct Powers {
  Loop general, square;
};

// NumPy squares for `z ** 2`, which is several times faster, and rounds differently.
template <class T>
void square_or_raise(char** data, const npy_intp* count, const npy_intp* strides, void* extra) {
  const auto& [general, square] = *static_cast<const Powers*>(extra);
  const auto exponent = element_at<Complex<T>>(data[1], 0, 0);
  if (strides[1] != 0 || exponent.real != 2 || exponent.imag != 0) {
    return general.function(data, count, strides, general.extra.get());
  }
  char* operands[] = {data[0], data[2]};
  const npy_intp steps[] = {strides[0], strides[2]};
  square.function(operands, count, steps, square.extra.get());
}

template <class To>
Loop::Function cast_to(DType from) {
  switch (from) {
    case DType::float32: return cast<float, To>;
    case DType::float64: return cast<double, To>;
    case DType::complex64: return cast<Complex<float>, To>;
    case DType::complex128: return cast<Complex<double>, To>;
    default: throw std::invalid_argument("no loop makes complex numbers of this dtype");
  }
}

Loop complex_cast_loop(nb::handle from, nb::handle to) {
  const DType source = dtype_from(from);
  const bool is_wide = dtype_from(to) == DType::complex128;
  return Loop{is_wide ? cast_to<double>(source) : cast_to<float>(source), 0.8}.fusible();
}

Loop complex_select_loop() { return Loop{select_complex128, 1}.fusible(); }

Loop complex_power_loop(const Loop& general, const Loop& square, nb::handle dtype) {
  const bool is_wide = dtype_from(dtype) == DType::complex128;
  return Loop{is_wide ? square_or_raise<double> : square_or_raise<float>, general.cost,
              std::make_shared<Powers>(general, square)}
      .fusible();
}

}  // namespace

void bind_complex_loops(nb::module_& module) {
  module.def("complex_cast_loop", complex_cast_loop);
  module.def("complex_power_loop", complex_power_loop);
  module.def("complex_select_loop", complex_select_loop);
}

}  // namespace plait
