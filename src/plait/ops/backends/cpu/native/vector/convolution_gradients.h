// The gradients of the convolution in `convolution.h`, with the same layout of registers.
#pragma once

#include "ops/backends/cpu/native/vector/convolution.h"

namespace plait::vector {
namespace {

// The transpose of `unfold`, which adds the terms to the planes.
[[gnu::noinline]] void fold(const WindowShape& window, int64_t position, const Values* terms,
                            int64_t channels, float* planes) {
  with_taps(window, [&](auto taps) {
    Piece pieces[kMostPieces];
    const Piece* const end = taps.list(position, pieces);
    const int64_t per_channel = window.taps;
    for (int64_t first = 0; first < channels; first += kPlanes) {
      const Values* term = terms + first * per_channel;
      for (const Piece* next = pieces; next != end; term += next++->ends_tap) {
        taps.add(planes + first * window.plane, smaller(kPlanes, channels - first), Piece(*next),
                 [=](int i) { return term[i * per_channel]; });
      }
    }
  });
}

// Multiplies a tile of the head by the transposed weights, and folds the products.
void backward_data(const GradientWork& work, Range channels) {
  constexpr int64_t kMostFilters = 256, kMostTerms = 320;
  static_assert(kMostTerms >= kMostTaps && kMostTerms % kTileRows == 0);
  const WindowShape& window = work.window;
  const int64_t all_depth = work.channels * window.taps, positions = window.positions;
  const int64_t channel_block = even_part(channels.end - channels.begin, kMostTerms / window.taps);
  const int64_t filter_block = even_part(work.filters, kMostFilters);
  Values heads[kTileRegisters * kMostFilters], terms[kTileRegisters][kMostTerms];
  TileSums sums;
  for (int64_t at = 0; at < positions; at += kTile) {
    const int64_t left = positions - at;
    const int64_t registers = smaller(kTileRegisters, (left - 1) / kLanes + 1);
    for (int64_t filter = 0; filter < work.filters; filter += filter_block) {
      const int64_t filters = smaller(filter_block, work.filters - filter);
      for (int64_t k = 0; k < filters; ++k) {
        const float* const row = work.head + (filter + k) * positions + at;
        for (int64_t i = 0; i < registers; ++i) {
          heads[i * filters + k] = load_some(row + i * kLanes, left - i * kLanes);
        }
      }
      for (int64_t channel = channels.begin; channel < channels.end; channel += channel_block) {
        const int64_t count = smaller(channel_block, channels.end - channel);
        const float* const weights = work.other + filter * all_depth + channel * window.taps;
        for (int64_t k = 0, depth = count * window.taps; k < depth; k += kTileRows) {
          multiply_tile<true>({weights + k, 1, depth - k}, all_depth, heads, filters, left, sums);
          for (int64_t i = 0; i < registers; ++i) {
            for (int row = 0; row < kTileRows; ++row) terms[i][k + row] = sums[row][i];
          }
        }
        for (int64_t i = 0; i < registers; ++i) {
          fold(window, at + i * kLanes, terms[i], count, work.out + channel * window.plane);
        }
      }
    }
  }
}

// The totals of neighbouring lanes of `a`, and then of `b`.
inline Values pair_totals(Values a, Values b) {
  return every_second<0>(a, b, kEachLane) + every_second<1>(a, b, kEachLane);
}

// The weight's gradient sums over positions, and so over lanes. It collects registers of positions
// from any images, so that the lanes of each sum are added up only once for all of them.
class WeightSums {
 public:
  static constexpr int64_t kSpan = 16;  // registers

  WeightSums(const GradientWork& work, int64_t channel, int64_t channels)
      : work_(work), channel_(channel), channels_(channels), depth_(channels * work.window.taps) {
    __builtin_memset(terms_[depth_], 0, (kTerms - 1) * sizeof terms_[0]);
  }

  void add(auto taps, const Piece* pieces, int64_t image, int64_t position) {
    const WindowShape& window = work_.window;
    const float* const data = work_.other + image * work_.per_image + channel_ * window.plane;
    unfold(taps, window, pieces, data, channels_, &terms_[0][count_], kPitch, window.taps * kPitch);
    heads_[count_] = work_.head + image * work_.per_head + position;
    lengths_[count_] = window.positions - position;
    if (++count_ == kSpan) flush();
  }

  [[gnu::noinline]] void flush() {
    const int64_t positions = work_.window.positions;
    const int64_t all_depth = work_.channels * work_.window.taps;
    float* const out = work_.out + channel_ * work_.window.taps;
    Values heads[kCachedFilters][kSpan];
    for (int64_t first = 0; count_ && first < work_.filters; first += kCachedFilters) {
      const int64_t filters = smaller(kCachedFilters, work_.filters - first);
      for (int64_t row = 0; row < filters || row % kFilters; ++row) {
        const int64_t offset = (first + smaller(row, filters - 1)) * positions;
        for (int64_t i = 0; i < count_; ++i) {
          heads[row][i] = load_some(heads_[i] + offset, lengths_[i]);
        }
      }
      for (int64_t k = 0; k < depth_; k += kTerms) {
        for (int64_t row = 0; row < filters; row += kFilters) {
          add_tile(multiply(heads + row, terms_ + k), filters - row, depth_ - k,
                   out + (first + row) * all_depth + k, all_depth);
        }
      }
    }
    count_ = 0;
  }

 private:
  // A tile has as many sums as a register has lanes.
  static constexpr int kTerms = 4, kFilters = kLanes / kTerms, kCachedFilters = 16;
  static constexpr int64_t kPitch = kSpan + 1;  // a power of two would use few sets of the cache

  Values multiply(const Values (*heads)[kSpan], const Values (*terms)[kPitch]) const {
    Values sums[kLanes] = {};
    for (int64_t i = 0; i < count_; ++i) {
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        const Values head = heads[lane / kTerms][i], term = terms[lane % kTerms][i];
        sums[lane] = Floats::multiply_add(head, term, sums[lane]);
      }
    }
#pragma GCC unroll 4
    for (int count = kLanes / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < count; ++i) sums[i] = pair_totals(sums[2 * i], sums[2 * i + 1]);
    }
    return sums[0];
  }

  static void add_tile(Values totals, int64_t rows, int64_t terms, float* out, int64_t pitch) {
    Four parts[kFilters];
    __builtin_memcpy(parts, &totals, sizeof totals);
    for (int row = 0; row < smaller(kFilters, rows); ++row, out += pitch) {
      if (terms < kTerms) {
        for (int k = 0; k < terms; ++k) out[k] += parts[row][k];
        continue;
      }
      Four sums;
      __builtin_memcpy(&sums, out, sizeof sums);
      sums += parts[row];
      __builtin_memcpy(out, &sums, sizeof sums);
    }
  }

  const GradientWork& work_;
  const int64_t channel_, channels_, depth_;
  int64_t count_ = 0;
  const float* heads_[kSpan];
  int64_t lengths_[kSpan];
  Values terms_[kMostTaps + kTerms - 1][kPitch];
  static_assert(kWeightTerms <= kMostTaps);
};

// `channels` have at most kWeightTerms terms, or are one channel.
void backward_weight(const GradientWork& work, Range channels, Range positions) {
  WeightSums sums(work, channels.begin, channels.end - channels.begin);
  Piece pieces[kMostPieces];
  with_taps(work.window, [&](auto taps) {
    for (int64_t first = 0; first < work.images; first += WeightSums::kSpan) {
      const int64_t end = smaller(first + WeightSums::kSpan, work.images);
      for (int64_t at = positions.begin; at < positions.end; at += kLanes) {
        taps.list(at, pieces);
        for (int64_t image = first; image < end; ++image) sums.add(taps, pieces, image, at);
      }
    }
  });
  sums.flush();
}

}  // namespace
}  // namespace plait::vector
