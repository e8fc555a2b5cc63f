// The best k of each row, best first. NaN is the largest value, and of equals the first wins.
//
// Data is a contiguous (outer, length, inner) array, ranked along the middle axis. That axis may be
// cut into segments, each with its own best k, so that one long row can use many threads. A second
// step then ranks those candidates, with their first positions as labels.
#include <numeric>
#include <optional>

#include "ops/native/kernels/kernels.h"

namespace plait {
namespace {

constexpr int64_t kInsertUpTo = 8;  // for so few, a sorted list beats selecting from a buffer
constexpr int64_t kProbe = 32;      // elements tested at once against the worst that is kept
constexpr int64_t kShortRow = 128;  // up to which comparing all pairs is the quickest sort

// Ranks are integers, so that their order is total and no comparison has a special case.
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
  } else {
    return static_cast<Value<T>>(element);
  }
}

// Where the first run of kProbe elements starts that may hold a rank above `bar`.
template <class T>
PLAIT_VECTORISED int64_t skip_below(const T* data, int64_t at, int64_t end, Rank<T> flip,
                                    Rank<T> bar) {
  for (; at + kProbe <= end; at += kProbe) {
    Rank<T> best = bar;
    for (int64_t i = 0; i < kProbe; ++i)
      best = std::max<Rank<T>>(best, rank_of(data[at + i]) ^ flip);
    if (best > bar) break;
  }
  return at;
}

struct Candidate {
  int64_t rank, position;

  // "Less" is "better".
  bool operator<(const Candidate& other) const {
    return rank != other.rank ? rank > other.rank : position < other.position;
  }
};

template <class T>
struct Row {
  const T* data;
  int64_t stride, begin, end;
  Rank<T> flip;  // all ones to prefer small values

  Candidate operator[](int64_t i) const { return {rank_of(data[i * stride]) ^ flip, i}; }

  // Calls `keep` with each element from `at` on whose rank is above `bar`, which `keep` may raise.
  // One that only equals it comes later than the one that set it, and so is worse.
  template <class Keep>
  void scan(int64_t at, const int64_t& bar, Keep keep) const {
    while (at < end) {
      if (stride == 1) at = skip_below(data, at, end, flip, static_cast<Rank<T>>(bar));
      for (const int64_t stop = std::min(at + kProbe, end); at < stop; ++at) {
        if (const Candidate candidate = (*this)[at]; candidate.rank > bar) keep(candidate);
      }
    }
  }
};

template <class T>
void select_by_insertion(const Row<T>& row, int64_t k, Candidate* best) {
  const auto insert = [&](Candidate candidate, int64_t i) {
    for (; i > 0 && candidate.rank > best[i - 1].rank; --i) best[i] = best[i - 1];
    best[i] = candidate;
  };
  for (int64_t i = 0; i < k; ++i) insert(row[row.begin + i], i);
  row.scan(row.begin + k, best[k - 1].rank, [&](Candidate candidate) { insert(candidate, k - 1); });
}

// Gathers candidates until the buffer is full, then keeps the best k. Linear time on any input.
template <class T>
void select_by_buffer(const Row<T>& row, int64_t k, Candidate* best, int64_t capacity) {
  int64_t count = std::min(capacity, row.end - row.begin), bar = 0;
  const auto prune = [&] {
    std::nth_element(best, best + k - 1, best + count);
    bar = best[k - 1].rank;
    count = k;
  };
  for (int64_t i = 0; i < count; ++i) best[i] = row[row.begin + i];
  const int64_t rest = row.begin + count;
  prune();
  row.scan(rest, bar, [&](Candidate candidate) {
    best[count++] = candidate;
    if (count == capacity) prune();
  });
  if (count > k) prune();
  std::sort(best, best + k);
}

// Sorts the whole row: an element's place is the number that come before it. That has no branches.
template <class T>
PLAIT_VECTORISED void sort_by_comparing(const Row<T>& row, Candidate* sorted) {
  const int count = static_cast<int>(row.end - row.begin);
  Rank<T> ranks[kShortRow];
  uint8_t next[kShortRow];  // place for an element that so many others beat
  for (int i = 0; i < count; ++i) {
    ranks[i] = static_cast<Rank<T>>(row[row.begin + i].rank);
    next[i] = static_cast<uint8_t>(i);
  }
  for (int i = 0; i < count; ++i) {
    Rank<T> better = 0;
    for (int j = 0; j < count; ++j) better += ranks[j] > ranks[i];
    sorted[next[better]++] = {ranks[i], row.begin + i};
  }
}

// Sorts the whole row, by one byte of the ranks at a time. Each pass keeps the order of equals.
// `room` holds two rows, and the result is in one of them.
template <class T>
const Candidate* sort_by_counting(const Row<T>& row, Candidate* room) {
  const int64_t count = row.end - row.begin;
  Candidate *from = room, *to = room + count;
  for (int64_t i = 0; i < count; ++i) from[i] = row[row.begin + i];
  if (std::is_sorted(from, to)) return from;
  if (std::is_sorted(std::reverse_iterator(to), std::reverse_iterator(from))) {
    std::reverse(from, to);
    return from;
  }

  constexpr int kDigits = sizeof(Rank<T>);
  const auto digit = [](const Candidate& candidate, int place) {
    const auto key = candidate.rank ^ std::numeric_limits<Rank<T>>::max();  // unsigned, best first
    return static_cast<uint8_t>(key >> (8 * place));
  };
  int64_t counts[kDigits][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (int place = 0; place < kDigits; ++place) ++counts[place][digit(from[i], place)];
  }
  for (int place = 0; place < kDigits; ++place) {
    int64_t* next = counts[place];
    if (next[digit(*from, place)] == count) continue;
    std::exclusive_scan(next, next + 256, next, int64_t{0});
    for (int64_t i = 0; i < count; ++i) to[next[digit(from[i], place)]++] = from[i];
    std::swap(from, to);
  }
  return from;
}

template <class T>
class TopK final : public RangeKernel {
 public:
  TopK(nb::handle data, nb::handle labels, nb::handle values, nb::handle positions, int64_t k,
       bool ascending, nb::handle make_scratch)
      : data_(data), values_(values), positions_(positions), k_(k), flip_(ascending ? -1 : 0) {
    if (!labels.is_none()) labels_.emplace(labels);
    const Dims shape = shape_of(data);
    length_ = shape[1];
    inner_ = shape[2];
    segments_ = shape_of(values)[1] / k;
    segment_ = length_ / segments_;  // the last one also takes the remainder
    const int64_t longest = segment_ + length_ % segments_;
    if (2 * k >= longest && longest > kInsertUpTo) {
      method_ = longest <= kShortRow ? Method::comparing : Method::counting;
      capacity_ = 2 * longest;
    } else {
      method_ = k <= kInsertUpTo ? Method::insertion : Method::buffer;
      capacity_ = 2 * k;
    }

    const auto n = static_cast<double>(segment_), kept = static_cast<double>(k);
    const double scan_cost = (inner_ == 1 ? 0.3 : 2) * n;
    cut(shape[0] * inner_ * segments_, scan_cost + 8 * kept * std::log2(n + 1));
    workspace_ = Place(call(make_scratch, chunks, workspace_size(), sizeof(Candidate)));
  }

 private:
  // In candidates; whole cache lines, so that chunks do not share any.
  int64_t workspace_size() const { return ceil_div(capacity_, 4) * 4; }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    Candidate* room =
        workspace_.in<Candidate>(slots) + begin / items_per_chunk() * workspace_size();
    int64_t column = begin % inner_, segment = begin / inner_ % segments_;
    int64_t outer = begin / inner_ / segments_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t piece = outer * segments_ + segment;
      const int64_t first = outer * length_ * inner_ + column;
      const Row<T> row{data_.in<T>(slots) + first, inner_, segment * segment_,
                       segment + 1 == segments_ ? length_ : (segment + 1) * segment_, flip_};
      const Candidate* best = room;
      switch (method_) {
        case Method::insertion: select_by_insertion(row, k_, room); break;
        case Method::buffer: select_by_buffer(row, k_, room, capacity_); break;
        case Method::comparing: sort_by_comparing(row, room); break;
        case Method::counting: best = sort_by_counting(row, room); break;
      }

      for (int64_t i = 0; i < k_; ++i) {
        const int64_t from = first + best[i].position * inner_;
        const int64_t to = (piece * k_ + i) * inner_ + column;
        values_.in<T>(slots)[to] = data_.in<T>(slots)[from];
        positions_.in<int64_t>(slots)[to] =
            labels_ ? labels_->in<int64_t>(slots)[from] : best[i].position;
      }
      if (++column < inner_) continue;
      column = 0;
      if (++segment < segments_) continue;
      segment = 0;
      ++outer;
    }
  }

  Place data_, values_, positions_, workspace_;
  std::optional<Place> labels_;
  int64_t k_;
  Rank<T> flip_;
  int64_t length_, inner_, segments_, segment_, capacity_;
  enum class Method { insertion, buffer, comparing, counting } method_;
};

Step topk_step(nb::handle data, nb::handle labels, nb::handle values, nb::handle positions,
               int64_t k, bool ascending, nb::handle make_scratch) {
  return with_type(dtype_of(data), [&]<class T>() {
    return make_step<TopK<T>>(data, labels, values, positions, k, ascending, make_scratch);
  });
}

}  // namespace

void bind_topk(nb::module_& module) {
  module.def("topk_step", topk_step, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg());
}

}  // namespace plait
