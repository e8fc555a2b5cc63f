// The best k elements of each row, best first. NaN is the largest value, and ties go to the first.
//
// `select` keeps the best k of each segment of a row, and sorts them if they fit in shared memory.
// `merge` sorts short rows, and joins sorted runs. Both keep equal values in the order in which
// they came, so no pass has to compare original positions.
#include "keys.cuh"
#include "lines.cuh"

namespace ranking {

using namespace keys;
using namespace teams;

constexpr int kMaxSorted = 2048;
constexpr int kDigitBits = 11;
constexpr int kDigitsPerThread = (1 << kDigitBits) / kMaxThreads;

enum PositionType : int64 { kInt64, kInt32, kFloat32 };

// Contiguous (outer, length, inner) arrays, whose rows run along the middle axis.
template <class T>
struct Rows {
  T* values;
  void* positions;    // null in the original data, and where they are not wanted
  PositionType type;  // int64 in any that are read
  int64 count, length, inner;

  __device__ Line operator[](int64 row) const {
    return {row / inner * length * inner + row % inner, inner};
  }

  // Sets the element `at` to number `i` of a row of `from`.
  __device__ void put(int64 at, const Rows& from, const Line& row, int64 i) const {
    values[at] = from.values[row.at(i)];
    if (!positions) return;
    if (from.positions) i = static_cast<const int64*>(from.positions)[row.at(i)];
    if (type == kInt64) static_cast<int64*>(positions)[at] = i;
    if (type == kInt32) static_cast<int32*>(positions)[at] = static_cast<int32>(i);
    if (type == kFloat32) static_cast<float*>(positions)[at] = static_cast<float>(i);
  }
};

// Maps each element to a key. A lower key is better.
template <class T>
struct Order {
  Key<T> flipped;

  __device__ explicit Order(bool ascending) : flipped(ascending ? 0 : kHighestKey<T>) {}
  __device__ Key<T> operator()(T element) const { return key_of(element) ^ flipped; }
};

// The leading bits of the key of the kth best element, as far as they are known.
template <class T>
struct Threshold {
  Key<T> bits, known;
  uint32 better, tied;  // how many keys have lower leading bits, and the same

  __device__ bool is_beaten_by(Key<T> key) const { return (key & known) < bits; }
  __device__ bool ties_with(Key<T> key) const { return (key & known) == bits; }
};

// A segment of a row, with fewer than 2^32 elements, for one block of kMaxThreads threads.
template <class T>
struct Segment {
  const T* values;
  Line line;
  uint32 length;
  Order<T> order;

  __device__ static Team block() { return {static_cast<int>(threadIdx.x), kMaxThreads, 1}; }

  __device__ Key<T> key_at(uint32 i) const { return order(values[line.at(i)]); }

  template <class Visit>
  __device__ void each_batch(Visit visit) const {
#pragma unroll 1
    for (int64 start = 0; start < length; start += kMaxThreads * kSlots) {
      const Slots slots(block(), start, length);
      visit(slots, line.load(values, slots));
    }
  }

  // Radix selection. It stops as soon as no more than `room` elements can be among the best k.
  __device__ Threshold<T> find_threshold(uint32 k, uint32 room) const {
    __shared__ uint32 histogram[kMaxThreads * kDigitsPerThread];
    __shared__ Threshold<T> refined;
    uint32* const own = histogram + threadIdx.x * kDigitsPerThread;

    Threshold<T> threshold = {0, 0, 0, length};
#pragma unroll 1
    for (int shift = 8 * sizeof(T); shift > 0 && threshold.better + threshold.tied > room;) {
      const int width = shift < kDigitBits ? shift : kDigitBits;
      const Key<T> digits = (1 << width) - 1;
      shift -= width;
      for (int i = 0; i < kDigitsPerThread; ++i) histogram[i * kMaxThreads + threadIdx.x] = 0;
      __syncthreads();
      each_batch([&](const Slots& slots, const Batch<T>& batch) {
        each_slot([&](int slot) {
          const Key<T> key = order(batch[slot]);
          if (threshold.ties_with(key) && slots.has(slot)) {
            atomicAdd(&histogram[key >> shift & digits], 1u);
          }
        });
      });
      __syncthreads();

      uint32 sum = 0;
      for (int i = 0; i < kDigitsPerThread; ++i) sum += own[i];
      uint32 better = threshold.better + block().scan(sum, 0u).before;
      if (better < k && k <= better + sum) {
        int i = 0;
        while (better + own[i] < k) better += own[i++];
        const Key<T> digit = threadIdx.x * kDigitsPerThread + i;
        refined = {threshold.bits | digit << shift, threshold.known | digits << shift, better,
                   own[i]};
      }
      __syncthreads();
      threshold = refined;
    }
    return threshold;
  }

  // Lists in order the indices of the elements that beat the threshold, and of the first `ties`
  // that tie with it.
  __device__ void collect(const Threshold<T>& threshold, uint32 ties, uint32* chosen) const {
    // One scan counts both kinds in a batch, each in half of a word.
    constexpr uint32 kBetter = 1 << 16;
    uint32 better = 0, tied = 0;
    each_batch([&](const Slots& slots, const Batch<T>& batch) {
      uint32 are_better = 0, are_tied = 0;  // a bit for each slot
      each_slot([&](int slot) {
        const Key<T> key = order(batch[slot]);
        const uint32 bit = slots.has(slot) ? 1u << slot : 0;
        are_better |= threshold.is_beaten_by(key) ? bit : 0;
        are_tied |= threshold.ties_with(key) ? bit : 0;
      });
      const auto count = [&](uint32 among) -> uint32 {
        return __popc(are_better & among) * kBetter + __popc(are_tied & among);
      };
      const auto slots_of = [](int quad) { return ((1u << kQuad) - 1) << quad * kQuad; };

      PerQuad<uint32> counts;
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) counts.of[quad] = count(slots_of(quad));
      const uint32 total = scan_quads(block(), counts, 0u);
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
#pragma unroll 1
        for (uint32 left = (are_better | are_tied) & slots_of(quad); left; left &= left - 1) {
          const int slot = __ffs(left) - 1;
          const uint32 before = counts.of[quad] + count(slots_of(quad) & ((1u << slot) - 1));
          const uint32 earlier_ties = tied + before % kBetter;
          if (are_tied >> slot & 1 && earlier_ties >= ties) continue;
          const uint32 kept_ties = earlier_ties < ties ? earlier_ties : ties;
          chosen[better + before / kBetter + kept_ties] = static_cast<uint32>(slots.position(slot));
        }
      }
      better += total / kBetter;
      tied += total % kBetter;
    });
  }
};

// Keys in shared memory, each with the index of its element.
template <class T>
struct Candidates {
  Key<T> keys[kMaxSorted];
  uint32 indices[kMaxSorted];

  // Sorts the first `count` indices with a bitonic network, by the whole block.
  __device__ void sort(const Segment<T>& segment, uint32 count) {
    uint32 padded = 1;
    while (padded < count) padded *= 2;
#pragma unroll 1
    for (uint32 i = threadIdx.x; i < padded; i += kMaxThreads) {
      if (i >= count) indices[i] = 0xFFFFFFFF;
      keys[i] = i < count ? segment.key_at(indices[i]) : kHighestKey<T>;
    }
    __syncthreads();
#pragma unroll 1
    for (uint32 run = 2; run <= padded; run *= 2) {
#pragma unroll 1
      for (uint32 gap = run / 2; gap > 0; gap /= 2) {
#pragma unroll 1
        for (uint32 pair = threadIdx.x; pair < padded / 2; pair += kMaxThreads) {
          const uint32 low = 2 * pair - (pair & (gap - 1)), high = low + gap;
          put_in_order(low & run ? high : low, low & run ? low : high);
        }
        __syncthreads();
      }
    }
  }

  __device__ void put_in_order(uint32 first, uint32 second) {
    const Key<T> a = keys[first], b = keys[second];
    const uint32 of_a = indices[first], of_b = indices[second];
    if (a < b || (a == b && of_a < of_b)) return;
    keys[first] = b, indices[first] = of_b;
    keys[second] = a, indices[second] = of_a;
  }
};

// A block of kMaxThreads takes each segment of `span` elements. The last may have fewer than k.
// `room` is from k to kMaxSorted. For a larger k it is k, `unsorted` has space for k indices from
// each segment, and the best are left in their old order.
template <class T>
LINE_KERNEL(T, 4)
select(Rows<T> from, Rows<T> to, int64 span, int64 segments, int64 k, int64 room, int64 ascending,
       uint32* unsorted) {
  __shared__ Candidates<T> candidates;
  for (int64 item = blockIdx.x; item < from.count * segments; item += gridDim.x) {
    const int64 number = item % from.count, part = item / from.count, begin = part * span;
    const Line row = from[number], best = to[number];
    const auto length = static_cast<uint32>(lesser(span, from.length - begin));
    const Segment<T> segment = {
        from.values, {row.at(begin), row.stride}, length, Order<T>(ascending)};

    const Threshold<T> threshold = segment.find_threshold(k, room);
    // Too many are tied only if their full keys are equal, in which case the first ones win.
    const bool is_crowded = threshold.better + threshold.tied > room;
    const uint32 ties = is_crowded ? k - threshold.better : threshold.tied;
    uint32* const chosen = unsorted ? unsorted + item * k : candidates.indices;
    segment.collect(threshold, ties, chosen);
    __syncthreads();

    if (!unsorted) candidates.sort(segment, threshold.better + ties);
#pragma unroll 1
    for (uint32 place = threadIdx.x; place < lesser(k, length); place += kMaxThreads) {
      to.put(best.at(part * k + place), from, row, begin + chosen[place]);
    }
    __syncthreads();
  }
}

// Merges sorted runs of length `run` into runs of length `merged`, which is a multiple of it or the
// whole row. Each thread finds the place of one element, by counting those that go before it.
// Places beyond `to` are dropped.
template <class T>
KERNEL merge(Rows<T> from, Rows<T> to, int64 run, int64 merged, int64 ascending) {
  const Order<T> order(ascending);
  for (int64 item = first_item(); item < from.count * from.length; item += item_step()) {
    // In the order of memory, so that neighbouring threads read neighbouring elements.
    const int64 level = item / from.inner, column = item % from.inner;
    const int64 outer = level / from.length, i = level % from.length;
    const Line row = {item - i * from.inner, from.inner};
    const Key<T> key = order(from.values[item]);
    const auto goes_before = [&](int64 other) {
      const Key<T> rival = order(from.values[row.at(other)]);
      return rival < key || (rival == key && other < i);
    };

    const int64 first = i - i % merged, last = lesser(first + merged, from.length);
    int64 place = first;
    if (run == 1) {
      for (int64 begin = first; begin < last && place < to.length; begin += 8) {
#pragma unroll 8
        for (int64 other = begin; other < lesser(begin + 8, last); ++other)
          place += goes_before(other);
      }
    } else {
      for (int64 begin = first; begin < last && place < to.length; begin += run) {
        int64 low = begin, high = lesser(begin + run, last);
        if (low <= i && i < high) low = high = i;
        while (low < high) {
          const int64 middle = (low + high) >> 1;
          if (goes_before(middle)) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        place += low - begin;
      }
    }
    if (place < to.length) to.put(to[outer * from.inner + column].at(place), from, row, i);
  }
}

}  // namespace ranking
