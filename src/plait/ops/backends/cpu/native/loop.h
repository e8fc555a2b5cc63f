// The inner loop of a map: one operation along one axis, in the convention of NumPy's ufunc loops,
// so that NumPy's loops and ours are interchangeable. The output is the last operand.
#pragma once

#include "ops/backends/cpu/native/kernels.h"

namespace plait {

// How much of the row-major order of the elements a loop needs.
enum class Order {
  any,
  each_chunk,  // so that a fault names the first bad element
  all,         // and so one thread
};

struct Loop {
  using Function = void (*)(char** data, const npy_intp* count, const npy_intp* strides,
                            void* extra);

  Function function;
  double cost;  // nanoseconds for an element, when the operands are contiguous
  std::shared_ptr<void> extra = nullptr;
  Order order = Order::any;
};

// For an element, of an operation that is as quick as the memory.
template <class T>
constexpr double kSimpleCost = std::is_same_v<T, Half> ? 3 : 0.05 * sizeof(T);

template <class T>
T& element_at(char* data, npy_intp stride, npy_intp i) {
  return *reinterpret_cast<T*>(data + i * stride);
}

}  // namespace plait
