// How work is spread over threads, and the arguments that `arguments.py` packs.
//
// A kernel is right for a grid of any size, and for a block of any size up to kMostThreads. Each of
// its parameters is a pointer, an int64, or a struct of those.

constexpr int kMostThreads = 256;
constexpr int kMostAxes = 64;

// The bound makes the compiler keep to the registers that such a block can have, even with -G.
#define KERNEL __global__ void __launch_bounds__(kMostThreads)

// For a large parameter, which the compiler may otherwise copy to the stack of every thread.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

// For loops that share out items among all the threads of the grid.
__device__ inline int64 first_item() { return int64{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64 item_step() { return int64{gridDim.x} * blockDim.x; }

template <class T>
__device__ void store(char* array, int64 offset, T element) {
  *reinterpret_cast<T*>(array + offset) = element;
}

// An array, or if there is no address, a scalar that stands for every element.
struct Input {
  const char* address;
  uint64 scalar;

  template <class T>
  __device__ T load(int64 offset = 0) const {
    return address ? *reinterpret_cast<const T*>(address + offset) : from_bytes<T>(scalar);
  }
};

// Where one element is in each of several arrays, in bytes.
template <int kArrays>
struct Places {
  int64 in[kArrays];
};

// The shape that several arrays share, with the strides of each.
template <int kArrays>
struct Geometry {
  int64 size;
  int64 rank;  // at least 1
  struct {
    int64 size;
    int64 strides[kArrays];
  } axes[kMostAxes];

  // `position` counts in row-major order.
  __device__ Places<kArrays> places(int64 position) const {
    Places<kArrays> found = {};
#pragma unroll 1  // there are few axes, and each division is a lot of code
    for (int axis = static_cast<int>(rank) - 1; axis >= 0; --axis) {
      // Division is slow, and the first axis, which is often the only one, needs none.
      const int64 rest = axis == 0 ? 0 : position / axes[axis].size;
      const int64 index = position - rest * axes[axis].size;
      for (int i = 0; i < kArrays; ++i) found.in[i] += index * axes[axis].strides[i];
      position = rest;
    }
    return found;
  }
};

// What `locate` leaves in place of an offset for a bad index.
constexpr int64 kBadOffset = kLowestInt64;
