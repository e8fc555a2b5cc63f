// The best k of each row, best first. Of equals the first wins.
//
// Data is a contiguous (outer, length, inner) array, ranked along the middle axis. That axis may be
// cut into segments, each with its own best k, so that one long row can use many threads. A second
// step then ranks those candidates, with their first positions as labels.
//
// If k is a small part of a row, a sample of it sets a bar, and only what reaches that is sorted.
// So the time hardly depends on the order of the data. The result never depends on the sample.
#include <numeric>
#include <optional>

#include "ops/backends/cpu/native/sorting.h"

namespace plait {
namespace {

constexpr int kProbe = 32;            // elements that are tested against the bar at once
constexpr int64_t kShortRow = 128;    // up to which it is quickest to sort it all
constexpr int64_t kComparedUpTo = 7;  // for so few, comparing all pairs is the quickest sort
constexpr double kRowCost = 20;

// Adds to `found` the positions from `at` on that reach `bar`, until there are at least `enough`.
template <class T>
PLAIT_VECTORISED int64_t collect(const Ranked<T>& given, int64_t& at, Rank<T> bar, int64_t* found,
                                 int64_t count, int64_t enough) {
  using Mask = std::make_unsigned_t<Rank<T>>;
  const Ranked<T> row = given;
  int64_t i = at;
  for (; row.stride == 1 && i + kProbe <= row.length && count < enough; i += kProbe) {
    Mask reached = 0;
#pragma GCC unroll 8
    for (Mask j = 0; j < kProbe; ++j) {
      reached |= Mask{(rank_of(row.data[i + j]) ^ row.flip) >= bar} << j;
    }
    for (; reached; reached &= reached - 1) found[count++] = i + std::countr_zero(reached);
  }
  for (; i < row.length && count < enough; ++i) {
    found[count] = i;
    count += row.rank(i) >= bar;
  }
  at = i;
  return count;
}

// An element's place is the number that come before it. That has no branches.
template <class T>
void sort_by_comparing(const Ranked<T>& row, int64_t* sorted) {
  Rank<T> ranks[kComparedUpTo];
  int places[kComparedUpTo] = {};
  const int64_t count = std::min(row.length, kComparedUpTo);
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

// How the candidates for the best k of n are chosen.
struct Sieve {
  Sieve(int64_t length, int64_t wanted) {
    const auto n = static_cast<double>(length), k = static_cast<double>(wanted);
    // This roughly balances the work on the sample with that on the needless candidates.
    const double size = std::sqrt(2 * std::min(k, 3.0) * n) + std::cbrt(k * n);
    // Were more than these among the best k, too few elements would reach the bar. That is rare.
    const double usual = k * size / n,
                 most = std::min(k, std::ceil(usual + 3 * std::sqrt(usual) + 2));
    const double passing = most * n / size;
    samples = static_cast<int64_t>(size);
    place = static_cast<int64_t>(most);
    enough = static_cast<int64_t>(std::max(passing * (1 + 4 / std::sqrt(most)), 1.25 * k + 1));
    pays = length > kShortRow && size + passing < 0.7 * n;
    sorted = pays ? size + passing : n;
  }

  int64_t samples, place;  // the bar is the rank at that place among the samples, counting from 1
  int64_t enough;          // so many candidates are cut down to k, which raises the bar
  bool pays;
  double sorted;  // elements, usually
};

template <class T>
class TopK final : public RangeKernel {
 public:
  TopK(nb::handle data, nb::handle labels, nb::handle values, nb::handle positions, int64_t k,
       bool ascending, nb::handle make_scratch)
      : data_(data),
        values_(values),
        k_(k),
        flip_(ascending ? -1 : 0),
        length_(shape_of(data)[1]),
        inner_(shape_of(data)[2]),
        segments_(shape_of(values)[1] / k),
        segment_(length_ / segments_),
        sieve_(segment_, k) {
    if (!labels.is_none()) labels_.emplace(labels);
    if (!positions.is_none()) positions_.emplace(positions);
    by_value_ = kSortsValues && !positions_ && length_ > kComparedUpTo;
    const int64_t longest = segment_ + length_ % segments_;  // the last takes the remainder
    capacity_ = sieve_.pays ? std::max(sieve_.enough + kProbe, sieve_.samples) : longest;
    // Whole cache lines, so that chunks do not share any.
    capacity_ = ceil_div(capacity_, 16) * 16;
    const bool has_positions = sieve_.pays || !by_value_;
    const int value_arrays = !by_value_ ? 0 : sieve_.pays ? 2 : !is_sorted_in_place();
    room_ = capacity_ * (has_positions * sizeof(int64_t) + value_arrays * sizeof(T));

    const double scan_cost =
        (inner_ == 1 ? 0.05 * sizeof(Rank<T>) : 1) * static_cast<double>(segment_);
    const double level_cost = by_value_ ? 0.1 * sizeof(T) : 1;
    cut(shape_of(data)[0] * inner_ * segments_,
        kRowCost + scan_cost + level_cost * sieve_.sorted * std::log2(sieve_.sorted));
    workspace_ = Place(call(make_scratch, chunks, room_));
  }

 private:
  static constexpr bool kSortsValues = std::is_arithmetic_v<T> && sizeof(T) >= 4;

  bool is_sorted_in_place() const { return k_ == length_ && inner_ == 1; }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    char* room = workspace_.in(slots) + begin / items_per_chunk() * room_;
    int64_t column = begin % inner_, segment = begin / inner_ % segments_;
    int64_t outer = begin / inner_ / segments_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t skipped = segment * segment_;
      const int64_t from = (outer * length_ + skipped) * inner_ + column;
      const int64_t to = (outer * segments_ + segment) * k_ * inner_ + column;
      const Ranked<T> row{data_.in<T>(slots) + from, inner_,
                          segment + 1 == segments_ ? length_ - skipped : segment_, flip_};
      T* values = values_.in<T>(slots) + to;
      if (by_value_) {
        if constexpr (kSortsValues) find_values(row, room, values);
      } else {
        auto* best = reinterpret_cast<int64_t*>(room);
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

  void find_positions(const Ranked<T>& row, int64_t* best) const {
    if (row.length <= kComparedUpTo) return sort_by_comparing(row, best);
    if (!sieve_.pays) std::iota(best, best + row.length, 0);
    sort_positions(row, sort_keys_, best, sieve_.pays ? sift(row, best) : row.length);
  }

  // Plain values are sorted about twice as fast as keys.
  void find_values(Ranked<T> row, char* room, T* values) const {
    if (is_sorted_in_place()) return sort_values(row, sort_values_, values);
    auto* sorted = reinterpret_cast<T*>(room);
    if (sieve_.pays) {
      auto* found = reinterpret_cast<int64_t*>(sorted + 2 * capacity_);
      const int64_t count = sift(row, found);
      T* candidates = sorted + capacity_;
      for (int64_t i = 0; i < count; ++i) candidates[i] = row[found[i]];
      row = {candidates, 1, count, flip_};
    }
    sort_values(row, sort_values_, sorted);
    for (int64_t i = 0; i < k_; ++i) values[i * inner_] = sorted[i];
  }

  // Finds some positions that include the best k, with equals in their order. Returns how many.
  int64_t sift(const Ranked<T>& row, int64_t* found) const {
    using Limits = std::numeric_limits<Rank<T>>;
    for (Rank<T> bar = sampled_bar(row, found);; bar = Limits::min()) {
      int64_t at = 0, count = 0;
      while ((count = collect(row, at, bar, found, count, sieve_.enough)) >= sieve_.enough) {
        sort_positions(row, sort_keys_, found, count);
        count = k_;
        bar = row.rank(found[k_ - 1]);
        if (bar == Limits::max()) break;
        ++bar;  // a later equal is worse
      }
      if (count >= k_) return count;
    }
  }

  // One sample is taken from each stretch of the row, at an uneven place in case it has a period.
  Rank<T> sampled_bar(const Ranked<T>& row, void* room) const {
    auto* ranks = static_cast<Rank<T>*>(room);
    const int64_t count = sieve_.samples, stretch = (row.length << 8) / count;  // in 256ths
    uint32_t fraction = 0;
    for (int64_t i = 0; i < count; ++i, fraction += 0x9E3779B9) {
      ranks[i] = row.rank((i * stretch >> 8) + ((stretch >> 8) * (fraction >> 24) >> 8));
    }
    sort_ranks_(ranks, count);
    return ranks[count - sieve_.place];
  }

  Place data_, values_, workspace_;
  std::optional<Place> labels_, positions_;
  int64_t k_;
  Rank<T> flip_;
  int64_t length_, inner_, segments_, segment_, capacity_, room_;
  Sieve sieve_;
  bool by_value_;
  NumpySort<int64_t> sort_keys_;
  NumpySort<Rank<T>> sort_ranks_;
  NumpySort<std::conditional_t<kSortsValues, T, Rank<T>>> sort_values_;
};

Step topk_step(nb::handle data, nb::handle labels, nb::handle values, nb::handle positions,
               int64_t k, bool ascending, nb::handle make_scratch) {
  return with_type(dtype_of(data), [&]<class T>() {
    return make_step<TopK<T>>(data, labels, values, positions, k, ascending, make_scratch);
  });
}

}  // namespace

void bind_topk(nb::module_& module) {
  module.def("topk_step", topk_step, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace plait
