// Element-wise inner loops. Most are NumPy's. Ours are for functions that NumPy lacks, defines
// differently or starts slowly.
#include <nanobind/stl/string_view.h>

#include <cstring>
#include <functional>

#include "ops/backends/cpu/native/formulas.h"
#include "ops/backends/cpu/native/instruction_sets.h"
#include "ops/backends/cpu/native/loop.h"

// After NumPy's array header, which loop.h brings in.
#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

namespace plait {
namespace {

// Converts to int32. Checking that a whole run is in range is faster than saturating each element.
template <class From>
PLAIT_WIDELY_VECTORISED void truncate(const From* source, npy_intp count, int32_t* out) {
  constexpr npy_intp kRun = 512;
  for (; count > 0; count -= kRun, source += kRun, out += kRun) {
    const From* end = source + std::min(count, kRun);
    std::conditional_t<sizeof(From) == 8, int64_t, int32_t> outside = 0;
    for (const From* x = source; x < end; ++x) outside |= std::fabs(*x) < 0x1p31f ? 0 : -1;
    if (outside) {
      std::transform(source, end, out, [](From x) { return convert<int32_t>(x); });
    } else {
      std::transform(source, end, out, [](From x) { return static_cast<int32_t>(x); });
    }
  }
}

template <class From, class To>
PLAIT_VECTORISED void cast(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  const auto cast_one = [](From element) {
    if constexpr (std::is_same_v<From, To>) {
      return element;
    } else if constexpr (std::is_same_v<From, Bool>) {
      return element ? convert<To>(1) : convert<To>(0);  // a cast to a float is not vectorised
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
    } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, int32_t>) {
      truncate(reinterpret_cast<const From*>(from), n, reinterpret_cast<To*>(to));
    } else {
      const auto* source = reinterpret_cast<const From*>(from);
      std::transform(source, source + n, reinterpret_cast<To*>(to), cast_one);
    }
  } else if (to_stride == sizeof(To) && from_stride == 0) {
    std::fill_n(reinterpret_cast<To*>(to), n, cast_one(element_at<From>(from, 0, 0)));
  } else if (std::is_same_v<From, To> && to_stride == sizeof(To) && from_stride == -to_stride) {
    const auto* last = reinterpret_cast<const From*>(from);
    for (npy_intp i = 0; i < n; ++i) reinterpret_cast<To*>(to)[i] = cast_one(last[-i]);
  } else {
#pragma GCC unroll 4
    for (npy_intp i = 0; i < n; ++i) {
      element_at<To>(to, to_stride, i) = cast_one(element_at<From>(from, from_stride, i));
    }
  }
}

// Applies a function to its inputs, which are numbered by kInputs. The first has a type of its own.
template <class First, class T, class Function, size_t... kInputs>
struct Each {
  template <size_t kInput>
  using Input = std::conditional_t<kInput == 0, First, T>;

  static constexpr size_t kOut = sizeof...(kInputs);
  static constexpr npy_intp kUnit = sizeof(T);

  [[gnu::always_inline]] static void run(char** data, npy_intp count, npy_intp out_stride,
                                         auto... strides) {
    char* const arrays[] = {data[kInputs]..., data[kOut]};
#pragma GCC ivdep  // an input is either the output itself or disjoint from it
    for (npy_intp i = 0; i < count; ++i) {
      const auto result = Function{}(
          Value<Input<kInputs>>(element_at<Input<kInputs>>(arrays[kInputs], strides, i))...);
      T& out = element_at<T>(arrays[kOut], out_stride, i);
      if constexpr (std::is_same_v<decltype(result), const bool>) {
        out =
            result ? convert<T>(1) : convert<T>(0);  // a mask, where a cast would narrow and widen
      } else {
        out = convert<T>(result);
      }
    }
  }

  // The compiler can vectorise only for constant strides. So there is a copy of the loop for each
  // mix of contiguous and broadcast inputs. The set bits of kMix mark the contiguous ones.
  template <size_t kMix = (1 << kOut) - 1>
  [[gnu::always_inline]] static void choose(char** data, npy_intp count, const npy_intp* strides) {
    if constexpr (kMix == 0 || std::is_same_v<T, Half>) {
      run(data, count, strides[kOut], strides[kInputs]...);
    } else if (strides[kOut] == kUnit && ((strides[kInputs] == stride_in(kMix, kInputs)) && ...)) {
      run(data, count, kUnit, stride_in(kMix, kInputs)...);
    } else {
      choose<kMix - 1>(data, count, strides);
    }
  }

  static constexpr npy_intp stride_in(size_t mix, size_t input) {
    return (mix >> input & 1) * (input == 0 ? sizeof(First) : sizeof(T));
  }
};

template <class Body>
PLAIT_VECTORISED void each(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  Body::choose(data, *count, strides);
}

template <class T, class Function>
constexpr Loop::Function unary = each<Each<T, T, Function, 0>>;
template <class T, class Function>
constexpr Loop::Function binary = each<Each<T, T, Function, 0, 1>>;
template <class T, class Function>
constexpr Loop::Function ternary = each<Each<T, T, Function, 0, 1, 2>>;

// The hardware traps on a divisor of zero, and on the lowest integer over -1.
struct TruncatedDivide {
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - uint64_t(a));
    return static_cast<T>(a / b);
  }
};

double truncated_remainder(double a, double b) { return std::fmod(a, b); }

// The C library works bit by bit. For a small quotient, arithmetic on doubles is exact too.
float truncated_remainder(float a, float b) {
  const double quotient = double{a} / b;
  if (!(std::fabs(quotient) < 0x1p24) || std::isinf(b)) return std::fmod(a, b);
  return static_cast<float>(a - static_cast<int32_t>(quotient) * double{b});
}

// The result has the sign of the divisor, and is zero if the divisor is zero.
struct Modulo {
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return 0;
    T rest;
    if constexpr (std::is_floating_point_v<T>) {
      rest = truncated_remainder(a, b);
      if (rest == 0) return std::copysign(T{0}, b);
    } else {
      rest = std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : static_cast<T>(a % b);
    }
    return rest != 0 && std::less{}(rest, 0) != std::less{}(b, 0) ? static_cast<T>(rest + b) : rest;
  }
};

// Of two NaNs the hardware returns the first, and the compiler may order them one way in a loop's
// vectors and the other in its tail. This always gives `a`, so that position does not matter (P5).
template <class Operation>
struct Commuting {
  auto operator()(auto a, auto b) const { return Operation{}(a, a != a ? a : b); }
};

// Unlike && and ||, it has no branch.
template <class Combine>
struct Logical {
  bool operator()(auto a, auto b) const { return Combine{}(a != 0, b != 0); }
};

// NumPy 2.4's loop reads the wrong elements for some strides of the input, if the output has gaps.
struct Negative {
  template <class T>
  T operator()(T x) const {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(0 - static_cast<uint64_t>(x));
    return -x;
  }
};

struct Select {
  auto operator()(bool condition, auto a, auto b) const { return condition ? a : b; }
};

struct SquareRoot {
  auto operator()(auto x) const { return std::sqrt(x); }
};

struct IsInfinite {
  bool operator()(auto x) const { return std::isinf(x); }
};

struct IsFinite {
  bool operator()(auto x) const { return std::isfinite(x); }
};

Loop cast_loop(nb::handle from, nb::handle to) {
  return with_type(dtype_from(from),
                   [&]<class From>() {
                     return with_type(dtype_from(to), []<class To>() {
                       const double copy_cost = 0.05 * sizeof(To);
                       return Loop{cast<From, To>, std::is_same_v<From, To>
                                                       ? copy_cost
                                                       : kSimpleCost<From> + kSimpleCost<To>};
                     });
                   })
      .fusible();
}

// `where` with a condition of bools. It only moves bits, so dtypes of one size share a loop.
Loop select_loop(int64_t itemsize) {
  const auto loop = []<class T>(T) {
    return Loop{each<Each<Bool, T, Select, 0, 1, 2>>, kSimpleCost<T>}.fusible();
  };
  return itemsize == 1   ? loop(uint8_t{})
         : itemsize == 2 ? loop(uint16_t{})
         : itemsize == 4 ? loop(uint32_t{})
                         : loop(uint64_t{});
}

Loop own_loop(std::string_view name, nb::handle dtype) {
  return with_type(dtype_from(dtype),
                   [&]<class T>() -> Loop {
                     constexpr double cost = kSimpleCost<T>;
                     if (name == "equal") return {binary<T, std::equal_to<>>, cost};
                     if (name == "not_equal") return {binary<T, std::not_equal_to<>>, cost};
                     if (name == "greater") return {binary<T, std::greater<>>, cost};
                     if (name == "greater_equal") return {binary<T, std::greater_equal<>>, cost};
                     if (name == "less") return {binary<T, std::less<>>, cost};
                     if (name == "less_equal") return {binary<T, std::less_equal<>>, cost};
                     if (name == "logical_and")
                       return {binary<T, Logical<std::bit_and<bool>>>, cost};
                     if (name == "logical_or") return {binary<T, Logical<std::bit_or<bool>>>, cost};
                     if (name == "logical_xor")
                       return {binary<T, Logical<std::not_equal_to<>>>, cost};
                     if (name == "isinf") return {unary<T, IsInfinite>, cost};
                     if (name == "isfinite") return {unary<T, IsFinite>, cost};
                     if (name == "maximum") return {binary<T, formulas::Maximum>, cost};
                     if (name == "minimum") return {binary<T, formulas::Minimum>, cost};
                     if (name == "where") return {ternary<T, formulas::Where>, cost};
                     if constexpr (std::is_floating_point_v<T>) {
                       if (name == "sqrt") return {unary<T, SquareRoot>, 1.5 * cost};
                     }
                     if constexpr (Floating<T>) {
                       if (name == "round") return {unary<T, formulas::Round>, cost};
                       if (name == "rint") return {unary<T, formulas::Rint>, cost};
                       if (name == "smooth_l1") return {binary<T, formulas::SmoothL1>, 2 * cost};
                       if (name == "maximum_backward")
                         return {ternary<T, formulas::MaximumBackward>, cost};
                       if (name == "erfinv") return {unary<T, formulas::Erfinv>, 150};
                       if (name == "gamma") return {unary<T, formulas::Gamma>, 60};
                       if (name == "gammaln") return {unary<T, formulas::Gammaln>, 25};
                       if (name == "polygamma") return {binary<T, formulas::Polygamma>, 50};
                     }
                     if constexpr (!std::is_same_v<T, Bool>) {
                       if (name == "negative") return {unary<T, Negative>, cost};
                       if (name == "sign") return {unary<T, formulas::Sign>, cost};
                       if (name == "clip") return {ternary<T, formulas::Clip>, cost};
                       if (name == "modulo") return {binary<T, Modulo>, Floating<T> ? 12 : 4};
                     }
                     if constexpr (std::is_integral_v<T>) {
                       if (name == "truncated_divide") return {binary<T, TruncatedDivide>, 3};
                     }
                     throw std::invalid_argument("no such loop for this dtype");
                   })
      .fusible();
}

// The loop must be one that neither raises nor needs the GIL. NumPy is never unloaded.
Loop numpy_loop(nb::handle ufunc, int index, double cost, bool may_fuse) {
  const auto& object = *reinterpret_cast<PyUFuncObject*>(ufunc.ptr());
  if (index >= object.ntypes || !object.functions || !object.functions[index]) {
    throw std::runtime_error("this NumPy does not expose the loops of " + show(ufunc));
  }
  void* extra = object.data ? object.data[index] : nullptr;
  return {object.functions[index], cost, std::shared_ptr<void>(extra, [](void*) {}), Order::any,
          may_fuse};
}

// Long contiguous runs go to the routine in `vector/`, which has the widest registers. Both give
// the same bits.
template <class T, class Function>
void arithmetic(char** data, const npy_intp* count, const npy_intp* strides, void* extra) {
  constexpr npy_intp kUnit = sizeof(T), kShortestRun = 256 / kUnit;
  if (*count >= kShortestRun && strides[2] == kUnit) {
    const auto& routine = *static_cast<const vector::ArithmeticRoutine<T>*>(extra);
    const auto are = [&](npy_intp a, npy_intp b) { return strides[0] == a && strides[1] == b; };
    const auto run = are(kUnit, kUnit) ? routine.of_arrays
                     : are(kUnit, 0)   ? routine.of_array_and_number
                     : are(0, kUnit)   ? routine.of_number_and_array
                                       : nullptr;
    const auto at = [&](int i) { return reinterpret_cast<T*>(data[i]); };
    if (run) return run(at(0), at(1), at(2), *count);
  }
  binary<T, Function>(data, count, strides, nullptr);
}

Loop arithmetic_loop(std::string_view instruction_set, std::string_view name, nb::handle dtype) {
  return with_type(dtype_from(dtype), [&]<class T>() -> Loop {
    if constexpr (std::is_floating_point_v<T>) {
      using Routine = vector::ArithmeticRoutine<T>;
      const auto loop = []<class Function>(Function, const Routine& routine) {
        return Loop{arithmetic<T, Function>, kSimpleCost<T>, std::make_shared<Routine>(routine)}
            .fusible();
      };
      const vector::Routines<T>& all = routines_for<T>(instruction_set);
      if (name == "add") return loop(Commuting<std::plus<>>{}, all.add);
      if (name == "subtract") return loop(std::minus<>{}, all.subtract);
      if (name == "multiply") return loop(Commuting<std::multiplies<>>{}, all.multiply);
      if (name == "divide") return loop(std::divides<>{}, all.divide);
    }
    throw std::invalid_argument("no such loop for this dtype");
  });
}

struct PowerLoops {
  Loop general, multiply;
};

// Whether an exponent is 2 is known only at run time. NumPy's loop is not vectorised for it.
template <class T>
void square_or_raise(char** data, const npy_intp* count, const npy_intp* strides, void* extra) {
  const auto& [general, multiply] = *static_cast<const PowerLoops*>(extra);
  if (strides[1] == 0 && element_at<T>(data[1], 0, 0) == 2) {
    char* operands[] = {data[0], data[0], data[2]};
    const npy_intp steps[] = {strides[0], strides[0], strides[2]};
    multiply.function(operands, count, steps, multiply.extra.get());
  } else {
    general.function(data, count, strides, general.extra.get());
  }
}

// For float32 and float64.
Loop power_loop(const Loop& general, const Loop& multiply, nb::handle dtype) {
  const bool is_single = dtype_from(dtype) == DType::float32;
  return Loop{is_single ? square_or_raise<float> : square_or_raise<double>, general.cost,
              std::make_shared<PowerLoops>(PowerLoops{general, multiply})}
      .fusible();
}

// Compares integers with one whole number, which is a float since it may be outside their range.
struct NumberComparison {
  Loop of_integers;
  int position;  // of the number among the inputs
  bool if_below, if_above;
};

template <class T, class Number>
void compare_with_number(char** data, const npy_intp* count, const npy_intp* strides, void* extra) {
  using Limits = std::numeric_limits<T>;
  const auto& [of_integers, position, if_below, if_above] = *static_cast<NumberComparison*>(extra);
  const Number number = element_at<Number>(data[position], 0, 0);
  if (number >= Limits::min() && number <= Limits::max()) {
    T narrowed = static_cast<T>(number);
    char* operands[] = {data[0], data[1], data[2]};
    operands[position] = reinterpret_cast<char*>(&narrowed);
    of_integers.function(operands, count, strides, of_integers.extra.get());
  } else {
    Bool result{number < 0 ? if_below : if_above};
    char* operands[] = {reinterpret_cast<char*>(&result), data[2]};
    const npy_intp steps[] = {0, strides[2]};
    cast<Bool, Bool>(operands, count, steps, nullptr);
  }
}

Loop number_comparison_loop(const Loop& of_integers, nb::handle dtype, int position, bool if_below,
                            bool if_above) {
  return with_type(dtype_from(dtype), [&]<class T>() -> Loop {
    if constexpr (std::is_integral_v<T> && sizeof(T) < 8) {
      using Number = std::conditional_t<sizeof(T) < 4, float, double>;
      const NumberComparison comparison{of_integers, position, if_below, if_above};
      return Loop{compare_with_number<T, Number>, of_integers.cost,
                  std::make_shared<NumberComparison>(comparison)}
          .fusible();
    }
    throw std::invalid_argument("not a narrow integer dtype");
  });
}

}  // namespace

void bind_element_loops(nb::module_& module) {
  module.def("cast_loop", cast_loop);
  module.def("arithmetic_loop", arithmetic_loop);
  module.def("power_loop", power_loop);
  module.def("number_comparison_loop", number_comparison_loop);
  module.def("select_loop", select_loop);
  module.def("own_loop", own_loop);
  module.def("numpy_loop", numpy_loop);
}

}  // namespace plait
