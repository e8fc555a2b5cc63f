// Argmax, argmin and running sums, along the middle axis of a contiguous (outer, length, inner)
// array that is not empty.
#include "ops/backends/cpu/native/folds.h"
#include "ops/backends/cpu/native/instruction_sets.h"

namespace plait {
namespace {

constexpr int64_t kProbe = 128;  // elements that are searched with no branch

// Returns `other` if `is_better` and otherwise `found`, with no branch to mispredict.
inline int64_t choose(int64_t found, int64_t other, bool is_better) {
  return found ^ ((found ^ other) & -static_cast<int64_t>(is_better));
}

template <class R, class T>
void find_in_short_rows(const T* data, int64_t rows, int64_t length, int64_t* found) {
  for (int64_t row = 0; row < rows; ++row, data += length) {
    T best = data[0];
    int64_t first = 0;
    for (int64_t i = 1; i < length; ++i) {
      first = choose(first, i, R::beats(data[i], best));
      best = R::combine(best, data[i]);
    }
    found[row] = first;
  }
}

// For integers. It first finds the leaf with the best value, which is faster than tracking
// positions, and then searches that leaf.
template <class R, class T>
PLAIT_VECTORISED void find_in_rows(const T* data, int64_t rows, int64_t length, int64_t* found) {
  using Count = std::conditional_t<sizeof(T) == 1, uint8_t, int32_t>;
  for (int64_t row = 0; row < rows; ++row, data += length) {
    T best = R::identity;
    int64_t start = 0;
    for (int64_t at = 0; at < length; at += R::leaf) {
      const T value = fold_leaf<R>(data + at, std::min(R::leaf, length - at));
      start = choose(start, at, R::beats(value, best));
      best = R::combine(best, value);
    }
    Count from_end = 0;
    while (from_end == 0 && start < length) {
      const int64_t count = std::min(kProbe, length - start);
      auto left = static_cast<Count>(count);
      for (int64_t i = 0; i < count; ++i, --left) {
        const Count here = data[start + i] == best ? left : 0;
        from_end = here > from_end ? here : from_end;
      }
      start += count;
    }
    found[row] = start - from_end;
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
      found[i] = choose(found[i], row, R::beats(data[i], best[i]));
      best[i] = R::combine(best[i], data[i]);
    }
  }
}

template <class R, class T>
void find_in_joined(const T* data, int64_t rows, int64_t columns, int64_t group, int64_t* found) {
  int64_t lanes[kJoined];
  find_in_columns<R>(data, rows / group, group * columns, group * columns, lanes);
  for (int64_t column = 0; column < columns; ++column) {
    int64_t first = 0;
    const auto offer = [&](int64_t row) {
      const T x = data[row * columns + column], best = data[first * columns + column];
      if (row < first ? !R::beats(best, x) : R::beats(x, best)) first = row;
    };
    for (int64_t i = 0; i < group; ++i) offer(lanes[i * columns + column] * group + i);
    for (int64_t row = rows - rows % group; row < rows; ++row) offer(row);
    found[column] = first;
  }
}

template <class T, bool kLargest>
class ArgExtreme final : public AxisKernel {
 public:
  ArgExtreme(std::string_view instruction_set, nb::handle data, nb::handle positions)
      : AxisKernel(data), positions_(positions) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto& routines = routines_for<T>(instruction_set);
      find_in_rows_ = kLargest ? routines.largest : routines.smallest;
    } else {
      find_in_rows_ = find_in_rows<R, T>;
    }
    if (length_ < vector::kMinSearchLength) find_in_rows_ = find_in_short_rows<R, T>;
    cut_tiles(inner_ == 1 && length_ >= vector::kMinSearchLength ? 0.03 * sizeof(T) : 0.6, length_);
  }

 private:
  using R = Extreme<T, kLargest>;

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const T* data = data_.in<T>(slots);
    int64_t* found = positions_.in<int64_t>(slots);
    if (inner_ == 1)
      return find_in_rows_(data + begin * length_, end - begin, length_, found + begin);
    for_tiles(begin, end, [&](int64_t outer, int64_t column, int64_t columns) {
      const T* tile = data + outer * length_ * inner_ + column;
      if (joins(length_)) {
        find_in_joined<R>(tile, length_, columns, group_, found + outer * inner_);
      } else {
        find_in_columns<R>(tile, length_, inner_, columns, found + outer * inner_ + column);
      }
    });
  }

  Place positions_;
  vector::SearchRoutine<T> find_in_rows_;
};

// `stride` is the distance between rows. It is negative for a backward sum.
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

Step arg_extreme_step(std::string_view instruction_set, nb::handle data, bool largest,
                      nb::handle positions) {
  return with_type(dtype_of(data), [&]<class T>() -> Step {
    if constexpr (std::is_arithmetic_v<T>) {
      return largest ? make_step<ArgExtreme<T, true>>(instruction_set, data, positions)
                     : make_step<ArgExtreme<T, false>>(instruction_set, data, positions);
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
  module.def("arg_extreme_step", arg_extreme_step);
  module.def("cumsum_step", cumsum_step);
}

}  // namespace plait
