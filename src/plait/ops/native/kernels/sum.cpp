// One level of a summation tree. A contiguous (outer, length, inner) array is summed over
// consecutive blocks of its middle axis, into a contiguous (outer, blocks, inner) array.
#include "ops/native/kernels/kernels.h"

namespace plait {
namespace {

constexpr int kLanes = 32;          // independent running sums, which fill the vector units
constexpr int64_t kLeaf = 512;      // elements; so each running sum has at most 16 terms
constexpr int64_t kColumns = 1024;  // summed together, so that their totals stay in the first cache

// Integers are added without a sign, so that overflow wraps.
template <class Total>
using Adder = typename std::conditional_t<std::is_integral_v<Total>, std::make_unsigned<Total>,
                                          std::type_identity<Total>>::type;

template <class A, class T>
A widen(T element) {
  return static_cast<A>(static_cast<Value<T>>(element));
}

template <class A, class T>
PLAIT_VECTORISED A sum_leaf(const T* data, int64_t count) {
  A total = 0;
  int64_t i = 0;
  if (count >= kLanes) {
    A lanes[kLanes] = {};
    for (; i + kLanes <= count; i += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += widen<A>(data[i + lane]);
    }
#pragma GCC unroll 5
    for (int width = kLanes / 2; width > 0; width /= 2) {
      for (int lane = 0; lane < width; ++lane) lanes[lane] += lanes[lane + width];
    }
    total = lanes[0];
  }
  A tail = 0;
  for (; i < count; ++i) tail += widen<A>(data[i]);
  return total + tail;
}

template <class A, class T>
A sum_pairwise(const T* data, int64_t count) {
  if (count <= kLeaf) return sum_leaf<A>(data, count);
  const int64_t half = ceil_div(count / 2, kLeaf) * kLeaf;
  return sum_pairwise<A>(data, half) + sum_pairwise<A>(data + half, count - half);
}

template <class A, class T>
PLAIT_VECTORISED void sum_rows(const T* __restrict data, int64_t rows, int64_t stride,
                               int64_t columns, A* __restrict totals) {
  std::fill_n(totals, columns, A{0});
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, data += 4 * stride) {
    for (int64_t i = 0; i < columns; ++i) {
      totals[i] += (widen<A>(data[i]) + widen<A>(data[i + stride])) +
                   (widen<A>(data[i + 2 * stride]) + widen<A>(data[i + 3 * stride]));
    }
  }
  for (; row < rows; ++row, data += stride) {
    for (int64_t i = 0; i < columns; ++i) totals[i] += widen<A>(data[i]);
  }
}

template <class T, class Total>
class Sum final : public RangeKernel {
 public:
  Sum(nb::handle data, nb::handle totals, int64_t block)
      : data_(data), totals_(totals), block_(block) {
    const Dims shape = shape_of(data);
    length_ = shape[1];
    inner_ = shape[2];
    blocks_ = shape_of(totals)[1];
    tiles_ = ceil_div(inner_, kColumns);
    const auto rows = static_cast<double>(std::min(block, length_));
    const double element_cost = std::is_same_v<T, Half> ? 1.5 : 0.04 * sizeof(Total);
    const double row_cost = element_cost * static_cast<double>(std::min(inner_, kColumns));
    cut(shape[0] * blocks_ * tiles_, 5 + rows * (row_cost + (inner_ > 1)));
  }

 private:
  using A = Adder<Total>;

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    int64_t tile = begin % tiles_, block = begin / tiles_ % blocks_,
            outer = begin / tiles_ / blocks_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = block * block_, column = tile * kColumns;
      const int64_t rows = std::min(block_, length_ - row);
      const T* data = data_.in<T>(slots) + (outer * length_ + row) * inner_ + column;
      A* totals = totals_.in<A>(slots) + (outer * blocks_ + block) * inner_ + column;
      if (inner_ == 1) {
        *totals = sum_pairwise<A>(data, rows);
      } else {
        sum_rows(data, rows, inner_, std::min(kColumns, inner_ - column), totals);
      }
      if (++tile < tiles_) continue;
      tile = 0;
      if (++block < blocks_) continue;
      block = 0;
      ++outer;
    }
  }

  Place data_, totals_;
  int64_t block_, length_, inner_, blocks_, tiles_;
};

// float16 is summed in float32, bool in int64, and every other type in itself.
Step sum_step(nb::handle data, nb::handle totals, int64_t block) {
  return with_type(dtype_of(data), [&]<class T>() {
    using Total = std::conditional_t<std::is_same_v<T, Bool>, int64_t, Value<T>>;
    return make_step<Sum<T, Total>>(data, totals, block);
  });
}

}  // namespace

void bind_sum(nb::module_& module) { module.def("sum_step", sum_step); }

}  // namespace plait
