// Pooling in two dimensions. For a few rows of the output at a time, it first reduces each window's
// columns into a padded buffer, and then reduces along the buffer's rows.
#pragma once

#include "ops/backends/cpu/native/vector/functions.h"
#include "ops/backends/cpu/native/vector/layer_work.h"
#include "ops/backends/cpu/native/vector/strips.h"

namespace plait::vector {
namespace {

class Pooler : PoolingWork {
 public:
  explicit Pooler(const PoolingWork& work)
      : PoolingWork(work), pitch_((across.output - 1) * across.stride + across.kernel) {}

  // Calls `body` with the stride along rows as a constant, or with 0 if it is another than these.
  void with_stride(auto body) const {
    if (across.stride == 1) return body(std::integral_constant<int, 1>{});
    if (across.stride == 2) return body(std::integral_constant<int, 2>{});
    body(std::integral_constant<int, 0>{});
  }

  [[gnu::flatten]] void reduce(int64_t begin, int64_t end, float neutral, auto combine,
                               auto stride) const {
    Buffer buffer(neutral, buffered(end - begin));
    const auto reduce_columns = [&](auto at, const Position& row, float* to) {
      Lanes total = neutral;
      for (int64_t y = row.first; y < row.last; ++y) {
        total = combine(at.load(data + row.plane + y * across.input), total);
      }
      at.store(to, total);
    };
    for_rows(begin, end, buffer.values, reduce_columns, [&](auto at, auto& row, float* from) {
      Lanes total = neutral;
      for (int64_t x = 0; x < across.kernel; ++x) {
        total = combine(tap(from + x, at.offset, stride), total);
      }
      const bool is_average = kind == Kind::avg || kind == Kind::avg_inside;
      at.store(out + row.number * across.output, is_average ? total / count(row, at) : total);
    });
  }

  // A winner is named by its distance in the plane from the window's corner. It fits a float.
  [[gnu::flatten]] void add_at_winners(int64_t first_plane, int64_t end_plane, auto stride) const {
    constexpr float kNone = -__builtin_inff();
    const int64_t begin = first_plane * down.output, end = end_plane * down.output;
    const int64_t area = down.input * across.input;
    __builtin_memset(out + first_plane * area, 0, (end_plane - first_plane) * area * sizeof(float));
    Buffer maxima(kNone, buffered(end - begin)), distances(0, buffered(end - begin));
    const auto beside = [&](float* place) { return distances.values + (place - maxima.values); };

    const auto search_columns = [&](auto at, const Position& row, float* to) {
      Lanes best = kNone, distance = 0;
      for (int64_t y = row.first; y < row.last; ++y) {
        const Lanes value = at.load(data + row.plane + y * across.input);
        distance = if_less(best, value, float((y - row.top) * across.input), distance);
        best = greater(value, best);
      }
      at.store(to, best);
      at.store(beside(to), distance);
    };
    for_rows(begin, end, maxima.values, search_columns, [&](auto at, auto& row, float* from) {
      Lanes best = kNone, winner = -1;
      for (int64_t x = 0; x < across.kernel; ++x) {
        const Lanes value = tap(from + x, at.offset, stride);
        const Lanes distance = tap(beside(from) + x, at.offset, stride) + float(x);
        const Lanes of_tie = lesser(distance, winner);
        winner = if_less(best, value, distance, if_less(value, best, winner, of_tie));
        best = greater(value, best);
      }
      const auto found = __builtin_convertvector(winner.registers[0], Integers);
      const float* shares = head + row.number * across.output + at.offset;
      int64_t corner = row.plane + row.top * across.input + at.offset * across.stride - across.pad;
      const int64_t lanes = clamp(across.output - at.offset, 0, Lanes::kLanes);
      for (int64_t lane = 0; lane < lanes; ++lane, corner += across.stride) {
        if (found[lane] >= 0) out[corner + found[lane]] += shares[lane];
      }
    });
  }

 private:
  using Lanes = Pack<float>;
  typedef int Integers __attribute__((vector_size(sizeof(Lanes))));

  // Enough that a row is not loaded while the stores to it are still in flight.
  static constexpr int64_t kBatchElements = 1024;

  struct Buffer {
    static constexpr int64_t kOverrun = 2 * Lanes::kLanes;  // of the last load

    Buffer(float padding, int64_t size) {
      for (int64_t i = 0; i < size + kOverrun; ++i) values[i] = padding;
    }

    alignas(64) float values[kWidestPooledRow + kOverrun];
  };

  // A row of the output. Its windows start at row `top`, and cover `first` to `last` of the data.
  struct Position {
    int64_t number, plane, top, first, last;
  };

  static int64_t clamp(int64_t x, int64_t low, int64_t high) {
    return x < low ? low : x > high ? high : x;
  }

  int64_t batch(int64_t rows) const { return clamp(kBatchElements / pitch_, 1, rows); }
  int64_t buffered(int64_t rows) const { return batch(rows) * pitch_; }

  void for_rows(int64_t begin, int64_t end, float* buffer, auto fill, auto finish) const {
    const int64_t columns = clamp(pitch_ - across.pad, 0, across.input), most = batch(end - begin);
    const auto each_row = [&](int64_t first, auto visit) {
      int64_t plane = first / down.output, y = first % down.output;
      for (int64_t i = 0; i < most && first + i < end; ++i) {
        const int64_t top = y * down.stride - down.pad;
        visit(Position{first + i, plane * down.input * across.input, top, clamp(top, 0, down.input),
                       clamp(top + down.kernel, 0, down.input)},
              buffer + i * pitch_);
        if (++y == down.output) y = 0, ++plane;
      }
    };
    for (; begin < end; begin += most) {
      each_row(begin, [&](const Position& row, float* line) {
        for_each_register<float>(0, columns, [&](auto at) { fill(at, row, line + across.pad); });
      });
      each_row(begin, [&](const Position& row, float* line) {
        for_each_register<float>(0, across.output, [&](auto at) { finish(at, row, line); });
      });
    }
  }

  // One element of each window, from that of the output `first` onwards.
  Lanes tap(const float* line, int64_t first, auto stride) const {
    if constexpr (stride() == 1) {
      return Whole<float, 1>{first}.load(line);
    } else if constexpr (stride() == 2) {
      const auto both = Whole<float, 2>{2 * first}.load(line);
      return Lanes::map([&] {
        return [&]<std::size_t... i>(std::index_sequence<i...>) {
          return __builtin_shufflevector(both.registers[0], both.registers[1], (2 * i)...);
        }(std::make_index_sequence<Lanes::kLanes>{});
      });
    } else {
      Lanes taps = 0;
      for (int lane = 0; lane < Lanes::kLanes && first + lane < across.output; ++lane) {
        taps.registers[0][lane] = line[(first + lane) * across.stride];
      }
      return taps;
    }
  }

  // How many elements each average counts.
  Lanes count(const Position& row, auto at) const {
    const int64_t above = kind == Kind::avg ? down.pad : 0,
                  left = kind == Kind::avg ? across.pad : 0;
    const auto row_at = [&](int64_t y) { return clamp(y, -above, down.input + above); };
    const auto column_at = [&](Lanes x) {
      return lesser(greater(x, float(-left)), float(across.input + left));
    };
    const Lanes outputs = Lanes::map(Register<float>::positions) + float(at.offset);
    const Lanes start = outputs * float(across.stride) - float(across.pad);
    const Lanes columns = column_at(start + float(across.kernel)) - column_at(start);
    return greater(columns * float(row_at(row.top + down.kernel) - row_at(row.top)), 1);
  }

  const int64_t pitch_;  // of the buffer's rows
};

void pool(const PoolingWork& work, int64_t begin, int64_t end) {
  const Pooler pooler(work);
  pooler.with_stride([&](auto stride) {
    if (work.kind != PoolingWork::Kind::max) return pooler.reduce(begin, end, 0, kPlus, stride);
    pooler.reduce(begin, end, -Format<float>::kLargest, kGreater, stride);
  });
}

void unpool_maxima(const PoolingWork& work, int64_t begin, int64_t end) {
  const Pooler pooler(work);
  // A few planes at a time, so that the zeros are still in the cache when they are added to.
  const int64_t planes = 1 + 8192 / (work.down.input * work.across.input);
  for (; begin < end; begin += planes) {
    const int64_t last = begin + planes < end ? begin + planes : end;
    pooler.with_stride([&](auto stride) { pooler.add_at_winners(begin, last, stride); });
  }
}

}  // namespace
}  // namespace plait::vector
