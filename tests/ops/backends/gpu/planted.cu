// Kernels that are wrong on purpose, to show that the shim notices.

KERNEL overread(int64* words, int64 count) {
  if (first_item() == 0) words[0] = words[count];
}

KERNEL misaligned(int64* words, int64) { *reinterpret_cast<Pack<int64, 2>*>(words + 1) = {}; }

KERNEL shared_overflow(int64* words, int64 count) {
  __shared__ int64 shared[4];
  shared[threadIdx.x] = count;
  words[0] = shared[0];
}

KERNEL divergent_barrier(int64*, int64 count) {
  if (threadIdx.x < count) __syncthreads();
}

KERNEL missing_barrier(int64* words, int64 count) {
  __shared__ int64 shared;
  if (threadIdx.x == 0) shared = count;
  if (threadIdx.x < count) words[threadIdx.x] = shared;
}
