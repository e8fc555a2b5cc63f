// Reads, or adds to, what one tap of a window covers, for a register of consecutive output
// positions.
//
// Those positions may span several rows, and some may fall on padding. So the read is a few masked
// loads, which are the same for every channel. That makes a padded copy unnecessary.
#pragma once

#include <utility>

#include "ops/backends/cpu/native/vector/convolution_work.h"
#include "ops/backends/cpu/native/vector/pack.h"

namespace plait::vector {
namespace {

using Floats = Register<float>;
using Values = Floats::Values;
constexpr int kLanes = Floats::kLanes;
constexpr std::make_index_sequence<kLanes> kEachLane;

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

#if PLAIT_REGISTER_BYTES == 32
inline __m256i mask_of(uint32_t bits) {
  return __m256i(bits << Floats::Words{31, 30, 29, 28, 27, 26, 25, 24});
}
#endif

// Reads only the elements whose bits are set. The other lanes are zero.
inline Values load_where(const float* from, uint32_t bits) {
#if PLAIT_REGISTER_BYTES == 64
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>(bits), from);
#elif PLAIT_REGISTER_BYTES == 32
  return _mm256_maskload_ps(from, mask_of(bits));
#else
  Values result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = bits >> lane & 1 ? from[lane] : 0;
  return result;
#endif
}

// Touches only the elements whose bits are set.
inline void store_where(float* to, uint32_t bits, Values values) {
#if PLAIT_REGISTER_BYTES == 64
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>(bits), values);
#elif PLAIT_REGISTER_BYTES == 32
  _mm256_maskstore_ps(to, mask_of(bits), values);
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    if (bits >> lane & 1) to[lane] = values[lane];
  }
#endif
}

// Planes that are visited together. They are often a power of two apart, and then share one set of
// the cache, which holds about this many lines.
constexpr int64_t kPlanes = 8;

// Adds `value_of(i)` to each of up to kPlanes planes. All the loads come first, since a load waits
// for an earlier store whose address has the same low bits.
inline void add_where(float* to, int64_t pitch, int64_t count, uint32_t bits, auto value_of) {
  Values sums[kPlanes];
#pragma GCC unroll 8
  for (int i = 0; i < kPlanes; ++i) {
    sums[i] = i < count ? load_where(to + i * pitch, bits) + value_of(i) : Values{};
  }
#pragma GCC unroll 8
  for (int i = 0; i < kPlanes; ++i) {
    if (i < count) store_where(to + i * pitch, bits, sums[i]);
  }
}

// Each lane of one half of `values`, twice.
template <int kHalf, std::size_t... lane>
Values doubled_lanes(Values values, std::index_sequence<lane...>) {
  return __builtin_shufflevector(values, values, ((kHalf * kLanes + lane) / 2)...);
}

// The even lanes of two registers, or with `kFirst` 1 the odd ones.
template <int kFirst, std::size_t... lane>
Values every_second(Values low, Values high, std::index_sequence<lane...>) {
  return __builtin_shufflevector(low, high, (2 * lane + kFirst)...);
}

// Of two registers in which no lane is set twice.
inline Values merged(Values a, Values b) { return Values(Floats::Words(a) | Floats::Words(b)); }

// One masked load. Each tap has at least one piece, and at most one for each lane.
struct Piece {
  int64_t offset;  // of lane 0 in the plane, which may be outside it
  uint32_t bits;   // a bit for each lane, or with a stride of 2 for each element
  bool ends_tap;
};

constexpr int64_t kMostPieces = kMostTaps * kLanes;

// `kStride` is the window's stride along a row if that is 1 or 2, and otherwise 0.
template <int kStride>
class Taps {
 public:
  explicit Taps(const WindowShape& window) : window_(window) {}

  Values read(const float* plane, const Piece& piece) const {
    const float* from = plane + piece.offset;
    if constexpr (kStride == 1) {
      return load_where(from, piece.bits);
    } else if constexpr (kStride == 2) {
      return every_second<0>(load_where(from, piece.bits),
                             load_where(from + kLanes, piece.bits >> kLanes), kEachLane);
    } else {
      Values result{};
      for (uint32_t bits = piece.bits; bits; bits &= bits - 1) {
        result[__builtin_ctz(bits)] = from[__builtin_ctz(bits) * stride()];
      }
      return result;
    }
  }

  // The transpose of `read`, for up to kPlanes consecutive planes. Plane `i` gets `value_of(i)`.
  void add(float* planes, int64_t count, const Piece& piece, auto value_of) const {
    float* const to = planes + piece.offset;
    const int64_t pitch = window_.plane;
    if constexpr (kStride == 1) {
      add_where(to, pitch, count, piece.bits, value_of);
    } else if constexpr (kStride == 2) {
      const auto low = [&](int i) { return doubled_lanes<0>(value_of(i), kEachLane); };
      const auto high = [&](int i) { return doubled_lanes<1>(value_of(i), kEachLane); };
      if (piece.bits % (1u << kLanes)) add_where(to, pitch, count, piece.bits, low);
      if (piece.bits >> kLanes) add_where(to + kLanes, pitch, count, piece.bits >> kLanes, high);
    } else {
      for (int i = 0; i < count; ++i) {
        const Values values = value_of(i);
        for (uint32_t bits = piece.bits; bits; bits &= bits - 1) {
          to[i * pitch + __builtin_ctz(bits) * stride()] += values[__builtin_ctz(bits)];
        }
      }
    }
  }

  // The piece of tap `k` within one row, for `count` outputs from column `first` on.
  Piece in_row(int64_t k, int64_t first, int64_t count) const {
    const WindowAxis& width = window_.width;
    const int64_t x = first * stride() - width.pad + k * width.dilate;
    return {x, bits_inside({.length = count}, x), true};
  }

  // Lists the pieces of each tap in turn, for the register at `position`. Returns their end.
  Piece* list(int64_t position, Piece* pieces) const {
    const WindowAxis depth = window_.depth, height = window_.height, width = window_.width;
    Run runs[kLanes];
    const Run* const last = split_into_rows(position, runs);
    const int64_t count = last[-1].piece + 1;  // for each tap
    for (const Run* run = runs; run != last; ++run) {
      uint32_t inside[kMostTaps];
      for (int64_t k = 0, x = run->x; k < width.kernel; ++k, x += width.dilate) {
        inside[k] = bits_inside(*run, x);
      }
      const bool is_new = run == runs || run[-1].piece != run->piece;
      const bool ends_tap = run->piece == count - 1;
      Piece* piece = pieces + run->piece;
      for (int64_t i = 0; i < depth.kernel; ++i) {
        for (int64_t j = 0; j < height.kernel; ++j) {
          const int64_t z = run->z + i * depth.dilate, y = run->y + j * height.dilate;
          const uint32_t row = z >= 0 && z < depth.input && y >= 0 && y < height.input ? ~0u : 0;
          int64_t offset = offset_of(*run, z, y);
          for (int64_t k = 0; k < width.kernel; ++k, piece += count, offset += width.dilate) {
            *piece = {offset, (inside[k] & row) | (is_new ? 0 : piece->bits), ends_tap};
          }
        }
      }
    }
    return pieces + count * window_.taps;
  }

 private:
  // The lanes that are in one row of the output, and where the first one's window starts.
  // If the input's rows are as long as the output's, several runs can share a piece.
  struct Run {
    int64_t lane, length, z, y, x, piece;
  };

  int64_t stride() const { return kStride ? kStride : window_.width.stride; }

  int64_t offset_of(const Run& run, int64_t z, int64_t y) const {
    return (z * window_.height.input + y) * window_.width.input + run.x - run.lane * stride();
  }

  Run* split_into_rows(int64_t position, Run* run) const {
    const WindowAxis &depth = window_.depth, &height = window_.height, &width = window_.width;
    const int64_t count = smaller(kLanes, window_.positions - position);
    const int64_t row = position / width.output;
    int64_t z = row / height.output, y = row % height.output, x = position % width.output;
    for (int64_t lane = 0, pieces = 0, previous = 0; lane < count; lane += run++->length, x = 0) {
      *run = {lane, smaller(count - lane, width.output - x), z * depth.stride - depth.pad,
              y * height.stride - height.pad, x * stride() - width.pad};
      const int64_t offset = offset_of(*run, run->z, run->y);
      if (lane == 0 || offset != previous) ++pieces;
      run->piece = pieces - 1;
      previous = offset;
      if (++y == height.output) y = 0, ++z;
    }
    return run;
  }

  // How many of the run's lanes are less than `distance` elements after its first.
  int64_t lanes_before(int64_t distance, const Run& run) const {
    return distance <= 0 ? 0 : smaller((distance - 1) / stride() + 1, run.length);
  }

  // The run's lanes that are inside the row, if its first one reads column `x`.
  uint32_t bits_inside(const Run& run, int64_t x) const {
    const int64_t begin = run.lane + lanes_before(-x, run);
    const int64_t end = run.lane + lanes_before(window_.width.input - x, run);
    constexpr int kSpread = kStride == 2 ? 2 : 1;
    const uint64_t bits = (uint64_t{1} << end * kSpread) - (uint64_t{1} << begin * kSpread);
    return static_cast<uint32_t>(kStride == 2 ? bits & 0x55555555 : bits);
  }

  const WindowShape& window_;
};

// Calls `visit` with the Taps for the window's stride.
void with_taps(const WindowShape& window, auto visit) {
  if (window.width.stride == 1) return visit(Taps<1>(window));
  if (window.width.stride == 2) return visit(Taps<2>(window));
  visit(Taps<0>(window));
}

}  // namespace
}  // namespace plait::vector
