// How the lines of an (outer, length, inner) array are shared among blocks. `tiling.py` chooses.
//
// A block works on one tile at a time, with a team for each line of it. Neighbouring threads read
// neighbouring memory: they are in one team if inner is 1, and in neighbouring teams if not. When
// lines are few and long, they are cut into segments, each of which is in a tile of its own.
#include "lines.cuh"

namespace teams {

// One thread's part in one tile.
struct Share {
  Team team;
  bool has_line;  // if not, the thread only takes part in barriers
  int64 outer, column, inner;
  int64 segment, begin, end;  // the same in the whole block
  int64 group;                // the same for all the tiles that cover the same lines

  // This thread's line, in an array whose middle axis has that length.
  __device__ Line line(int64 length) const { return {outer * length * inner + column, inner}; }

  __device__ bool leads() const { return has_line && team.rank == 0; }

  __device__ int batch_length() const { return team.size * kSlots; }

  __device__ Slots slots(int64 start, int64 stop) const {
    return Slots(team, start, has_line ? stop : 0);
  }

  // Calls `visit(slots)` equally often in every thread of the block.
  template <class Visit>
  __device__ void each_batch(Visit visit) const {
#pragma unroll 1
    for (int64 start = begin; start < end; start += batch_length()) visit(slots(start, end));
  }

  // Calls `visit` with this member's share of the first `count` summaries of its line, which has
  // one for each of `segments`.
  template <class Summary, class Visit>
  __device__ void each_summary(const Summary* summaries, int64 segments, int64 count,
                               Visit visit) const {
    if (!has_line) return;
    const Line own = line(segments);
    constexpr int kTogether = sizeof(Summary) <= 4 ? 16 : 8;  // loads that are in flight
#pragma unroll 1
    for (int first = team.rank; first < count; first += kTogether * team.size) {
      Summary loaded[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        loaded[i] = summaries[own.at(lesser(first + i * team.size, count - 1))];
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        if (first + i * team.size < count) visit(loaded[i]);
      }
    }
  }
};

struct Tiling {
  int64 outer, length, inner;
  int64 depth, span, width;  // the shape of a tile
  int64 segments, strips;    // how many tiles there are along the last two axes
  int64 tiles, team;
  Divisor<int64> by_segments, by_strips;
  Divisor<int32> by_team, by_width;

  template <class Work>
  __device__ void each_tile(Work work) const {
    const int thread = threadIdx.x, size = static_cast<int>(team), across = static_cast<int>(width);
    const int row = by_width.quotient_of(thread), layer = by_team.quotient_of(row);
    const bool is_in_no_team = across > 1 && layer >= depth;

    Share share;
    share.team = {is_in_no_team ? size : row - layer * size, size, across};
    share.inner = inner;
    for (int64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      const int64 band = by_strips.quotient_of(tile), strip = tile - band * strips;
      const int64 slab = by_segments.quotient_of(band);
      share.outer = slab * depth + layer;
      share.column = strip * width + (thread - row * across);
      share.has_line = layer < depth && share.outer < outer && share.column < inner;
      share.segment = band - slab * segments;
      share.begin = share.segment * span;
      share.end = lesser(share.begin + span, length);
      share.group = slab * strips + strip;
      work(share);
    }
  }
};

}  // namespace teams
