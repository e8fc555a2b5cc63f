// Depthwise convolution and its gradients. Each filter reads only its own channel, so nothing is
// gained by unfolding. A tile is one register of positions in each of several channels.
#pragma once

#include "ops/backends/cpu/native/vector/convolution.h"

namespace plait::vector {
namespace {

static_assert(kTileRows <= kPlanes);

// Lists the pieces of as many registers as fit, and calls `visit(taps, pieces, some channels, those
// positions)` for each tile's channels.
void for_each_strip(const WindowShape& window, Range channels, Range positions, auto visit) {
  with_taps(window, [&](auto taps) {
    Piece pieces[2 * kMostPieces];
    for (int64_t start = positions.begin, stop = start; start < positions.end; start = stop) {
      for (Piece* end = pieces; stop < positions.end && end <= pieces + kMostPieces;) {
        end = taps.list(stop, end);
        stop = smaller(stop + kLanes, positions.end);
      }
      for (int64_t first = channels.begin; first < channels.end; first += kTileRows) {
        const Range some{first, smaller(first + kTileRows, channels.end)};
        visit(taps, static_cast<const Piece*>(pieces), some, Range{start, stop});
      }
    }
  });
}

inline TileRows rows_of(const float* array, int64_t pitch, Range some) {
  return {array + some.begin * pitch, pitch, some.end - some.begin};
}

// A tile's weights, with those of one tap side by side, so that one pointer reaches them all.
struct TileWeights {
  TileWeights(const float* weight, int64_t taps, Range some) {
    const TileRows rows = rows_of(weight, taps, some);
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int row = 0; row < kTileRows; ++row) at[tap][row] = rows.at[row][tap];
    }
  }

  float at[kMostTaps][kTileRows];
};

// Reads one tap of each plane, and moves `piece` on to the next tap.
[[gnu::always_inline]] inline void read_tap(auto taps, const TileRows& planes, const Piece*& piece,
                                            Values (&terms)[kTileRows]) {
#pragma GCC unroll 8
  for (int row = 0; row < kTileRows; ++row) terms[row] = taps.read(planes.at[row], *piece);
  while (!piece++->ends_tap) {
#pragma GCC unroll 8
    for (int row = 0; row < kTileRows; ++row) {
      terms[row] = merged(terms[row], taps.read(planes.at[row], *piece));
    }
  }
}

void depthwise(const ConvolutionWork& work, Range channels, Range positions) {
  const WindowShape& window = work.window;
  const auto visit = [&](auto taps, const Piece* piece, Range some, Range run) {
    const TileRows planes = rows_of(work.data, window.plane, some);
    const TileWeights weights(work.weight, window.taps, some);
    for (int64_t at = run.begin; at < run.end; at += kLanes) {
      Values sums[kTileRows] = {}, terms[kTileRows];
      for (int64_t tap = 0; tap < window.taps; ++tap) {
        read_tap(taps, planes, piece, terms);
#pragma GCC unroll 8
        for (int row = 0; row < kTileRows; ++row) {
          const Values weight = Floats::filled(weights.at[tap][row]);
          sums[row] = Floats::multiply_add(weight, terms[row], sums[row]);
        }
      }
      TileSums tile;
#pragma GCC unroll 8
      for (int row = 0; row < kTileRows; ++row) tile[row][0] = sums[row];
      store_tile(work, tile, some, at, smaller(run.end - at, kLanes), true, true);
    }
  };
  for_each_strip(window, channels, positions, visit);
}

// The usual window, 3 x 3 with one stride and no dilation. It walks down a band of one channel with
// the weights and the shared rows in registers, and so needs a third of the loads.
template <int kStride>
void depthwise_bands(const ConvolutionWork& work, Range channels, Range rows) {
  const WindowShape window = work.window;
  const Taps<kStride> taps(window);
  const Epilogue epilogue(work);
  const int64_t height = window.height.input, width = window.width.input;
  const int64_t columns = window.width.output;
  float* const out = work.out;
  for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
    const float* const plane = work.data + channel * window.plane;
    const auto finish = epilogue.of(channel);
    Values weights[9];
#pragma GCC unroll 9
    for (int i = 0; i < 9; ++i) weights[i] = Floats::filled(work.weight[9 * channel + i]);
    for (int64_t top = rows.begin; top < rows.end; top += kBand) {
      const int64_t bottom = smaller(top + kBand, rows.end);
      const float* ahead = plane + (top + kBand) * kStride * width;
      const float* next_band = out + channel * window.positions + bottom * columns;
      for (int64_t first = 0; first < columns; first += kLanes) {
        const int64_t count = smaller(kLanes, columns - first);
        const Piece pieces[] = {taps.in_row(0, first, count), taps.in_row(1, first, count),
                                taps.in_row(2, first, count)};
        int64_t y = top * kStride - window.height.pad;
        Values terms[9] = {};
        const auto move_down = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 6
          for (int i = 0; i < 6; ++i) terms[i] = terms[i + 3];
          const bool is_inside = y >= 0 && y < height;
#pragma GCC unroll 3
          for (int k = 0; k < 3; ++k) {
            terms[6 + k] = is_inside ? taps.read(plane + y * width, pieces[k]) : Values{};
          }
          ++y;
        };
        for (int i = kStride; i < 3; ++i) move_down();
        for (int64_t row = top; row < bottom; ++row, next_band += kLanes) {
          __builtin_prefetch(next_band, 1);
          for (int i = 0; i < kStride; ++i) move_down();
          for (int i = 0; i < kStride * kStride; ++i, ahead += kLanes) __builtin_prefetch(ahead);
          Values sum = weights[0] * terms[0];
#pragma GCC unroll 8
          for (int i = 1; i < 9; ++i) sum = Floats::multiply_add(weights[i], terms[i], sum);
          const int64_t at = channel * window.positions + row * columns + first;
          const auto load = [=](const float* array) { return load_some(array + at, count); };
          store_some(out + at, count, finish(sum, load));
        }
      }
    }
  }
}

void depthwise_by_rows(const ConvolutionWork& work, Range channels, Range rows) {
  (work.window.width.stride == 1 ? depthwise_bands<1> : depthwise_bands<2>)(work, channels, rows);
}

void depthwise_backward_data(const GradientWork& work, Range channels) {
  const WindowShape& window = work.window;
  const auto visit = [&](auto taps, const Piece* next, Range some, Range run) {
    const TileRows heads = rows_of(work.head, window.positions, some);
    const TileWeights weights(work.other, window.taps, some);
    const int64_t count = some.end - some.begin;
    float* const out = work.out + some.begin * window.plane;
    for (int64_t at = run.begin; at < run.end; at += kLanes) {
      Values head[kTileRows];
      for (int row = 0; row < count; ++row) head[row] = load_some(heads.at[row] + at, run.end - at);
      for (int64_t tap = 0; tap < window.taps; tap += next++->ends_tap) {
        taps.add(out, count, Piece(*next),
                 [&](int row) { return head[row] * weights.at[tap][row]; });
      }
    }
  };
  for_each_strip(window, channels, {0, window.positions}, visit);
}

void depthwise_backward_weight(const GradientWork& work, Range channels, Range positions) {
  const WindowShape& window = work.window;
  const auto visit = [&](auto taps, const Piece* pieces, Range some, Range run) {
    Values sums[kMostTaps][kTileRows];
    __builtin_memset(sums, 0, window.taps * sizeof sums[0]);
    for (int64_t image = 0; image < work.images; ++image) {
      const TileRows planes = rows_of(work.other + image * work.per_image, window.plane, some);
      const TileRows heads = rows_of(work.head + image * work.per_head, window.positions, some);
      const Piece* piece = pieces;
      for (int64_t at = run.begin; at < run.end; at += kLanes) {
        Values head[kTileRows], terms[kTileRows];
#pragma GCC unroll 8
        for (int row = 0; row < kTileRows; ++row) {
          head[row] = load_some(heads.at[row] + at, run.end - at);
        }
        for (int64_t tap = 0; tap < window.taps; ++tap) {
          read_tap(taps, planes, piece, terms);
#pragma GCC unroll 8
          for (int row = 0; row < kTileRows; ++row) {
            sums[tap][row] = Floats::multiply_add(head[row], terms[row], sums[tap][row]);
          }
        }
      }
    }
    for (int64_t channel = some.begin; channel < some.end; ++channel) {
      for (int64_t tap = 0; tap < window.taps; ++tap) {
        work.out[channel * window.taps + tap] += total_of(sums[tap][channel - some.begin]);
      }
    }
  };
  for_each_strip(window, channels, positions, visit);
}

}  // namespace
}  // namespace plait::vector
