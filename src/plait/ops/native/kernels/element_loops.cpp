// Element-wise loops: NumPy's own, borrowed, and ours where Plait's meaning differs from NumPy's.
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <functional>

#include "ops/native/kernels/loop.h"

// After NumPy's array header, which loop.h brings in.
#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

namespace plait {
namespace {

template <class From, class To>
PLAIT_VECTORISED void cast(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  const auto cast_one = [](From element) {
    if constexpr (std::is_same_v<From, To>) {
      return element;
    } else {
      return convert<To>(element);
    }
  };
  const npy_intp n = *count, from_stride = strides[0], to_stride = strides[1];
  char* const from = data[0];
  char* const to = data[1];
  if (to_stride == sizeof(To) && from_stride == sizeof(From)) {
    if constexpr (std::is_same_v<From, To>) {
      std::memmove(to, from, n * sizeof(To));
    } else {
      const auto* source = reinterpret_cast<const From*>(from);
      std::transform(source, source + n, reinterpret_cast<To*>(to), cast_one);
    }
  } else if (to_stride == sizeof(To) && from_stride == 0) {
    std::fill_n(reinterpret_cast<To*>(to), n, cast_one(element_at<From>(from, 0, 0)));
  } else {
    for (npy_intp i = 0; i < n; ++i) {
      element_at<To>(to, to_stride, i) = cast_one(element_at<From>(from, from_stride, i));
    }
  }
}

template <class T, class Operation>
PLAIT_VECTORISED void binary(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  char *const a = data[0], *const b = data[1], *const out = data[2];
  const npy_intp n = *count, a_stride = strides[0], b_stride = strides[1], stride = strides[2];
  // Inlined with constant strides, which the compiler can vectorise.
  const auto run = [=](npy_intp a_step, npy_intp b_step,
                       npy_intp step) __attribute__((always_inline)) {
    for (npy_intp i = 0; i < n; ++i) {
      const Value<T> x = element_at<T>(a, a_step, i), y = element_at<T>(b, b_step, i);
      element_at<T>(out, step, i) = convert<T>(Operation{}(x, y));
    }
  };
  constexpr npy_intp unit = sizeof(T);
  if (stride == unit && a_stride == unit && b_stride == unit) return run(unit, unit, unit);
  if (stride == unit && a_stride == unit && b_stride == 0) return run(unit, 0, unit);
  if (stride == unit && a_stride == 0 && b_stride == unit) return run(0, unit, unit);
  run(a_stride, b_stride, stride);
}

// The hardware traps on a divisor of zero, and on the lowest integer over -1.
struct TruncatedDivide {
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - uint64_t(a));
    return static_cast<T>(a / b);
  }
};

// Takes the sign of the divisor. Modulo zero is zero.
struct Modulo {
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return 0;
    T rest;
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
      if (rest == 0) return std::copysign(T{0}, b);
    } else {
      rest = std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : static_cast<T>(a % b);
    }
    return rest != 0 && std::less{}(rest, 0) != std::less{}(b, 0) ? static_cast<T>(rest + b) : rest;
  }
};

template <class T>
constexpr double kSimpleCost = std::is_same_v<T, Half> ? 3 : 0.05 * sizeof(T);

Loop cast_loop(nb::handle from, nb::handle to) {
  return with_type(dtype_from(from), [&]<class From>() {
    return with_type(dtype_from(to), []<class To>() {
      const double copy_cost = 0.05 * sizeof(To);
      return Loop{cast<From, To>,
                  std::is_same_v<From, To> ? copy_cost : kSimpleCost<From> + kSimpleCost<To>};
    });
  });
}

Loop own_loop(std::string_view name, nb::handle dtype) {
  return with_type(dtype_from(dtype), [&]<class T>() -> Loop {
    constexpr double cost = kSimpleCost<T>;
    if (name == "equal") return {binary<T, std::equal_to<>>, cost};
    if (name == "not_equal") return {binary<T, std::not_equal_to<>>, cost};
    if (name == "greater") return {binary<T, std::greater<>>, cost};
    if (name == "greater_equal") return {binary<T, std::greater_equal<>>, cost};
    if (name == "less") return {binary<T, std::less<>>, cost};
    if (name == "less_equal") return {binary<T, std::less_equal<>>, cost};
    if constexpr (!std::is_same_v<T, Bool>) {
      if (name == "modulo") return {binary<T, Modulo>, Floating<T> ? 12 : 4};
    }
    if constexpr (std::is_integral_v<T>) {
      if (name == "truncated_divide") return {binary<T, TruncatedDivide>, 3};
    }
    throw std::invalid_argument("no such loop for this dtype");
  });
}

// The loop must be one that neither raises nor needs the GIL. NumPy is never unloaded.
Loop numpy_loop(nb::handle ufunc, int index, double cost) {
  const auto& object = *reinterpret_cast<PyUFuncObject*>(ufunc.ptr());
  if (index >= object.ntypes || !object.functions || !object.functions[index]) {
    throw std::runtime_error("this NumPy does not expose the loops of " + show(ufunc));
  }
  void* extra = object.data ? object.data[index] : nullptr;
  return {object.functions[index], cost, std::shared_ptr<void>(extra, [](void*) {})};
}

}  // namespace

void bind_element_loops(nb::module_& module) {
  module.def("cast_loop", cast_loop);
  module.def("own_loop", own_loop);
  module.def("numpy_loop", numpy_loop);
}

}  // namespace plait
