// Softmax, its logarithm, and their gradients. Each function can `summarise` a strip, `combine` the
// summaries of a row's segments, and `finish` a strip given the summary of the whole row.
#pragma once

#include "ops/backends/cpu/native/vector/functions.h"
#include "ops/backends/cpu/native/vector/interface.h"
#include "ops/backends/cpu/native/vector/strips.h"

namespace plait::vector {
namespace {

constexpr int64_t kShortRow = 20;  // up to this length, it is faster to give each row one lane

template <class Lanes>
struct Summary {
  Lanes maximum, total;  // a backward function has no use for the maximum
};

template <class T, bool kIsLog>
struct Forward : SoftmaxWork<T> {
  // A finite floor, so that a segment that is all -inf adds 0 to its row, and not NaN.
  static constexpr T kFloor = -Format<T>::kLargest;

  auto exponent(auto at, auto maximum) const {
    return multiply_add(at.load(this->data), this->sign, -maximum) * this->scale;
  }

  auto summarise(const auto& strip) const {
    const auto maximum =
        largest(strip, kFloor, [&](auto at) { return at.load(this->data) * this->sign; });
    const bool stores_terms = !kIsLog && this->phase == Phase::whole;
    const auto total = sum(strip, [&](auto at) {
      // Only this pass has enough arithmetic to hide the wait for memory.
      at.prefetch(this->data, strip.distance_to_next());
      at.prefetch(this->out, strip.distance_to_next());
      const auto term = lifted_exp(exponent(at, maximum));
      if (stores_terms) at.store(this->out, term);
      return term;
    });
    return Summary{maximum, total};
  }

  auto combine(const auto& segments) const {
    const auto maximum = largest(segments, kFloor, [&](auto at) { return at.load(this->maxima); });
    const auto total = sum(segments, [&](auto at) {
      return at.load(this->totals) * decay((at.load(this->maxima) - maximum) * this->scale);
    });
    return Summary{maximum, total};
  }

  void finish(const auto& strip, auto row) const {
    if constexpr (kIsLog) {
      const auto shift = log_of_lifted(row.total);
      strip.walk([&](auto at) { at.store(this->out, exponent(at, row.maximum) - shift); });
    } else if (const auto reciprocal = 1 / row.total; this->phase == Phase::whole) {
      strip.walk([&](auto at) { at.store(this->out, at.load(this->out) * reciprocal); });
    } else {
      strip.walk([&](auto at) {
        at.prefetch(this->data, strip.distance_to_next());
        at.prefetch(this->out, strip.distance_to_next());
        at.store(this->out, lifted_exp(exponent(at, row.maximum)) * reciprocal);
      });
    }
  }
};

template <class T, bool kIsLog>
struct Backward : SoftmaxWork<T> {
  auto summarise(const auto& strip) const {
    const auto total = sum(strip, [&](auto at) {
      return kIsLog ? at.load(this->head) : at.load(this->head) * at.load(this->data);
    });
    return Summary{total, total};
  }

  auto combine(const auto& segments) const {
    const auto total = sum(segments, [&](auto at) { return at.load(this->totals); });
    return Summary{total, total};
  }

  void finish(const auto& strip, auto row) const {
    const T factor = this->sign * this->scale;
    strip.walk([&](auto at) {
      at.prefetch(this->data, strip.distance_to_next());
      at.prefetch(this->head, strip.distance_to_next());
      const auto head = at.load(this->head), result = at.load(this->data);
      const auto gradient =
          kIsLog ? head - Exp::value(result) * row.total : result * (head - row.total);
      at.store(this->out, gradient * factor);
    });
  }
};

// The summaries of the strip's row start at `summaries`, and the strip's own goes to `own`.
template <class Function>
[[gnu::flatten, gnu::noinline]] void run_strip(const Function& given, const auto strip,
                                               int64_t summaries, int64_t own) {
  const Function function = given;  // a local copy, which the compiler knows that no store aliases
  if (function.phase == Phase::finish) {
    return function.finish(strip, function.combine(strip.moved(summaries, function.segments)));
  }
  const auto summary = function.summarise(strip);
  if (function.phase == Phase::whole) return function.finish(strip, summary);
  strip.store_result(function.maxima, own, summary.maximum);
  strip.store_result(function.totals, own, summary.total);
}

// Transposes the rows into a buffer, works on them as columns, and transposes the results back.
template <class T, class Function>
void run_short_rows(const Function& function, int64_t begin, int64_t end) {
  constexpr int lanes = Pack<T, kInterleaved>::kLanes;
  alignas(64) T data[kShortRow * lanes], head[kShortRow * lanes], out[kShortRow * lanes];
  Function transposed = function;
  transposed.data = data, transposed.head = head, transposed.out = out;
  const int64_t length = function.length;
  for (; begin < end; begin += lanes) {
    const int64_t rows = end - begin < lanes ? end - begin : lanes;
    const auto each = [&](auto move) {
      for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < rows; ++row) move((begin + row) * length + i, i * lanes + row);
      }
    };
    each([&](int64_t there, int64_t here) { data[here] = function.data[there]; });
    if (function.head) {
      each([&](int64_t there, int64_t here) { head[here] = function.head[there]; });
    }
    for_each_pack<T>(0, rows,
                     [&](auto at) { run_strip(transposed, Columns{at, length, lanes}, 0, 0); });
    each([&](int64_t there, int64_t here) { function.out[there] = out[here]; });
  }
}

template <class T, class Function>
void run_masked_rows(const Function& function, int64_t begin, int64_t end) {
  const int64_t length = function.length;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t asked = function.lengths[row];
    const int64_t kept = asked < 0 ? 0 : asked > length ? length : asked;
    run_strip(function, Row<T>{row * length, kept}, 0, 0);
    for (int64_t i = kept; i < length; ++i) function.out[row * length + i] = 0;
  }
}

template <class Function, class T>
void softmax(const SoftmaxWork<T>& work, int64_t begin, int64_t end) {
  const Function function{work};
  const int64_t length = work.length, inner = work.inner, segments = work.segments;
  if (work.lengths) return run_masked_rows<T>(function, begin, end);
  if (inner == 1 && length <= kShortRow) return run_short_rows<T>(function, begin, end);

  const int64_t tiles = (inner + kTileColumns - 1) / kTileColumns;
  const int64_t per_segment = length / segments, longer = length % segments;
  int64_t tile = begin % tiles, segment = begin / tiles % segments,
          outer = begin / tiles / segments;
  for (int64_t item = begin; item < end; ++item) {
    const int64_t first = segment * per_segment + (segment < longer ? segment : longer);
    const int64_t rows = per_segment + (segment < longer);
    const int64_t start = (outer * length + first) * inner;
    const int64_t summaries = outer * segments * inner, own = summaries + segment * inner;
    if (inner == 1) {
      run_strip(function, Row<T>{start, rows}, summaries, own);
    } else {
      const int64_t left = tile * kTileColumns;
      for_each_pack<T>(left, tile + 1 < tiles ? left + kTileColumns : inner, [&](auto at) {
        const int64_t column = at.offset;
        at.offset += start;
        run_strip(function, Columns{at, rows, inner}, summaries + column, own + column);
      });
    }
    if (++tile < tiles) continue;
    tile = 0;
    if (++segment < segments) continue;
    segment = 0;
    ++outer;
  }
}

}  // namespace
}  // namespace plait::vector
