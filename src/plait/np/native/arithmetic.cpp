#include "np/native/arithmetic.h"

#include <map>

namespace plait::np {
namespace {

using enum Operation;

bool is_comparison(Operation operation) { return equal <= operation && operation <= greater_equal; }

DType common_dtype(const Element& a, const Element& b) {
  if (a.is_weak == b.is_weak) return promote(a.dtype, b.dtype);
  const DType weak = (a.is_weak ? a : b).dtype, strong = (a.is_weak ? b : a).dtype;
  return is_real(strong) || (is_integral(strong) && !is_real(weak)) ? strong : weak;
}

template <class T>
bool compare(Operation operation, T a, T b) {
  switch (operation) {
    case equal: return a == b;
    case not_equal: return a != b;
    case less: return a < b;
    case less_equal: return a <= b;
    case greater: return a > b;
    default: return a >= b;
  }
}

// A double has more than twice the digits of the narrower floats. So for these operations, rounding
// its result again gives what computing in the narrow dtype would.
bool apply_to_reals(Operation operation, double& a, double b) {
  switch (operation) {
    case add: a += b; break;
    case subtract: a -= b; break;
    case multiply: a *= b; break;
    case divide: a /= b; break;
    case remainder: {
      const double rest = std::fmod(a, b);
      a = rest == 0 ? std::copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
      break;
    }
    case power:
      if (b != 2) return false;
      a *= a;
      break;
    case negative: a = -a; break;
    case absolute: a = std::fabs(a); break;
    case sqrt: a = std::sqrt(a); break;
    default: return false;
  }
  return a == a;  // which NaN it is depends on the order of the operands in the instruction
}

// It wraps in 64 bits, and storing the result then wraps it in fewer.
bool apply_to_integers(Operation operation, DType dtype, int64_t& a, int64_t b) {
  const uint64_t x = a, y = b;
  const bool is_huge = dtype == DType::uint64 && a < 0;
  const bool is_logical = bitwise_and <= operation && operation <= bitwise_xor;
  if (dtype == DType::boolean && !is_logical && operation != invert) return false;
  switch (operation) {
    case add: a = x + y; break;
    case subtract: a = x - y; break;
    case multiply: a = x * y; break;
    case bitwise_and: a = x & y; break;
    case bitwise_or: a = x | y; break;
    case bitwise_xor: a = x ^ y; break;
    case negative: a = -x; break;
    case invert: a = dtype == DType::boolean ? !x : ~x; break;
    case absolute: a = a < 0 && !is_huge ? -x : x; break;
    case power: {
      if (b < 0) return false;
      uint64_t product = 1;
      for (uint64_t base = x, bits = y; bits; base *= base, bits >>= 1) {
        if (bits & 1) product *= base;
      }
      a = product;
      break;
    }
    case left_shift:
    case right_shift:
      if (y >= 64) return false;
      a = operation == left_shift ? x << y : is_huge ? x >> y : static_cast<uint64_t>(a >> y);
      break;
    case floor_divide:
    case remainder: {
      if (b <= 0) return false;
      const int64_t quotient = is_huge ? static_cast<int64_t>(x / y) : a / b - (a % b < 0);
      a = operation == floor_divide ? quotient : x - quotient * y;
      break;
    }
    default: return false;
  }
  return true;
}

// Leaves the result in `a`. Copying an Element that was just filled in would stall on its stores.
bool apply(Operation operation, Element& a, Element& b) {
  DType dtype = common_dtype(a, b);
  const bool are_integers = !is_real(a.dtype) && !is_real(b.dtype);
  if (are_integers && is_real(dtype)) return false;  // uint64 with a signed integer
  if (!cast(a, dtype) || !cast(b, dtype)) return false;
  if (are_integers && operation == divide) {
    dtype = DType::float64;
    if (!cast(a, dtype) || !cast(b, dtype)) return false;
  }
  if (is_comparison(operation)) {
    const bool holds = is_real(dtype)           ? compare(operation, a.real, b.real)
                       : dtype == DType::uint64 ? compare<uint64_t>(operation, a.integer, b.integer)
                                                : compare(operation, a.integer, b.integer);
    a = Element::of_integer(DType::boolean, holds);
    return true;
  }
  return is_real(dtype) ? apply_to_reals(operation, a.real, b.real)
                        : apply_to_integers(operation, dtype, a.integer, b.integer);
}

}  // namespace

Operation operation_named(std::string_view name) {
#define PLAIT_ENTRY(operation) \
  {                            \
    #operation, operation      \
  }
  static const std::map<std::string_view, Operation> operations = {
      PLAIT_ENTRY(add),         PLAIT_ENTRY(subtract),      PLAIT_ENTRY(multiply),
      PLAIT_ENTRY(divide),      PLAIT_ENTRY(floor_divide),  PLAIT_ENTRY(remainder),
      PLAIT_ENTRY(bitwise_and), PLAIT_ENTRY(bitwise_or),    PLAIT_ENTRY(bitwise_xor),
      PLAIT_ENTRY(left_shift),  PLAIT_ENTRY(right_shift),   PLAIT_ENTRY(equal),
      PLAIT_ENTRY(not_equal),   PLAIT_ENTRY(less),          PLAIT_ENTRY(less_equal),
      PLAIT_ENTRY(greater),     PLAIT_ENTRY(greater_equal), PLAIT_ENTRY(negative),
      PLAIT_ENTRY(absolute),    PLAIT_ENTRY(invert),        PLAIT_ENTRY(sqrt),
      PLAIT_ENTRY(power)};
#undef PLAIT_ENTRY
  const auto found = operations.find(name);
  return found == operations.end() ? none : found->second;
}

nb::object compute(Operation operation, PyObject* a, PyObject* b, bool is_infix,
                   const Modes& modes) {
  nb::handle context;
  Element x, y;
  if (!read_element(a, modes, context, x)) return {};
  if (b && !read_element(b, modes, context, y)) return {};
  if (!b) y = x;
  // Only for such operands is it certain that the kernel squares by multiplying.
  const bool is_real_power = operation == power && (is_real(x.dtype) || is_real(y.dtype));
  if (is_real_power && (x.dtype != DType::float64 || Array::from(b))) return {};
  if (!context) context = default_host_context(modes);
  const bool are_weak = is_infix && x.is_weak && y.is_weak;
  if (!context || !allows_shortcuts(modes) || !apply(operation, x, y)) return {};
  ++callers.ran_inline;
  return scalar_from(x, context, are_weak && x.dtype == DType::float64);
}

}  // namespace plait::np
