// A *team* is a group of threads in a block that reduce or scan together. The order in which their
// values are combined depends only on the team's size.

namespace teams {

constexpr int kLanes = 32;
constexpr uint32 kAllLanes = 0xFFFFFFFF;

// Applies `move`, a shuffle, to each 32-bit word of a value.
template <class Value, class Move>
__device__ Value shuffled(Value value, Move move) {
  constexpr int kWords = (sizeof(Value) + 3) / 4;
  uint32 words[kWords] = {};
  memcpy(words, &value, sizeof(Value));
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[i] = move(words[i]);
  memcpy(&value, words, sizeof(Value));
  return value;
}

// Reduces over each aligned group of `lanes`, which is a power of two.
template <class Value, class Combine>
__device__ Value reduce_lanes(Value value, int lanes, Combine combine) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    const auto move = [=](uint32 word) { return __shfl_xor_sync(kAllLanes, word, distance); };
    value = combine(value, shuffled(value, move));
  }
  return value;
}

template <class Value>
struct Scanned {
  Value before;  // the sum over the members of lower rank
  Value total;
};

// A block consists of whole warps, and all its teams have the same size and spacing. All its
// threads must make each call together. With a spacing of 1, the size is a power of two.
struct Team {
  int rank;  // equal to `size` in a thread that is in no team
  int size;
  int spacing;  // from one member's thread to the next one's

  // Every member gets the result. `combine` must be commutative.
  template <class Value, class Combine>
  __device__ Value reduce(Value value, Combine combine) const {
    __shared__ Value values[kMaxThreads];
    const int thread = threadIdx.x;
    if (size == 1) return value;
    if (spacing == 1) {
      value = reduce_lanes(value, size < kLanes ? size : kLanes, combine);
      if (size <= kLanes) return value;
      if (thread % kLanes == 0) values[thread / kLanes] = value;
      __syncthreads();
      const int warps = size / kLanes;
      value = reduce_lanes(values[(thread - rank) / kLanes + (rank & (warps - 1))], warps, combine);
    } else {
      values[thread] = value;
      __syncthreads();
      for (int left = size; left > 1;) {
        const int half = (left + 1) / 2;
        if (rank + half < left) {
          values[thread] = combine(values[thread], values[thread + half * spacing]);
        }
        left = half;
        __syncthreads();
      }
      if (rank < size) value = values[thread - rank * spacing];
    }
    __syncthreads();  // the next call may overwrite `values`
    return value;
  }

  template <class Value>
  __device__ Value sum(Value value) const {
    return reduce(value, [](Value a, Value b) { return a + b; });
  }

  // It never subtracts, so an infinity does not spoil the sums before it.
  template <class Value>
  __device__ Scanned<Value> scan(Value value, Value zero) const {
    __shared__ Value values[kMaxThreads];
    if (size == 1) return {zero, value};
    return spacing == 1 ? scan_neighbours(value, zero, values) : scan_spaced(value, zero, values);
  }

 private:
  template <class Value>
  __device__ Scanned<Value> scan_neighbours(Value value, Value zero, Value* of_warps) const {
    const int lanes = size < kLanes ? size : kLanes, lane = rank & (lanes - 1);
    const auto from_below = [&](int distance) {
      const auto move = [=](uint32 word) { return __shfl_up_sync(kAllLanes, word, distance); };
      const Value found = shuffled(value, move);
      return lane >= distance ? found : zero;
    };
    for (int distance = 1; distance < lanes; distance *= 2) value = from_below(distance) + value;
    const Value before = from_below(1);
    if (size <= kLanes) {
      const auto move = [=](uint32 word) { return __shfl_sync(kAllLanes, word, lanes - 1, lanes); };
      return {before, shuffled(value, move)};
    }

    const int thread = threadIdx.x;
    if (lane == kLanes - 1) of_warps[thread / kLanes] = value;
    __syncthreads();
    Scanned<Value> result = {zero, zero};
    for (int warp = 0; warp < size / kLanes; ++warp) {
      if (warp == rank / kLanes) result.before = result.total + before;
      result.total = result.total + of_warps[(thread - rank) / kLanes + warp];
    }
    __syncthreads();
    return result;
  }

  template <class Value>
  __device__ Scanned<Value> scan_spaced(Value value, Value zero, Value* values) const {
    const int thread = threadIdx.x;
    values[thread] = value;
    __syncthreads();
    for (int distance = 1; distance < size; distance *= 2) {
      if (distance <= rank && rank < size) value = values[thread - distance * spacing] + value;
      __syncthreads();
      values[thread] = value;
      __syncthreads();
    }
    Scanned<Value> result = {zero, zero};
    if (rank < size) result.total = values[thread + (size - 1 - rank) * spacing];
    if (0 < rank && rank < size) result.before = values[thread - spacing];
    __syncthreads();
    return result;
  }
};

// Whether this block is the last of `blocks` to arrive. If so, it sees everything that the others
// wrote earlier, and `arrivals` is reset to zero. All the threads of a block must call it together.
__device__ inline bool is_last_block(uint32* arrivals, int64 blocks) {
  __shared__ bool is_last;
  __syncthreads();
  if (blocks == 1) return true;
  if (threadIdx.x == 0) {
    // Between the barriers, one thread's fences order the accesses of the whole block.
    __threadfence();
    is_last = atomicAdd(arrivals, 1u) == blocks - 1;
    if (is_last) atomicExch(arrivals, 0u);
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

}  // namespace teams
