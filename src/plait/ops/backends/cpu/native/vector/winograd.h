// A 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), which takes 16 products for a block of 2 x 2
// outputs in place of 36. A lane is a block. Its only constants are 1 and 1/2, so it rounds about
// as well as the direct sum. An input reaches only the outputs whose windows cover it.
#pragma once

#include "ops/backends/cpu/native/vector/convolution.h"

namespace plait::vector {
namespace {

constexpr int kProducts = 16;
constexpr int64_t kBlockRegisters = kLanes == 16 ? 2 : 3, kMostChannels = 64;

// The transformed inputs of each product. The last register keeps them in different cache sets.
using BlockInputs = Values[kProducts][kBlockRegisters * kMostChannels + 1];

// A window of `size` x `size` at each block, over the input or else over the output.
inline WindowShape window_of_blocks(const WindowShape& window, int64_t size, bool is_over_input) {
  const auto axis = [=](const WindowAxis& of) -> WindowAxis {
    const int64_t input = is_over_input ? of.input : of.output;
    return {input, size, 2, 1, is_over_input ? of.pad : 0, (of.output + 1) / 2};
  };
  const WindowAxis height = axis(window.height), width = axis(window.width);
  return {{}, height, width, size * size, height.input * width.input, height.output * width.output};
}

// Two neighbouring taps of a register of blocks cover two registers of consecutive elements. This
// lists the pieces of those registers, in place of the two taps' own.
inline void list_pairs(const WindowShape& window, int64_t position, Piece* pieces) {
  Piece of_taps[kProducts * kLanes];
  const int64_t per_tap = (Taps<2>(window).list(position, of_taps) - of_taps) / window.taps;
  for (int64_t index = 0; index < window.taps; ++index) {
    const Piece* const pair = of_taps + index / 2 * 2 * per_tap;
    const int64_t skipped = index % 2 * kLanes;
    const Piece* const first = pieces;
    for (int64_t i = 0; i < per_tap; ++i) {
      const uint32_t bits = (pair[i].bits | pair[per_tap + i].bits << 1) >> skipped;
      *pieces = {pair[i].offset + skipped, bits & ((1u << kLanes) - 1), false};
      if (pieces->bits || (i + 1 == per_tap && pieces == first)) ++pieces;
    }
    pieces[-1].ends_tap = true;
  }
}

// Applies a transform of kIn values to kOut, along both axes of a square.
template <int kIn, int kOut>
[[gnu::always_inline]] inline void transform(auto load, auto function, auto store) {
  Values rows[kIn][kOut], line[kIn], result[kOut];
#pragma GCC unroll 4
  for (int i = 0; i < kIn; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kIn; ++j) line[j] = load(i * kIn + j);
    function(line, rows[i]);
  }
#pragma GCC unroll 4
  for (int j = 0; j < kOut; ++j) {
#pragma GCC unroll 4
    for (int i = 0; i < kIn; ++i) line[i] = rows[i][j];
    function(line, result);
#pragma GCC unroll 4
    for (int i = 0; i < kOut; ++i) store(i * kOut + j, result[i]);
  }
}

// Fills `channels` registers of each product, from `first` on, for the blocks at `position`.
[[gnu::noinline]] void transform_inputs(const WindowShape& window, int64_t position,
                                        const float* data, int64_t channels, BlockInputs& inputs,
                                        int64_t first) {
  Piece pieces[kProducts * kLanes];
  list_pairs(window, position, pieces);
  for (int64_t start = 0; start < channels; start += kLanes) {
    Values rows[kProducts][kLanes + 1];
    unfold(Taps<1>(window), window, pieces, data + start * window.plane, kLanes, rows[0],
           kLanes + 1, 1);
    for (int64_t at = 0; at < kLanes; ++at) {
      const auto load = [&](int i) {
        return i % 2 ? every_second<1>(rows[i - 1][at], rows[i][at], kEachLane)
                     : every_second<0>(rows[i][at], rows[i + 1][at], kEachLane);
      };
      transform<4, 4>(
          load,
          [](const Values* d, Values* to) {
            to[0] = d[0] - d[2], to[1] = d[1] + d[2];
            to[2] = d[2] - d[1], to[3] = d[1] - d[3];
          },
          [&](int i, Values value) { inputs[i][first + start + at] = value; });
    }
  }
}

// Every third element of three registers, from element `kFirst` on.
template <int kFirst, std::size_t... lane>
Values every_third(const Values* from, std::index_sequence<lane...>) {
  constexpr int kTwo = 2 * kLanes;
  const Values most = __builtin_shufflevector(from[0], from[1], ((3 * lane + kFirst) % kTwo)...);
  return __builtin_shufflevector(most, from[2],
                                 (3 * lane + kFirst < kTwo ? lane : 3 * lane + kFirst - kLanes)...);
}

inline void split_in_three(const Values* from, Values* to) {
  to[0] = every_third<0>(from, kEachLane);
  to[3] = every_third<1>(from, kEachLane);
  to[6] = every_third<2>(from, kEachLane);
}

// Writes (tiles of filters, products, kTileRows, channels). Here a lane is a channel.
void transform_weights(const float* weight, int64_t channels, Range filters, float* out) {
  for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
    const int64_t row = filter % kTileRows;
    float* const products = out + ((filter - row) * kProducts + row) * channels;
    for (int64_t start = 0; start < channels; start += kLanes) {
      const float* const from = weight + 9 * (filter * channels + start);
      Values read[9], by_column[9], by_tap[9];
#pragma GCC unroll 9
      for (int i = 0; i < 9; ++i) read[i] = load_some(from + i * kLanes, kLanes);
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) split_in_three(read + 3 * i, by_column + i);
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) split_in_three(by_column + 3 * i, by_tap + i);
      transform<3, 4>([&](int i) { return by_tap[i]; },
                      [](const Values* g, Values* to) {
                        const Values ends = g[0] + g[2];
                        to[0] = g[0], to[1] = (ends + g[1]) * 0.5f;
                        to[2] = (ends - g[1]) * 0.5f, to[3] = g[2];
                      },
                      [&](int i, Values value) {
                        store_some(products + i * kTileRows * channels + start, kLanes, value);
                      });
    }
  }
}

// The lanes of one half of `even`, each followed by the same lane of `odd`.
template <int kHalf, std::size_t... lane>
Values interleaved(Values even, Values odd, std::index_sequence<lane...>) {
  return __builtin_shufflevector(even, odd, ((kHalf * kLanes + lane) / 2 + lane % 2 * kLanes)...);
}

// As `store_tile`, for one `column` of the tiles of all the products.
[[gnu::noinline]] void store_blocks(const ConvolutionWork& work, const Piece* pieces,
                                    const TileSums* sums, int64_t column, Range filters,
                                    bool is_first, bool is_last) {
  const Epilogue epilogue(work);
  float* const out = work.out;
  const int64_t pitch = work.window.positions;
  for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
    Values y[4];
    transform<4, 2>([&](int i) { return sums[i][filter - filters.begin][column]; },
                    [](const Values* m, Values* to) {
                      to[0] = m[0] + (m[1] + m[2]), to[1] = (m[1] - m[2]) - m[3];
                    },
                    [&](int i, Values value) { y[i] = value; });
    const Values rows[] = {
        interleaved<0>(y[0], y[1], kEachLane), interleaved<1>(y[0], y[1], kEachLane),
        interleaved<0>(y[2], y[3], kEachLane), interleaved<1>(y[2], y[3], kEachLane)};
    const auto finish = epilogue.of(filter);
    const Piece* next = pieces;
    for (int row = 0; row < 4; row += next++->ends_tap) {
      const uint32_t bits = next->bits;
      const int64_t at = filter * pitch + next->offset;
      const auto load = [=](const float* array) { return load_where(array + at, bits); };
      const Values sum = is_first ? rows[row] : rows[row] + load(out);
      store_where(out + at, bits, is_last ? finish(sum, load) : sum);
    }
  }
}

// The weights are transformed, the channels are a multiple of the lanes, and `blocks` count in
// row-major order.
void convolve_blocks(const ConvolutionWork& work, Range filters, Range blocks) {
  const WindowShape over_input = window_of_blocks(work.window, 4, true);
  const WindowShape over_output = window_of_blocks(work.window, 2, false);
  const int64_t most = even_part(work.channels / kLanes, kMostChannels / kLanes) * kLanes;
  BlockInputs inputs;
  TileSums sums[kProducts];
  Piece stores[kBlockRegisters][4 * kLanes];
  for (int64_t at = blocks.begin; at < blocks.end; at += kBlockRegisters * kLanes) {
    const int64_t registers = smaller(kBlockRegisters, (blocks.end - at - 1) / kLanes + 1);
    for (int64_t i = 0; i < registers; ++i) list_pairs(over_output, at + i * kLanes, stores[i]);
    for (int64_t channel = 0; channel < work.channels; channel += most) {
      const int64_t channels = smaller(most, work.channels - channel);
      const float* const data = work.data + channel * over_input.plane;
      for (int64_t i = 0; i < registers; ++i) {
        transform_inputs(over_input, at + i * kLanes, data, channels, inputs, i * channels);
      }
      for (int64_t filter = filters.begin; filter < filters.end; filter += kTileRows) {
        const Range some{filter, smaller(filter + kTileRows, filters.end)};
        const float* weights = work.weight + filter * kProducts * work.channels + channel;
        for (int i = 0; i < kProducts; ++i, weights += kTileRows * work.channels) {
          multiply_tile<false>({weights, work.channels, some.end - filter}, work.channels,
                               inputs[i], channels, registers * kLanes, sums[i]);
        }
        for (int64_t i = 0; i < registers; ++i) {
          store_blocks(work, stores[i], sums, i, some, channel == 0,
                       channel + channels == work.channels);
        }
      }
    }
  }
}

}  // namespace
}  // namespace plait::vector
