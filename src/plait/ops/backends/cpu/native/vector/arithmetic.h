// The four arithmetic operations, with the same bits as the loops in element_loops.cpp.
#pragma once

#include "ops/backends/cpu/native/vector/interface.h"
#include "ops/backends/cpu/native/vector/pack.h"

namespace plait::vector {
namespace {

// Of two NaNs the hardware returns the first, and the compiler may swap the operands of a sum or a
// product. With this as the second operand, the result is `a` either way (P5).
template <class P>
P unless_first_is_nan(P a, P b) {
  return P::map([](auto x, auto y) { return x != x ? x : y; }, a, b);
}

constexpr auto kAdd = [](auto a, auto b) { return a + unless_first_is_nan(a, b); };
constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * unless_first_is_nan(a, b); };
constexpr auto kDivide = [](auto a, auto b) { return a / b; };

template <class T, bool kIsNumber>
auto reader_of(const T* input) {
  if constexpr (kIsNumber) {
    return [number = *input](auto at) { return typename decltype(at)::Lanes(number); };
  } else {
    return [input](auto at) { return at.load(input); };
  }
}

template <class T, class Operation, bool kFirstIsNumber, bool kSecondIsNumber>
[[gnu::flatten]] void combine(const T* a, const T* b, T* out, int64_t count) {
  const auto first = reader_of<T, kFirstIsNumber>(a);
  const auto second = reader_of<T, kSecondIsNumber>(b);
  for_each_pack<T>(0, count, [=](auto at) { at.store(out, Operation{}(first(at), second(at))); });
}

template <class T, class Operation>
constexpr ArithmeticRoutine<T> arithmetic(Operation) {
  return {combine<T, Operation, false, false>, combine<T, Operation, true, false>,
          combine<T, Operation, false, true>};
}

}  // namespace
}  // namespace plait::vector
