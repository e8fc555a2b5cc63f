// For CuPy's hand-written kernels, which use grids and blocks of three dimensions, and let some
// threads return while others go on to a barrier. The stand-in driver allows neither. So the launch
// is flattened, and its true shape comes as a first parameter.
#pragma once

namespace {

struct Triple {
  unsigned x, y, z;

  Triple position_of(unsigned flat) const { return {flat % x, flat / x % y, flat / x / y}; }
};

struct TrueShape {
  Triple grid, block;
} true_shape;

unsigned barriers_passed[cuda_on_host::kMaxThreads], threads_returned, last_barrier;

void pass_barrier() {
  ++barriers_passed[threadIdx.x];
  __syncthreads();
}

template <auto kernel>
struct Flattened;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Flattened<kernel> {
  // A thread that has returned keeps passing barriers until the last one has returned too.
  static void run(TrueShape shape, Parameters... parameters) {
    unsigned& passed = barriers_passed[threadIdx.x];
    true_shape = shape;
    passed = threads_returned = last_barrier = 0;
    pass_barrier();
    kernel(parameters...);
    if (++threads_returned == blockDim.x) last_barrier = passed + 1;
    do pass_barrier();
    while (passed != last_barrier);
  }
};

}  // namespace

#undef __syncthreads
#define __syncthreads pass_barrier
#define threadIdx true_shape.block.position_of(threadIdx.x)
#define blockIdx true_shape.grid.position_of(blockIdx.x)
#define blockDim true_shape.block
#define gridDim true_shape.grid
