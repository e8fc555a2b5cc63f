// How work is spread over threads, and the arguments that `arguments.py` packs.
//
// Grids and blocks have one dimension. A kernel is right for a grid of any size, since it loops
// over the work that the grid does not cover.

constexpr int kMaxThreads = 256;

// The launch bound limits the registers so that a full block can launch, even with -G.
#define KERNEL __global__ void __launch_bounds__(kMaxThreads)

// For a large parameter, which the compiler may otherwise copy to the stack of every thread.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

// Grid-stride loops.
template <class Index = int64>
__device__ Index first_item() {
  return static_cast<Index>(blockIdx.x) * static_cast<Index>(blockDim.x) +
         static_cast<Index>(threadIdx.x);
}
template <class Index = int64>
__device__ Index item_step() {
  return static_cast<Index>(gridDim.x) * static_cast<Index>(blockDim.x);
}

template <class T>
__device__ void store(char* array, int64 offset, T element) {
  *reinterpret_cast<T*>(array + offset) = element;
}

// An array, or if the address is null, a scalar that is broadcast to every element.
struct Input {
  const char* address;
  struct {
    uint64 cells[2];  // only a complex128 fills both
  } scalar;

  template <class T>
  __device__ T load(int64 offset = 0) const {
    return address ? *reinterpret_cast<const T*>(address + offset) : from_bytes<T>(scalar);
  }
};

// Neighbouring elements that are moved by one instruction, or by several of 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T elements[kCount];
};

template <class T>
__device__ bool is_aligned_for(const void* address) {
  return reinterpret_cast<uint64>(address) % alignof(T) == 0;
}

template <class Index>
using UnsignedIndex = Conditional<sizeof(Index) == 4, uint32, uint64>;

// Divides an int32 or int64 that is not negative by multiplying (Granlund and Montgomery, 1994),
// since a GPU has no instruction for division.
template <class Index>
struct Divisor {
  UnsignedIndex<Index> multiplier, shift;

  __device__ Index quotient_of(Index dividend) const {
    const auto n = static_cast<UnsignedIndex<Index>>(dividend);
    if constexpr (sizeof(Index) == 4) {
      return static_cast<Index>((static_cast<uint32>(uint64{n} * multiplier >> 32) + n) >> shift);
    } else {
      return static_cast<Index>((__umul64hi(n, multiplier) + n) >> shift);
    }
  }
};

// The byte offset of one element in each of several arrays.
template <int kArrays, class Index>
struct Places {
  Index in[kArrays];
};

// The shape that several arrays share, with the strides of each. It has at most kRank axes.
template <int kArrayCount, int kMaxAxes, class IndexType>
struct Geometry {
  using Index = IndexType;
  using Word = UnsignedIndex<Index>;
  static constexpr int kArrays = kArrayCount;
  static constexpr int kRank = kMaxAxes;

  Index size;
  Index rank;  // at least 1

  // The last axis comes first. A position is divided by the size of each axis in turn, and each
  // quotient is the number of steps along the next axis. Each stored stride already subtracts the
  // full extent of the previous axis, so no remainders are needed. The sums may wrap around.
  struct {
    Word moves[kArrays];
    Divisor<Index> size;
  } axes[kRank];

  // `position` counts in row-major order.
  __device__ Places<kArrays, Index> places(Index position) const {
    Word sums[kArrays] = {};
    constexpr int kUnrolled [[maybe_unused]] = kRank <= 8 ? kRank : 1;
#pragma unroll kUnrolled
    for (int axis = 0; axis < kRank; ++axis) {
#pragma unroll
      for (int i = 0; i < kArrays; ++i)
        sums[i] += static_cast<Word>(position) * axes[axis].moves[i];
      if (axis + 1 == kRank || axis + 1 == rank) break;
      position = axes[axis].size.quotient_of(position);
    }
    Places<kArrays, Index> found;
#pragma unroll
    for (int i = 0; i < kArrays; ++i) found.in[i] = static_cast<Index>(sums[i]);
    return found;
  }
};

// The offset that `locate` gives a bad index.
constexpr int64 kBadOffset = kLowestInt64;
