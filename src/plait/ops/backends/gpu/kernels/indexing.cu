// Reading by arrays of indices. `locate` checks every index and turns it into a byte offset, so
// nothing that touches data can stray (P3).

namespace indexing {

// A float is truncated. One that no int64 holds becomes an index that no axis has.
__device__ inline int64 whole_index(int64 index) { return index; }
__device__ inline int64 whole_index(uint64 index) { return index >> 63 ? kHighestInt64 : index; }
__device__ inline int64 whole_index(double index) {
  return fabs(index) < 0x1p63 ? static_cast<int64>(index) : kHighestInt64;
}

// Two words that start as zeros. The kernel works in them, which saves a second launch.
union Report {
  struct {
    uint64 from_end;  // how far the first bad index is from the end, so that zero can mean none
    uint64 finished_blocks;
  } running;
  struct {
    uint64 position_plus_one;
    uint64 index_bytes;
  } done;
};

// Whether this is the one thread that goes on after the whole grid has got here.
__device__ inline bool is_last_of_grid(uint64* finished_blocks) {
  __threadfence();
  __syncthreads();
  if (threadIdx.x != 0) return false;
  __threadfence();
  const bool is_last = atomicAdd(finished_blocks, uint64{1}) == gridDim.x - 1;
  __threadfence();
  return is_last;
}

template <class T>
KERNEL locate(IN_PLACE Geometry<1> geometry, Input indices, int64 lowest, int64 size, int64 stride,
              int64* offsets, int64 adds, Report* report) {
  uint64 from_end = 0;
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    int64 index = whole_index(value_of(indices.load<T>(geometry.places(i).in[0])));
    const bool is_bad = index < lowest || index >= size;
    if (index < 0) index += size;
    if (is_bad && from_end == 0) from_end = geometry.size - i;
    const int64 before = adds ? offsets[i] : 0;
    offsets[i] = is_bad || before == kBadOffset ? kBadOffset : before + index * stride;
  }
  if (from_end != 0) atomicMax(&report->running.from_end, from_end);

  if (!is_last_of_grid(&report->running.finished_blocks)) return;
  from_end = atomicAdd(&report->running.from_end, uint64{0});  // a plain read could be stale
  uint64 position_plus_one = 0, index_bytes = 0;
  if (from_end != 0) {
    const int64 position = geometry.size - from_end;
    const T index = indices.load<T>(geometry.places(position).in[0]);
    position_plus_one = position + 1;
    memcpy(&index_bytes, &index, sizeof(T));
  }
  report->done = {position_plus_one, index_bytes};
}

// `Word` is the unsigned integer as wide as an element.
template <class Word>
KERNEL gather(IN_PLACE Geometry<3> geometry, Input source, Input offsets, char* out) {
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    const int64 offset = offsets.load<int64>(at.in[1]);
    store<Word>(out, at.in[2], offset == kBadOffset ? 0 : source.load<Word>(at.in[0] + offset));
  }
}

}  // namespace indexing
