// Convolution of float32, with consecutive output positions in the lanes of a register.
//
// The weights are broadcast from where they are. So they need no packed copy, which would have to
// be made again whenever they change. The buffers have a fixed size, and are on the stack.
#pragma once

#include "ops/backends/cpu/native/vector/taps.h"

namespace plait::vector {
namespace {

// A tile of sums, with its operands, fills the registers.
constexpr int kTileRows = kLanes == 16 ? 8 : 4, kTileRegisters = 3;
constexpr int64_t kTile = kTileRegisters * kLanes;  // positions

// Terms that are unfolded at a time: 64 channels of a 3 x 3 kernel, or 108 KB for a tile.
constexpr int64_t kMostDepth = 576;

// With fewer terms, several tiles are unfolded at once, while they fit the first-level cache.
constexpr int64_t kCachedRegisters = (24 << 10) / sizeof(Values);

// The starts of a tile's rows. Those beyond the last row repeat it, and their sums are dropped.
struct TileRows {
  TileRows(const float* first, int64_t pitch, int64_t count) {
    for (int row = 0; row < kTileRows; ++row) at[row] = first + smaller(row, count - 1) * pitch;
  }

  const float* at[kTileRows];
};

// The length of the fewest nearly equal parts of `size` that are at most `most` long.
constexpr int64_t even_part(int64_t size, int64_t most) {
  return (size - 1) / ((size - 1) / most + 1) + 1;
}

inline Values load_some(const float* from, int64_t count) {
  if (count < kLanes) return Floats::load(from, static_cast<int>(count));
  return Whole<float, 1>{0}.load(from).registers[0];
}

inline void store_some(float* to, int64_t count, Values values) {
  if (count < kLanes) return Floats::store(to, static_cast<int>(count), values);
  __builtin_memcpy(to, &values, sizeof values);
}

typedef float Four __attribute__((vector_size(16)));

inline float total_of(Values values) {
  Four parts[kLanes / 4];
  __builtin_memcpy(parts, &values, sizeof values);
  for (int i = 1; i < kLanes / 4; ++i) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

using TileSums = Values[kTileRows][kTileRegisters];

// Sums the products of each row with each of `kCount` columns, which have `depth` registers each.
// A row's terms are consecutive, or with `kIsStrided`, `pitch` apart. Otherwise that is the
// distance between rows. The next tile's are prefetched, since weights are often not in any cache.
template <bool kIsStrided, int kCount>
[[gnu::noinline]] void multiply_tile(const TileRows& rows, int64_t pitch, const Values* columns,
                                     int64_t depth, TileSums& out) {
  constexpr int64_t kLine = 64 / sizeof(float);
  Values sums[kTileRows][kCount] = {};
  for (int64_t k = 0; k < depth; ++k) {
    const int64_t at = kIsStrided ? k * pitch : k;
    if (kIsStrided) {
      __builtin_prefetch(rows.at[0] + at + 2 * kLine, 0, 2);
    } else if (k % kLine == 0) {
      for (const float* row : rows.at) __builtin_prefetch(row + at + kTileRows * pitch, 0, 2);
    }
    Values terms[kCount];
#pragma GCC unroll 3
    for (int i = 0; i < kCount; ++i) terms[i] = columns[i * depth + k];
#pragma GCC unroll 8
    for (int row = 0; row < kTileRows; ++row) {
      const Values factor = Floats::filled(rows.at[row][at]);
#pragma GCC unroll 3
      for (int i = 0; i < kCount; ++i) {
        sums[row][i] = Floats::multiply_add(factor, terms[i], sums[row][i]);
      }
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kTileRows; ++row) {
#pragma GCC unroll 3
    for (int i = 0; i < kCount; ++i) out[row][i] = sums[row][i];
  }
}

// For as many columns as `positions` need, up to a whole tile.
template <bool kIsStrided>
void multiply_tile(const TileRows& rows, int64_t pitch, const Values* columns, int64_t depth,
                   int64_t positions, TileSums& out) {
  if (positions > 2 * kLanes) return multiply_tile<kIsStrided, 3>(rows, pitch, columns, depth, out);
  if (positions > kLanes) return multiply_tile<kIsStrided, 2>(rows, pitch, columns, depth, out);
  multiply_tile<kIsStrided, 1>(rows, pitch, columns, depth, out);
}

// As `multiply_tile` for one position, whose terms are consecutive. It sets that `lane` of `out`.
inline void multiply_column(const TileRows& rows, const float* column, int64_t depth, int lane,
                            TileSums& out) {
  Values sums[kTileRows] = {};
  for (int64_t k = 0; k < depth; k += kLanes) {
    const Values terms = load_some(column + k, depth - k);
#pragma GCC unroll 8
    for (int row = 0; row < kTileRows; ++row) {
      sums[row] = Floats::multiply_add(load_some(rows.at[row] + k, depth - k), terms, sums[row]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kTileRows; ++row) out[row][0][lane] = total_of(sums[row]);
}

// A copy of its part of the work, which stores to the output then cannot force to be read again.
class Epilogue {
 public:
  explicit Epilogue(const ConvolutionWork& work)
      : lowest_(Floats::filled(work.lowest)),
        highest_(Floats::filled(work.highest)),
        scale_(work.scale),
        bias_(work.bias),
        residual_(work.residual) {}

  // A function of a filter's sums, and of `load`, which reads their place in an array.
  auto of(int64_t filter) const {
    const Values scale = Floats::filled(scale_ ? scale_[filter] : 1);
    const Values bias = Floats::filled(bias_ ? bias_[filter] : 0);
    return [=, this](Values sum, auto load) {
      sum = Floats::multiply_add(sum, scale, bias);
      if (residual_) sum += load(residual_);
      return Floats::lesser(highest_, Floats::greater(lowest_, sum));
    };
  }

 private:
  Values lowest_, highest_;
  const float *scale_, *bias_, *residual_;
};

// Writes a tile's sums. They may be one of several parts, of which the last gets the epilogue.
[[gnu::always_inline]] inline void store_tile(const ConvolutionWork& work, const TileSums& sums,
                                              Range filters, int64_t position, int64_t count,
                                              bool is_first, bool is_last) {
  const Epilogue epilogue(work);
  float* const out = work.out;
  const int64_t pitch = work.window.positions;
  for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
    const auto finish = epilogue.of(filter);
#pragma GCC unroll 3
    for (int i = 0; i < kTileRegisters; ++i) {
      const int64_t at = filter * pitch + position + i * kLanes, left = count - i * kLanes;
      if (left <= 0) break;
      const auto load = [=](const float* array) { return load_some(array + at, left); };
      Values sum = sums[filter - filters.begin][i];
      if (!is_first) sum += load(out);
      __builtin_prefetch(out + at + 2 * kTile, 1);  // a fifth faster for a large 1 x 1 layer
      store_some(out + at, left, is_last ? finish(sum, load) : sum);
    }
  }
}

// Unfolds one register, given its pieces. The last two are the distances between its terms.
void unfold(auto taps, const WindowShape& window, const Piece* next, const float* data,
            int64_t channels, Values* terms, int64_t per_tap, int64_t per_channel) {
  const int64_t plane = window.plane;
  for (const Values* const end = terms + window.taps * per_tap; terms != end; terms += per_tap) {
    Piece piece = *next++;
    for (int64_t channel = 0; channel < channels; ++channel) {
      terms[channel * per_channel] = taps.read(data + channel * plane, piece);
    }
    while (!piece.ends_tap) {
      piece = *next++;
      for (int64_t channel = 0; channel < channels; ++channel) {
        Values& term = terms[channel * per_channel];
        term = merged(term, taps.read(data + channel * plane, piece));
      }
    }
  }
}

[[gnu::noinline]] void unfold(const WindowShape& window, int64_t position, const float* data,
                              int64_t channels, Values* terms) {
  with_taps(window, [&](auto taps) {
    Piece pieces[kMostPieces];
    // The processor does not follow a stream for each channel.
    const float* const ahead = data + taps.list(position, pieces)[-1].offset + 2 * kTile;
    for (int64_t channel = 0; channel < channels; ++channel) {
      __builtin_prefetch(ahead + channel * window.plane, 0, 2);
    }
    const int64_t most = window.plane % 256 ? channels : kPlanes;
    for (int64_t first = 0; first < channels; first += most) {
      unfold(taps, window, pieces, data + first * window.plane, smaller(most, channels - first),
             terms + first * window.taps, 1, window.taps);
    }
  });
}

// `unfold` for each register of `positions`, if the window is a single element of the same place.
inline void copy_columns(const float* data, int64_t plane, int64_t channels, Range positions,
                         Values* columns) {
  const int64_t count = positions.end - positions.begin;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float* const row = data + channel * plane + positions.begin;
    Values* term = columns + channel;
    for (int64_t at = 0; at < count; at += kLanes, term += channels) {
      *term = load_some(row + at, count - at);
      __builtin_prefetch(row + count + at, 0, 2);
    }
  }
}

// Unfolds a few registers of positions at a time, and multiplies them by all the `filters`.
void convolve(const ConvolutionWork& work, Range filters, Range positions) {
  const WindowShape& window = work.window;
  const int64_t all_depth = work.channels * window.taps;
  const int64_t block = even_part(work.channels, kMostDepth / window.taps);
  const int64_t cached_tiles = kCachedRegisters / (block * window.taps * kTileRegisters);
  const int64_t span = (cached_tiles ? cached_tiles : 1) * kTile;

  // A 7 x 7 image is three registers and one position, which would add a third to the work.
  int64_t left_over = positions.end % kLanes;
  if (left_over > kLanes / 4 || all_depth < 4 * kLanes) left_over = 0;
  const int64_t end = positions.end - left_over;

  Values columns[kMostDepth * kTileRegisters];
  alignas(Values) float singles[kMostLeftOver][kMostDepth];
  TileSums sums = {};
  int64_t start = positions.begin;
  do {
    const int64_t stop = smaller(start + span, end), single_count = stop == end ? left_over : 0;
    for (int64_t channel = 0; channel < work.channels; channel += block) {
      const int64_t channels = smaller(block, work.channels - channel);
      const int64_t depth = channels * window.taps;
      const bool is_first = channel == 0, is_last = channel + channels == work.channels;
      const float* const data = work.data + channel * window.plane;
      if (single_count) unfold(window, end, data, channels, columns);
      for (int lane = 0; lane < single_count; ++lane) {
        for (int64_t k = 0; k < depth; ++k) singles[lane][k] = columns[k][lane];
      }
      if (window.is_pointwise) copy_columns(data, window.plane, channels, {start, stop}, columns);
      for (int64_t at = start; at < stop && !window.is_pointwise; at += kLanes) {
        unfold(window, at, data, channels, columns + (at - start) / kLanes * depth);
      }
      for (int64_t filter = filters.begin; filter < filters.end; filter += kTileRows) {
        const Range some{filter, smaller(filter + kTileRows, filters.end)};
        const TileRows rows(work.weight + filter * all_depth + channel * window.taps, all_depth,
                            some.end - filter);
        for (int64_t at = start; at < stop; at += kTile) {
          multiply_tile<false>(rows, all_depth, columns + (at - start) / kLanes * depth, depth,
                               stop - at, sums);
          if (stop - at >= kTile && is_first && is_last) {  // the usual case has fewer branches
            store_tile(work, sums, some, at, kTile, true, true);
          } else {
            store_tile(work, sums, some, at, stop - at, is_first, is_last);
          }
        }
        for (int lane = 0; lane < single_count; ++lane) {
          multiply_column(rows, singles[lane], depth, lane, sums);
        }
        if (single_count) store_tile(work, sums, some, end, single_count, is_first, is_last);
      }
    }
    start = stop;
  } while (start < end);
}

}  // namespace
}  // namespace plait::vector
