// One level of a reduction tree. A contiguous (outer, length, inner) array is reduced over
// consecutive blocks of its middle axis, into a contiguous (outer, blocks, inner) array. Within a
// block the order is pairwise, along rows and down columns alike.
#include <nanobind/stl/string.h>

#include "engine/native/expression.h"
#include "ops/backends/cpu/native/folds.h"

namespace plait {
namespace {

constexpr int64_t kLeafRows = 32;  // added four at a time, so a total has 8 consecutive roundings

template <class R, class T, class Total = typename R::Total>
PLAIT_VECTORISED void fold_short_rows(const T* data, int64_t rows, int64_t length, Total* totals) {
  for (int64_t row = 0; row < rows; ++row) totals[row] = fold_leaf<R>(data + row * length, length);
}

// Combines the leaves of a row pairwise, with a stack that works like a binary counter.
template <class R, class T, class Total = typename R::Total>
PLAIT_WIDELY_VECTORISED void fold_rows(const T* data, int64_t rows, int64_t length, Total* totals) {
  for (int64_t row = 0; row < rows; ++row, data += length) {
    Total stack[64], total = R::identity;
    int count = 0;
    for (int64_t leaf = 0, at = 0; at < length; ++leaf, at += R::leaf) {
      Total part = fold_leaf<R>(data + at, std::min(R::leaf, length - at));
      for (int64_t bits = leaf; bits & 1; bits >>= 1) part = R::combine(stack[--count], part);
      stack[count++] = part;
    }
    while (count > 0) total = R::combine(stack[--count], total);
    totals[row] = total;
  }
}

template <class R, class T, class Total = typename R::Total>
PLAIT_VECTORISED void fold_short_columns(const T* __restrict data, int64_t rows, int64_t stride,
                                         int64_t columns, Total* __restrict totals) {
  if (rows % 4 < 2) {
    std::fill_n(totals, columns, R::identity);
  } else {
    for (int64_t i = 0; i < columns; ++i) {
      totals[i] = R::combine(R::combine(R::identity, R::term(data[i])), R::term(data[i + stride]));
    }
    rows -= 2, data += 2 * stride;
  }
  for (; rows >= 4; rows -= 4, data += 4 * stride) {
    for (int64_t i = 0; i < columns; ++i) {
      const Total a = R::combine(R::term(data[i]), R::term(data[i + stride]));
      const Total b = R::combine(R::term(data[i + 2 * stride]), R::term(data[i + 3 * stride]));
      totals[i] = R::combine(totals[i], R::combine(a, b));
    }
  }
  for (; rows > 0; --rows, data += stride) {
    for (int64_t i = 0; i < columns; ++i) totals[i] = R::combine(totals[i], R::term(data[i]));
  }
}

template <class R, class Total>
void merge(Total* __restrict totals, const Total* __restrict others, int64_t count) {
  for (int64_t i = 0; i < count; ++i) totals[i] = R::combine(totals[i], others[i]);
}

template <class R, class T, class Total>
void fold_columns(const T* data, int64_t rows, int64_t stride, int64_t columns, Total* totals) {
  if (rows <= kLeafRows) return fold_short_columns<R>(data, rows, stride, columns, totals);
  const int64_t half = ceil_div(rows / 2, kLeafRows) * kLeafRows;
  alignas(kAlignment) Total others[kColumns];
  fold_columns<R>(data, half, stride, columns, totals);
  fold_columns<R>(data + half * stride, rows - half, stride, columns, others);
  merge<R>(totals, others, columns);
}

template <class R, class T, class Total>
void fold_joined(const T* data, int64_t rows, int64_t columns, int64_t group, Total* totals) {
  const int64_t width = group * columns, whole = rows / group;
  alignas(kAlignment) Total lanes[kJoined];
  fold_columns<R>(data, whole, width, width, lanes);
  for (int64_t i = 0; i < rows % group * columns; ++i) {
    lanes[i] = R::combine(lanes[i], R::term(data[whole * width + i]));
  }
  for (int64_t half = width / 2; half >= columns; half /= 2) merge<R>(lanes, lanes + half, half);
  std::copy_n(lanes, columns, totals);
}

template <class R, class T>
class Reduce final : public AxisKernel, private Reduction {
 public:
  Reduce(nb::handle data, nb::handle totals, int64_t block)
      : AxisKernel(data), totals_(totals), block_(block), blocks_(shape_of(totals)[1]) {
    input = {data_.slot, data_.offset, sizeof(T)};
    segments = outer_ * blocks_;
    element_cost = 0.04 * sizeof(Total);
    cut_tiles(element_cost, std::min(block, length_), blocks_);
  }

  const Reduction* reduction() const override { return this; }
  bool may_use(size_t slot) const override { return slot == data_.slot || slot == totals_.slot; }

 private:
  using Total = typename R::Total;

  int64_t start_of(int64_t segment) const override {
    return (segment / blocks_ * length_ + segment % blocks_ * block_) * inner_;
  }

  void reduce(const char* elements, char* const* slots, int64_t begin, int64_t end) const override {
    fold_items(reinterpret_cast<const T*>(elements), start_of(begin), slots, begin * tiles_,
               end * tiles_);
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    fold_items(data_.in<T>(slots), 0, slots, begin, end);
  }

  // `elements` holds the input from index `first` on.
  void fold_items(const T* elements, int64_t first, char* const* slots, int64_t begin,
                  int64_t end) const {
    if (inner_ == 1 && blocks_ == 1) {
      const auto fold = length_ <= R::leaf ? fold_short_rows<R, T> : fold_rows<R, T>;
      return fold(elements + (begin * length_ - first), end - begin, length_,
                  totals_.in<Total>(slots) + begin);
    }
    for_tiles(begin, end, [&](int64_t piece, int64_t column, int64_t columns) {
      const int64_t outer = blocks_ == 1 ? piece : piece / blocks_;
      const int64_t row = (piece - outer * blocks_) * block_;
      const int64_t rows = std::min(block_, length_ - row);
      const T* data = elements + ((outer * length_ + row) * inner_ + column - first);
      Total* totals = totals_.in<Total>(slots) + piece * inner_ + column;
      if (inner_ == 1) {
        fold_rows<R>(data, 1, rows, totals);
      } else if (joins(rows)) {
        fold_joined<R>(data, rows, columns, group_, totals);
      } else {
        fold_columns<R>(data, rows, inner_, columns, totals);
      }
    });
  }

  Place totals_;
  int64_t block_, blocks_;
};

// The totals are not empty, and have the dtype that `reduction_dtype` in ops/core/steps.py gives.
// The data cannot be float16, and can be bool only for a sum.
Step reduce_step(const std::string& name, nb::handle data, nb::handle totals, int64_t block) {
  return with_type(dtype_of(data), [&]<class T>() -> Step {
    const auto make = [&]<class R>(R) { return make_step<Reduce<R, T>>(data, totals, block); };
    if constexpr (!std::is_same_v<T, Half>) {
      if (name == "sum") return make(Sum<T>{});
    }
    if constexpr (std::is_arithmetic_v<T>) {
      if (name == "prod") return make(Product<T>{});
      if (name == "max") return make(Extreme<T, true>{});
      if (name == "min") return make(Extreme<T, false>{});
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (name == "nanmax") return make(LargestNumber<T>{});
      if (name == "nansum") return make(SkippingNaN<Sum<T>>{});
      if (name == "nanprod") return make(SkippingNaN<Product<T>>{});
      if (name == "sum_of_abs") return make(SumOfAbs<T>{});
      if (name == "sum_of_squares") return make(SumOfSquares{});
    }
    throw std::invalid_argument("no reduction " + name + " for " + show(data));
  });
}

}  // namespace

void bind_reduce(nb::module_& module) { module.def("reduce_step", reduce_step); }

}  // namespace plait
