// Top-k and sorting: the best k elements of each row, in order. NaN is the largest value, -0 equals
// 0, and equal elements keep their order.
//
// The data is a contiguous (outer, length, inner) array, ranked along the middle axis. That axis
// may be split into segments, each with its own top k, so that one long row can use many threads. A
// second step then ranks those candidates, and `labels` gives their original positions.
//
// If k is a small part of a row, a threshold is estimated from a sample of the row, and only the
// elements that reach it are sorted. So the time hardly depends on the order of the data. The
// result never depends on the sample.
//
// NumPy's sort does the sorting, since it is vectorised and needs no GIL. It is not stable, so it
// gets either keys that all differ, or values whose order among equal ones is repaired afterwards.
#include <algorithm>
#include <numeric>
#include <optional>

#include "ops/backends/cpu/native/kernels.h"

namespace plait {
namespace {

constexpr int kProbe = 32;                 // elements that are tested against the threshold at once
constexpr int64_t kShortRow = 128;         // a row up to this long is fastest to sort whole
constexpr int64_t kMaxPairwiseLength = 7;  // up to here, comparing all pairs is the fastest sort
constexpr double kRowCost = 20;

// An element's rank is an integer with the same order, so that no comparison has a special case.
template <class T>
using Rank = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <class T>
Rank<T> rank_of(T element) {
  using R = Rank<T>;
  if constexpr (Floating<T>) {
    using Bits = std::conditional_t<sizeof(T) == 2, int16_t, R>;
    constexpr R infinity = sizeof(T) == 2 ? 0x7C00 : sizeof(T) == 4 ? 0x7F800000 : R(0x7FFLL << 52);
    const Bits bits = std::bit_cast<Bits>(element);
    const R size = bits & std::numeric_limits<Bits>::max();
    return size > infinity ? infinity + 1 : bits < 0 ? -size : size;
  } else if constexpr (std::is_same_v<T, std::make_unsigned_t<R>>) {
    return static_cast<R>(element) ^ std::numeric_limits<R>::min();
  } else {
    return static_cast<Value<T>>(element);
  }
}

// Sorts numbers of 4 or 8 bytes in ascending order, with NaN last. Constructing it needs the GIL.
template <class T>
class NumpySort {
 public:
  NumpySort() {
    constexpr int float_type = sizeof(T) == 4 ? NPY_FLOAT32 : NPY_FLOAT64;
    constexpr int signed_type = sizeof(T) == 4 ? NPY_INT32 : NPY_INT64;
    constexpr int unsigned_type = sizeof(T) == 4 ? NPY_UINT32 : NPY_UINT64;
    constexpr int integer = std::is_signed_v<T> ? signed_type : unsigned_type;
    PyArray_Descr* dtype = PyArray_DescrFromType(Floating<T> ? float_type : integer);
    sort_ = PyDataType_GetArrFuncs(dtype)->sort[NPY_QUICKSORT];
    Py_DECREF(dtype);
  }

  void operator()(T* first, int64_t count) const {
    if (sort_) return void(sort_(first, count, nullptr));
    std::sort(first, first + count, [](T a, T b) { return rank_of(a) < rank_of(b); });
  }

 private:
  PyArray_SortFunc* sort_;  // null if this NumPy does not expose it
};

// One row of the data. The better of two elements has the higher `rank`.
template <class T>
struct RankedRow {
  const T* data;
  int64_t stride, length;
  Rank<T> flip;  // all ones to prefer small values

  T operator[](int64_t i) const { return data[i * stride]; }
  Rank<T> rank(int64_t i) const { return rank_of((*this)[i]) ^ flip; }
};

// Sorts positions in a row, so that the best element's comes first. A sort key has the position in
// its low bits, and as many of the rank's bits as fit above them. If some did not fit, positions
// that tie are sorted again by the next bits.
template <class T>
PLAIT_VECTORISED void sort_positions(const RankedRow<T>& given, const NumpySort<int64_t>& sort,
                                     int64_t* keys, int64_t count, int bits_done = 0) {
  constexpr int kRankBits = 8 * sizeof(Rank<T>);
  const RankedRow<T> row = given;  // a local copy, which the compiler knows that no store aliases
  const int position_bits = std::bit_width(static_cast<uint64_t>(row.length));
  const int64_t position = (int64_t{1} << position_bits) - 1;
  // Only the rank's first bit is a sign. Later bits are flipped to compare as unsigned.
  const int64_t sign = bits_done ? std::numeric_limits<int64_t>::min() : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bits = int64_t{~row.rank(keys[i])} << (64 - kRankBits + bits_done);
    keys[i] |= (bits ^ sign) & ~position;
  }
  if (std::is_sorted(keys, keys + count, std::greater{})) {
    std::reverse(keys, keys + count);
  } else if (!std::is_sorted(keys, keys + count)) {
    sort(keys, count);
  }

  bits_done += 64 - position_bits;
  if (bits_done >= kRankBits) {
    for (int64_t i = 0; i < count; ++i) keys[i] &= position;
    return;
  }
  for (int64_t begin = 0, end; begin < count; begin = end) {
    const int64_t bits = keys[begin] & ~position;
    for (end = begin; end < count && (keys[end] & ~position) == bits;) keys[end++] &= position;
    if (end - begin > 1) sort_positions(row, sort, keys + begin, end - begin, bits_done);
  }
}

// Copies the values of a row to `sorted`, in order from the best.
template <class T>
PLAIT_VECTORISED void sort_values(const RankedRow<T>& given, const NumpySort<T>& sort, T* sorted) {
  const RankedRow<T> row = given;
  Rank<T> has_signed_zero_or_nan = 0;  // -0 and NaN tie with elements that have other bits
  for (int64_t i = 0; i < row.length; ++i) {
    const T x = sorted[i] = row[i];
    if constexpr (Floating<T>) {
      has_signed_zero_or_nan |=
          (x != x) | (std::bit_cast<Rank<T>>(x) == std::bit_cast<Rank<T>>(-T{0}));
    }
  }
  sort(sorted, row.length);
  if (!row.flip) std::reverse(sorted, sorted + row.length);
  if (!has_signed_zero_or_nan) return;
  for (const T tied : {T{0}, std::numeric_limits<T>::quiet_NaN()}) {
    const Rank<T> rank = rank_of(tied) ^ row.flip;
    T* next = std::partition_point(sorted, sorted + row.length,
                                   [&](T x) { return (rank_of(x) ^ row.flip) > rank; });
    for (int64_t i = 0; i < row.length && next < sorted + row.length; ++i) {
      if (row.rank(i) == rank) *next++ = row[i];
    }
  }
}

// Appends to `found` the positions from `at` onwards whose ranks reach `threshold`, until it has at
// least `enough`. Returns how many it has.
template <class T>
PLAIT_VECTORISED int64_t collect(const RankedRow<T>& given, int64_t& at, Rank<T> threshold,
                                 int64_t* found, int64_t count, int64_t enough) {
  using Mask = std::make_unsigned_t<Rank<T>>;
  const RankedRow<T> row = given;
  int64_t i = at;
  for (; row.stride == 1 && i + kProbe <= row.length && count < enough; i += kProbe) {
    Mask reached = 0;
#pragma GCC unroll 8
    for (Mask j = 0; j < kProbe; ++j) {
      reached |= Mask{(rank_of(row.data[i + j]) ^ row.flip) >= threshold} << j;
    }
    for (; reached; reached &= reached - 1) found[count++] = i + std::countr_zero(reached);
  }
  for (; i < row.length && count < enough; ++i) {
    found[count] = i;
    count += row.rank(i) >= threshold;
  }
  at = i;
  return count;
}

// Finds each element's place by counting those that come before it, which needs no branches.
template <class T>
void sort_by_comparing(const RankedRow<T>& row, int64_t* sorted) {
  Rank<T> ranks[kMaxPairwiseLength];
  int places[kMaxPairwiseLength] = {};
  const int64_t count = std::min(row.length, kMaxPairwiseLength);
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    ranks[i] = row.rank(i);
    places[i] = i;
#pragma GCC unroll 8
    for (int j = 0; j < i; ++j) {
      const bool overtakes = ranks[i] > ranks[j];
      places[i] -= overtakes;
      places[j] += overtakes;
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) sorted[places[i]] = i;
}

// How a threshold selects the candidates for the top k of n elements.
struct Filter {
  Filter(int64_t length, int64_t wanted) {
    const auto n = static_cast<double>(length), k = static_cast<double>(wanted);
    // This size roughly balances the cost of sorting the sample with that of surplus candidates.
    const double size = std::sqrt(2 * std::min(k, 3.0) * n) + std::cbrt(k * n);
    // If more than `most` samples are in the top k, which is rare, the threshold is too high.
    const double usual = k * size / n,
                 most = std::min(k, std::ceil(usual + 3 * std::sqrt(usual) + 2));
    const double passing = most * n / size;
    samples = static_cast<int64_t>(size);
    place = static_cast<int64_t>(most);
    enough = static_cast<int64_t>(std::max(passing * (1 + 4 / std::sqrt(most)), 1.25 * k + 1));
    is_worthwhile = length > kShortRow && size + passing < 0.7 * n;
    sorted = is_worthwhile ? size + passing : n;
  }

  int64_t samples;
  int64_t place;   // of the threshold among the sorted samples, counting from 1
  int64_t enough;  // at this many, candidates are reduced to k and the threshold rises
  bool is_worthwhile;
  double sorted;  // the expected number of elements to sort
};

// `outer * inner` rows of `length`, each ranked in `segments` parts.
struct Ranking {
  int64_t outer, length, inner, segments, k;
  bool has_positions;
};

template <class T>
class TopK final : public RangeKernel {
 public:
  TopK(const Ranking& ranking, nb::handle data, nb::handle labels, nb::handle values,
       nb::handle positions, nb::handle workspace, bool ascending)
      : TopK(ranking) {
    data_ = Place(data), values_ = Place(values), workspace_ = Place(workspace);
    if (!labels.is_none()) labels_.emplace(labels);
    if (!positions.is_none()) positions_.emplace(positions);
    flip_ = ascending ? -1 : 0;
  }

  // With no operands, it can only say how much workspace it needs.
  explicit TopK(const Ranking& ranking)
      : k_(ranking.k),
        length_(ranking.length),
        inner_(ranking.inner),
        segments_(ranking.segments),
        segment_(length_ / segments_),
        filter_(segment_, k_) {
    by_value_ = kSortsValues && !ranking.has_positions && length_ > kMaxPairwiseLength;
    const int64_t longest = segment_ + length_ % segments_;  // the last segment takes the remainder
    capacity_ =
        filter_.is_worthwhile ? std::max(filter_.enough + kProbe, filter_.samples) : longest;
    // Whole cache lines, so that chunks do not share any.
    capacity_ = ceil_div(capacity_, 16) * 16;
    const bool has_positions = filter_.is_worthwhile || !by_value_;
    const int value_arrays = !by_value_ ? 0 : filter_.is_worthwhile ? 2 : !is_sorted_in_place();
    workspace_bytes_ = capacity_ * (has_positions * sizeof(int64_t) + value_arrays * sizeof(T));

    const double scan_cost =
        (inner_ == 1 ? 0.05 * sizeof(Rank<T>) : 1) * static_cast<double>(segment_);
    const double level_cost = by_value_ ? 0.1 * sizeof(T) : 1;
    cut(ranking.outer * inner_ * segments_,
        kRowCost + scan_cost + level_cost * filter_.sorted * std::log2(filter_.sorted));
  }

  int64_t all_workspace_bytes() const { return chunks * workspace_bytes_; }

 private:
  static constexpr bool kSortsValues = std::is_arithmetic_v<T> && sizeof(T) >= 4;

  bool is_sorted_in_place() const { return k_ == length_ && inner_ == 1; }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    char* workspace = workspace_.in(slots) + begin / items_per_chunk() * workspace_bytes_;
    int64_t column = begin % inner_, segment = begin / inner_ % segments_;
    int64_t outer = begin / inner_ / segments_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t skipped = segment * segment_;
      const int64_t from = (outer * length_ + skipped) * inner_ + column;
      const int64_t to = (outer * segments_ + segment) * k_ * inner_ + column;
      const RankedRow<T> row{data_.in<T>(slots) + from, inner_,
                             segment + 1 == segments_ ? length_ - skipped : segment_, flip_};
      T* values = values_.in<T>(slots) + to;
      if (by_value_) {
        if constexpr (kSortsValues) find_values(row, workspace, values);
      } else {
        auto* best = reinterpret_cast<int64_t*>(workspace);
        find_positions(row, best);
        for (int64_t i = 0; i < k_; ++i) values[i * inner_] = row[best[i]];
        for (int64_t i = 0; positions_ && i < k_; ++i) {
          positions_->in<int64_t>(slots)[to + i * inner_] =
              labels_ ? labels_->in<int64_t>(slots)[from + best[i] * inner_] : skipped + best[i];
        }
      }
      if (++column < inner_) continue;
      column = 0;
      if (++segment < segments_) continue;
      segment = 0;
      ++outer;
    }
  }

  void find_positions(const RankedRow<T>& row, int64_t* best) const {
    if (row.length <= kMaxPairwiseLength) return sort_by_comparing(row, best);
    if (!filter_.is_worthwhile) std::iota(best, best + row.length, 0);
    sort_positions(row, sort_keys_, best,
                   filter_.is_worthwhile ? find_candidates(row, best) : row.length);
  }

  // Plain values are sorted about twice as fast as keys.
  void find_values(RankedRow<T> row, char* workspace, T* values) const {
    if (is_sorted_in_place()) return sort_values(row, sort_values_, values);
    auto* sorted = reinterpret_cast<T*>(workspace);
    if (filter_.is_worthwhile) {
      auto* found = reinterpret_cast<int64_t*>(sorted + 2 * capacity_);
      const int64_t count = find_candidates(row, found);
      T* candidates = sorted + capacity_;
      for (int64_t i = 0; i < count; ++i) candidates[i] = row[found[i]];
      row = {candidates, 1, count, flip_};
    }
    sort_values(row, sort_values_, sorted);
    for (int64_t i = 0; i < k_; ++i) values[i * inner_] = sorted[i];
  }

  // Finds positions that include the top k, with equal elements in their order. Returns how many.
  int64_t find_candidates(const RankedRow<T>& row, int64_t* found) const {
    using Limits = std::numeric_limits<Rank<T>>;
    for (Rank<T> threshold = estimate_threshold(row, found);; threshold = Limits::min()) {
      int64_t at = 0, count = 0;
      while ((count = collect(row, at, threshold, found, count, filter_.enough)) >=
             filter_.enough) {
        sort_positions(row, sort_keys_, found, count);
        count = k_;
        threshold = row.rank(found[k_ - 1]);
        if (threshold == Limits::max()) break;
        ++threshold;  // a later element of equal value is worse
      }
      if (count >= k_) return count;
    }
  }

  // Takes a sample from each stretch of the row, at irregular offsets in case the row is periodic.
  Rank<T> estimate_threshold(const RankedRow<T>& row, void* workspace) const {
    auto* ranks = static_cast<Rank<T>*>(workspace);
    const int64_t count = filter_.samples, stretch = (row.length << 8) / count;  // in 256ths
    uint32_t fraction = 0;
    for (int64_t i = 0; i < count; ++i, fraction += 0x9E3779B9) {
      ranks[i] = row.rank((i * stretch >> 8) + ((stretch >> 8) * (fraction >> 24) >> 8));
    }
    sort_ranks_(ranks, count);
    return ranks[count - filter_.place];
  }

  Place data_, values_, workspace_;
  std::optional<Place> labels_, positions_;
  int64_t k_;
  Rank<T> flip_ = 0;
  int64_t length_, inner_, segments_, segment_, capacity_, workspace_bytes_;
  Filter filter_;
  bool by_value_;
  NumpySort<int64_t> sort_keys_;
  NumpySort<Rank<T>> sort_ranks_;
  NumpySort<std::conditional_t<kSortsValues, T, Rank<T>>> sort_values_;
};

int64_t topk_workspace_bytes(nb::handle dtype, int64_t outer, int64_t length, int64_t inner,
                             int64_t segments, int64_t k, bool has_positions) {
  return with_type(dtype_from(dtype), [&]<class T>() {
    return TopK<T>({outer, length, inner, segments, k, has_positions}).all_workspace_bytes();
  });
}

Step topk_step(nb::handle data, nb::handle labels, nb::handle values, nb::handle positions,
               int64_t k, bool ascending, nb::handle workspace) {
  const Dims shape = shape_of(data);
  const Ranking ranking{
      shape[0], shape[1], shape[2], shape_of(values)[1] / k, k, !positions.is_none()};
  return with_type(dtype_of(data), [&]<class T>() {
    return make_step<TopK<T>>(ranking, data, labels, values, positions, workspace, ascending);
  });
}

}  // namespace

void bind_topk(nb::module_& module) {
  module.def("topk_workspace_bytes", topk_workspace_bytes);
  module.def("topk_step", topk_step, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace plait
