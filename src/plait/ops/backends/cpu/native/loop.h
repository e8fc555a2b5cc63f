// The inner loop of a map: one operation along one axis, in the convention of NumPy's ufunc loops,
// so that NumPy's loops and ours are interchangeable. The output is the last operand.
#pragma once

#include "ops/backends/cpu/native/kernels.h"

namespace plait {

// Whether a loop must visit the elements in row-major order.
enum class Order {
  any,
  each_chunk,  // within each chunk, so that an error names the first bad element
  all,         // throughout, and so on one thread
};

struct Loop {
  using Function = void (*)(char** data, const npy_intp* count, const npy_intp* strides,
                            void* extra);

  Function function;
  double cost;  // nanoseconds for an element, when the operands are contiguous
  std::shared_ptr<void> extra = nullptr;
  Order order = Order::any;
  // It writes only its last operand, cannot fail, and gives the same bits at any position in a row.
  bool may_fuse = false;

  Loop fusible() && {
    may_fuse = true;
    return std::move(*this);
  }
};

// Nanoseconds for an element, of an operation that is limited by memory bandwidth.
template <class T>
constexpr double kSimpleCost = std::is_same_v<T, Half> ? 3 : 0.05 * sizeof(T);

template <class T>
T& element_at(char* data, npy_intp stride, npy_intp i) {
  return *reinterpret_cast<T*>(data + i * stride);
}

}  // namespace plait
