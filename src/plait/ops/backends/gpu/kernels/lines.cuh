// How a team of threads iterates over a *line*, which is a run along the middle axis of a
// contiguous (outer, length, inner) array.
//
// A team processes a line one *batch* at a time. Each thread has four *quads* of a batch, and a
// quad is four consecutive positions. A whole batch is loaded before any of it is used, which keeps
// enough loads in flight. A contiguous, aligned quad is loaded by one instruction. Alignment does
// not change which thread has a position, so it does not change any result.
#include "teams.cuh"

// Limits the registers so that a multiprocessor has room for that many blocks, or for half as many
// if the elements have 8 bytes. Left to itself, the compiler takes up to twice the registers.
#define LINE_KERNEL(T, blocks) \
  __global__ void __launch_bounds__(kMaxThreads, sizeof(T) < 8 ? blocks : (blocks + 1) / 2)

namespace teams {

constexpr int kQuad = 4;
constexpr int kQuads = 4;
constexpr int kSlots = kQuads * kQuad;

template <class Visit>
__device__ void each_slot(Visit visit) {
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) visit(slot);
}

// Combines `term(slot)` pairwise.
template <class Term, class Combine>
__device__ auto fold_slots(Term term, Combine combine) {
  decltype(term(0)) tree[2 * kSlots - 1];
  each_slot([&](int slot) { tree[slot] = term(slot); });
#pragma unroll
  for (int i = 0; i < kSlots - 1; ++i) tree[kSlots + i] = combine(tree[2 * i], tree[2 * i + 1]);
  return tree[2 * kSlots - 2];
}

// The positions that one thread has in one batch.
struct Slots {
  int64 first;
  int leap;  // from one quad to the next
  int room;  // the distance from `first` to the end, if that is near

  // The slots of the batch that starts at `start`, up to `end`.
  __device__ Slots(const Team& team, int64 start, int64 end)
      : first(start + team.rank * kQuad), leap(team.size * kQuad) {
    room = end <= first ? 0 : static_cast<int>(lesser(end - first, kMaxThreads * kSlots));
  }

  __device__ int64 position(int slot) const { return first + (slot / kQuad * leap + slot % kQuad); }
  __device__ bool has(int slot) const { return slot % kQuad < room - slot / kQuad * leap; }
};

template <class T>
struct Batch {
  Pack<T, kQuad> quads[kQuads];

  __device__ T& operator[](int slot) { return quads[slot / kQuad].elements[slot % kQuad]; }
  __device__ T operator[](int slot) const { return quads[slot / kQuad].elements[slot % kQuad]; }
};

// NVRTC may split a plain copy of a struct into one store for each element.
template <class T>
__device__ void store_quad(T* to, const Pack<T, kQuad>& quad) {
#ifdef __CUDA_ARCH__
  using Word = Conditional<sizeof(T) == 2, uint2, uint4>;
  constexpr int kWords = sizeof(T) * kQuad / sizeof(Word);
  const auto words = from_bytes<Pack<Word, kWords>>(quad);
  for (int i = 0; i < kWords; ++i) __stwb(reinterpret_cast<Word*>(to) + i, words.elements[i]);
#else
  *reinterpret_cast<Pack<T, kQuad>*>(to) = quad;
#endif
}

// Where a line is in an array, in elements.
struct Line {
  int64 start, stride;

  __device__ int64 at(int64 position) const { return start + position * stride; }

  // A slot beyond the end gets zero.
  template <class T>
  __device__ Batch<T> load(const T* array, const Slots& slots) const {
    Batch<T> batch = {};
    if (slots.room == 0) return batch;
    const T* const first = array + at(slots.first);
    if (has_whole_quads(first, slots)) {
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        if (!slots.has(quad * kQuad)) continue;
        batch.quads[quad] = *reinterpret_cast<const Pack<T, kQuad>*>(first + quad * slots.leap);
      }
    } else {
      each_element(first, slots, [&](int slot, const T* element) { batch[slot] = *element; });
    }
    return batch;
  }

  template <class T>
  __device__ void store(T* array, const Slots& slots, const Batch<T>& batch) const {
    if (slots.room == 0) return;
    T* const first = array + at(slots.first);
    if (has_whole_quads(first, slots)) {
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        if (!slots.has(quad * kQuad)) continue;
        store_quad(first + quad * slots.leap, batch.quads[quad]);
      }
    } else {
      each_element(first, slots, [&](int slot, T* element) { *element = batch[slot]; });
    }
  }

 private:
  // Increments one offset, because sixteen separate offsets would take 32 registers.
  template <class T, class Visit>
  __device__ void each_element(T* element, const Slots& slots, Visit visit) const {
    const int64 to_next_quad = (slots.leap - (kQuad - 1)) * stride;
    each_slot([&](int slot) {
      if (slots.has(slot)) visit(slot, element);
      element += slot % kQuad == kQuad - 1 ? to_next_quad : stride;
    });
  }

  template <class T>
  __device__ bool has_whole_quads(const T* first, const Slots& slots) const {
    return stride == 1 && slots.room % kQuad == 0 && is_aligned_for<Pack<T, kQuad>>(first);
  }
};

// A number for each of a member's quads.
template <class T>
struct PerQuad {
  T of[kQuads];

  __device__ PerQuad operator+(PerQuad other) const {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) other.of[quad] = of[quad] + other.of[quad];
    return other;
  }
};

// An exclusive scan of the quads' sums over the batch. Returns the batch's sum.
template <class T>
__device__ T scan_quads(const Team& team, PerQuad<T>& sums, T zero) {
  const auto scanned = team.scan(sums, PerQuad<T>{{zero, zero, zero, zero}});
  T total = zero;
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    sums.of[quad] = total + scanned.before.of[quad];
    total += scanned.total.of[quad];
  }
  return total;
}

// A sum whose error does not grow with the number of terms, since it keeps what each addition
// rounds away (Knuth's two-sum).
template <class T>
struct RunningSum {
  T rounded, error;

  __device__ explicit RunningSum(T start = 0) : rounded(start), error(0) {}

  __device__ void add(T term) {
    const T sum = rounded + term;
    if constexpr (kIsFloat<T>) {
      const T taken = sum - rounded;
      error += (rounded - (sum - taken)) + (term - taken);
    }
    rounded = sum;
  }

  // After an infinity the error is NaN, and is left out. So is a zero, which would change -0.
  __device__ T value() const {
    return error != 0 && error - error == 0 ? rounded + error : rounded;
  }
};

}  // namespace teams
