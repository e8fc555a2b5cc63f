// Walks along the middle axis of a contiguous (outer, length, inner) array, which is not empty: for
// the first position of the best element, and for running sums.
#include "ops/native/kernels/folds.h"

namespace plait {
namespace {

// Finds the best leaf by its value alone, which is quicker, and only then the position in it.
template <class R, class T>
PLAIT_VECTORISED void find_in_rows(const T* data, int64_t rows, int64_t length, int64_t* found) {
  using Index = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  for (int64_t row = 0; row < rows; ++row, data += length) {
    T best = R::identity;
    int64_t start = 0;
    for (int64_t at = 0; at < length; at += kLeaf) {
      const T value = fold_leaf<R>(data + at, std::min(kLeaf, length - at));
      if (R::beats(value, best)) start = at;
      best = R::combine(best, value);
    }
    const auto count = static_cast<Index>(std::min(kLeaf, length - start));
    Index first = count;
    for (Index i = 0; i < count; ++i) {
      const T x = data[start + i];
      const Index place = ((x == best) | (x != x)) ? i : count;
      first = place < first ? place : first;
    }
    found[row] = start + first;
  }
}

template <class R, class T>
PLAIT_VECTORISED void find_in_columns(const T* __restrict data, int64_t rows, int64_t stride,
                                      int64_t columns, int64_t* __restrict found) {
  T best[kColumns];
  std::copy_n(data, columns, best);
  std::fill_n(found, columns, 0);
  for (int64_t row = 1; row < rows; ++row) {
    data += stride;
    for (int64_t i = 0; i < columns; ++i) {
      const int64_t mask = -static_cast<int64_t>(R::beats(data[i], best[i]));
      found[i] ^= (found[i] ^ row) & mask;
      best[i] = R::combine(best[i], data[i]);
    }
  }
}

template <class R>
class FindBest final : public AxisKernel {
 public:
  FindBest(nb::handle data, nb::handle positions) : AxisKernel(data), positions_(positions) {
    cut_tiles(inner_ == 1 ? 0.08 * sizeof(T) : 0.6, length_);
  }

 private:
  using T = typename R::Total;

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const T* data = data_.in<T>(slots);
    int64_t* found = positions_.in<int64_t>(slots);
    if (inner_ == 1) {
      return find_in_rows<R>(data + begin * length_, end - begin, length_, found + begin);
    }
    for_tiles(begin, end, [&](int64_t outer, int64_t column, int64_t columns) {
      find_in_columns<R>(data + outer * length_ * inner_ + column, length_, inner_, columns,
                         found + outer * inner_ + column);
    });
  }

  Place positions_;
};

// The sums go from row to row by `stride`, which may be negative.
template <class T>
PLAIT_VECTORISED void accumulate(const T* __restrict data, int64_t rows, int64_t stride,
                                 int64_t columns, T* __restrict sums) {
  if (columns == 1) {
    T total = *sums = *data;
    for (int64_t row = 1; row < rows; ++row) sums[row * stride] = total += data[row * stride];
    return;
  }
  std::copy_n(data, columns, sums);
  for (int64_t row = 1; row < rows; ++row) {
    const int64_t at = row * stride;
    for (int64_t i = at; i < at + columns; ++i) sums[i] = sums[i - stride] + data[i];
  }
}

template <class T>
class RunningSum final : public AxisKernel {
 public:
  RunningSum(nb::handle data, bool backwards, nb::handle sums)
      : AxisKernel(data), sums_(sums), backwards_(backwards) {
    cut_tiles(inner_ == 1 ? 1 : 0.08 * sizeof(T), length_);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    for_tiles(begin, end, [&](int64_t outer, int64_t column, int64_t columns) {
      const int64_t first = (outer * length_ + (backwards_ ? length_ - 1 : 0)) * inner_ + column;
      accumulate(data_.in<T>(slots) + first, length_, backwards_ ? -inner_ : inner_, columns,
                 sums_.in<T>(slots) + first);
    });
  }

  Place sums_;
  bool backwards_;
};

Step find_best_step(nb::handle data, bool largest, nb::handle positions) {
  return with_type(dtype_of(data), [&]<class T>() -> Step {
    if constexpr (std::is_arithmetic_v<T>) {
      return largest ? make_step<FindBest<Extreme<T, true>>>(data, positions)
                     : make_step<FindBest<Extreme<T, false>>>(data, positions);
    }
    throw std::invalid_argument("no search for " + show(data));
  });
}

Step cumsum_step(nb::handle data, bool backwards, nb::handle sums) {
  switch (dtype_of(data)) {
    case DType::float32: return make_step<RunningSum<float>>(data, backwards, sums);
    case DType::float64: return make_step<RunningSum<double>>(data, backwards, sums);
    case DType::int64: return make_step<RunningSum<Wrapping<int64_t>>>(data, backwards, sums);
    default: throw std::invalid_argument("no running sum for " + show(data));
  }
}

}  // namespace

void bind_scans(nb::module_& module) {
  module.def("find_best_step", find_best_step);
  module.def("cumsum_step", cumsum_step);
}

}  // namespace plait
