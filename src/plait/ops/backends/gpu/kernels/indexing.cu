// Gathering. `locate` checks every index and turns it into a byte offset, so the kernels that
// access data cannot go out of bounds (P3).
#include "teams.cuh"

namespace indexing {

constexpr int kMaxLookups = 8;

// A float index is truncated. One that does not fit an int64 becomes an out-of-range index.
template <class T>
__device__ int64 whole_index(T element) {
  const auto index = value_of(element);
  if constexpr (kIsFloat<T>) {
    return fabs(index) < 0x1p63f ? static_cast<int64>(index) : kHighestInt64;
  } else if constexpr (kIsSame<T, uint64>) {
    return index >> 63 ? kHighestInt64 : static_cast<int64>(index);
  } else {
    return index;
  }
}

// An error report in host memory. Only one thread writes it, and only after a bad index.
struct Report {
  uint64 position_plus_one, index_bytes;
};

// The indices for one axis.
struct Lookup {
  Input indices;
  int64 lowest, size, stride;
  Report* report;
};

// Arrays of indices with one dtype and one layout, whose offsets add up.
struct Lookups {
  int64 count;
  int64 adds;  // whether they add to the offsets that are already there
  Lookup of_axis[kMaxLookups];
};

// These are zero before and after each launch.
struct Counters {
  uint64 from_end[kMaxLookups];  // how far the first bad index is from the end, or 0 for none
  uint32 arrivals;
};

// The indices are the first array of the geometry. Calls `use(places, offset)` for each position.
template <class T, class G, class Use>
__device__ void find_offsets(const G& geometry, const Lookups& lookups, Counters* counters,
                             int64* offsets, Use use) {
  using Index = typename G::Index;
  for (Index i = first_item<Index>(); i < geometry.size; i += item_step<Index>()) {
    const auto at = geometry.places(i);
    int64 offset = lookups.adds ? offsets[i] : 0;
    for (int axis = 0; axis < lookups.count; ++axis) {
      const Lookup& lookup = lookups.of_axis[axis];
      const int64 index = whole_index(lookup.indices.load<T>(at.in[0]));
      if (index < lookup.lowest || index >= lookup.size) {
        atomicMax(&counters->from_end[axis], static_cast<uint64>(geometry.size - i));
        offset = kBadOffset;
      } else if (offset != kBadOffset) {
        offset += (index < 0 ? index + lookup.size : index) * lookup.stride;
      }
    }
    offsets[i] = offset;
    use(at, offset);
  }

  if (!teams::is_last_block(&counters->arrivals, gridDim.x) || threadIdx.x >= lookups.count) return;
  const uint64 from_end = atomicExch(&counters->from_end[threadIdx.x], uint64{0});
  if (from_end == 0) return;
  const Lookup& lookup = lookups.of_axis[threadIdx.x];
  const Index position = geometry.size - static_cast<Index>(from_end);
  const T index = lookup.indices.load<T>(geometry.places(position).in[0]);
  uint64 index_bytes = 0;
  memcpy(&index_bytes, &index, sizeof(T));
  lookup.report->index_bytes = index_bytes;
  lookup.report->position_plus_one = position + 1;
}

template <class T, class G>
KERNEL locate(IN_PLACE G geometry, IN_PLACE Lookups lookups, Counters* counters, int64* offsets) {
  find_offsets<T>(geometry, lookups, counters, offsets, [](const auto&, int64) {});
}

// `Word` is the unsigned integer as wide as an element.
template <class Word>
__device__ Word element_at(Input source, int64 place, int64 offset) {
  return offset == kBadOffset ? Word{} : source.load<Word>(place + offset);
}

// `locate` and `gather` in one launch. The geometry is that of the indices, the source and `out`.
template <class T, class Word, class G>
KERNEL locate_and_gather(IN_PLACE G geometry, IN_PLACE Lookups lookups, Counters* counters,
                         int64* offsets, Input source, char* out) {
  find_offsets<T>(geometry, lookups, counters, offsets, [&](const auto& at, int64 offset) {
    store(out, at.in[2], element_at<Word>(source, at.in[1], offset));
  });
}

// With `in_packs`, each position of the geometry stands for 16 contiguous bytes.
template <class Word, class G>
KERNEL gather(IN_PLACE G geometry, int64 in_packs, Input source, Input offsets, char* out) {
  using Index = typename G::Index;
  using Bytes = Pack<uint64, 2>;
  const int bytes = in_packs ? sizeof(Bytes) : sizeof(Word);
  for (Index i = first_item<Index>(); i < geometry.size; i += item_step<Index>()) {
    const auto at = geometry.places(i);
    const int64 offset = offsets.load<int64>(at.in[1]);
    if (in_packs && offset != kBadOffset) {
      const char* const from = source.address + (at.in[0] + offset);
      if (is_aligned_for<Bytes>(from) && is_aligned_for<Bytes>(out + at.in[2])) {
        store(out, at.in[2], *reinterpret_cast<const Bytes*>(from));
        continue;
      }
    }
    for (int64 byte = 0; byte < bytes; byte += sizeof(Word)) {
      store(out, at.in[2] + byte, element_at<Word>(source, at.in[0] + byte, offset));
    }
  }
}

}  // namespace indexing
