// A copy whose source is dense along one axis, the rows, and whose output is dense along another,
// the columns. Each tile is read along the first and written along the second, so that neighbouring
// threads always touch neighbouring elements.

namespace transposing {

struct Axis {
  int64 size, source_stride, out_stride;
};

// `tiles` gives where each tile starts in the source and in the output, and its first row and
// column. A block has kMaxThreads threads.
template <class From, class To, int kSide, class G>
KERNEL copy(IN_PLACE G tiles, Axis rows, Axis columns, const char* source, char* out) {
  using Index = typename G::Index;
  constexpr int kLines = kMaxThreads / kSide, kPasses = kSide / kLines;
  // The padding shifts each row by one bank, so that reading down a column has no bank conflicts.
  __shared__ To tile[kSide][kSide + (sizeof(To) < 4 ? 4 / sizeof(To) : 1)];
  const int lane = threadIdx.x % kSide, first_line = threadIdx.x / kSide;

#pragma unroll 1
  for (Index i = blockIdx.x; i < tiles.size; i += gridDim.x) {
    const auto at = tiles.places(i);
    const Index rows_left = static_cast<Index>(rows.size) - at.in[2];
    const Index columns_left = static_cast<Index>(columns.size) - at.in[3];

    // A thread issues all its loads before it uses any.
    From held[kPasses] = {};
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int column = first_line + pass * kLines;
      if (lane < rows_left && column < columns_left) {
        const Index within = lane * static_cast<Index>(rows.source_stride) +
                             column * static_cast<Index>(columns.source_stride);
        held[pass] = *reinterpret_cast<const From*>(source + (at.in[0] + within));
      }
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      tile[first_line + pass * kLines][lane] = convert<To>(held[pass]);
    }
    __syncthreads();

#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = first_line + pass * kLines;
      if (row < rows_left && lane < columns_left) {
        const Index within = row * static_cast<Index>(rows.out_stride) +
                             lane * static_cast<Index>(columns.out_stride);
        store(out, at.in[1] + within, tile[lane][row]);
      }
    }
    __syncthreads();
  }
}

}  // namespace transposing
