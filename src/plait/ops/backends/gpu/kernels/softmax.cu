// Softmax, its logarithm, and their gradients, along the middle axis of (outer, length, inner).
//
// A line that fits in one batch is read once and stays in registers. A longer one is read twice.
// If lines are cut into segments, one launch summarises the segments, and a second finishes each
// from all the summaries of its line.
#include "tiles.cuh"

namespace softmax {

using namespace teams;

enum Phase : int64 { kWhole, kSummarise, kFinish };

// The lowest finite number, so that a part that is all -inf adds 0 to its line, and not NaN.
template <class Real>
constexpr Real kFloor =
    static_cast<Real>(sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);

template <class Real>
struct Summary {
  Real peak, total;
};

// `power` is exp(`exponent`).
struct Softmax {
  template <class Real>
  __device__ static Real norm(Real total) {
    return 1 / total;
  }
  template <class Real>
  __device__ static Real value(Real, Real power, Real norm) {
    return power * norm;
  }
  template <class Real>
  __device__ static Real term(Real head, Real result) {
    return head * result;
  }
  template <class Real>
  __device__ static Real gradient(Real head, Real result, Real total) {
    return result * (head - total);
  }
};

struct LogSoftmax {
  template <class Real>
  __device__ static Real norm(Real total) {
    return log(total);
  }
  template <class Real>
  __device__ static Real value(Real exponent, Real, Real norm) {
    return exponent - norm;
  }
  template <class Real>
  __device__ static Real term(Real head, Real) {
    return head;
  }
  template <class Real>
  __device__ static Real gradient(Real head, Real result, Real total) {
    return head - exp(result) * total;
  }
};

// A thread's share of a line, of which only the positions before `counted` take part.
struct Part {
  const Share& share;
  Line line;
  int64 counted;

  __device__ Part(const Share& share, int64 length, const int64* lengths)
      : share(share), line(share.line(length)), counted(share.end) {
    if (lengths && share.has_line) counted = lesser(lengths[share.line(1).start], counted);
  }

  __device__ bool is_one_batch() const { return share.end - share.begin <= share.batch_length(); }

  // Calls `visit(start, slots)` with the slots that take part.
  template <class Visit>
  __device__ void each_batch(Visit visit) const {
#pragma unroll 1
    for (int64 start = share.begin; start < share.end; start += share.batch_length()) {
      visit(start, share.slots(start, counted));
    }
  }

  // Stores `value(slot)` where a slot takes part, and zero in the rest of the batch.
  template <class T, class Value>
  __device__ void store(T* out, int64 start, const Slots& slots, Value value) const {
    Batch<T> batch;
    each_slot([&](int slot) { batch[slot] = convert<T>(slots.has(slot) ? value(slot) : 0); });
    line.store(out, share.slots(start, share.end), batch);
  }
};

template <class Term>
__device__ auto sum_of(const Slots& slots, Term term) {
  using Real = decltype(term(0));
  return fold_slots([&](int slot) { return slots.has(slot) ? term(slot) : Real{0}; },
                    [](Real a, Real b) { return a + b; });
}

// The data is multiplied by `sign` first, and by the positive `scale` once the peak is subtracted.
template <class Function, class T>
struct Forward {
  using Real = Arithmetic<T>;

  Part part;
  Real sign, scale;
  const T* data;
  T* out;

  __device__ Real exponent(T element, Real peak) const {
    return (value_of(element) * sign - peak) * scale;
  }

  // NaN is ignored here. It makes the total NaN later.
  __device__ Real peak_of(const Batch<T>& batch, const Slots& slots) const {
    Real peak = kFloor<Real>;
    each_slot([&](int slot) {
      if (slots.has(slot)) peak = fmax(peak, value_of(batch[slot]) * sign);
    });
    return peak;
  }

  __device__ Real team_peak(Real peak) const {
    return part.share.team.reduce(peak, [](Real a, Real b) { return fmax(a, b); });
  }

  __device__ void do_one_batch() const {
    const Slots slots = part.share.slots(0, part.counted);
    const Batch<T> batch = part.line.load(data, slots);
    const Real peak = team_peak(peak_of(batch, slots));
    Batch<Real> powers;
    each_slot([&](int slot) { powers[slot] = exp(exponent(batch[slot], peak)); });
    const Real own = sum_of(slots, [&](int slot) { return powers[slot]; });
    const Real norm = Function::norm(part.share.team.sum(own));
    part.store(out, 0, slots, [&](int slot) {
      return Function::value(exponent(batch[slot], peak), powers[slot], norm);
    });
  }

  // The exponentials are relative to `base`, which is raised to the peak only when that shrinks the
  // total by a factor of e or more. Otherwise a rising line would add a rounding error in every
  // batch.
  __device__ Summary<Real> summarise() const {
    Real peak = kFloor<Real>, base = peak;
    RunningSum<Real> total;
    part.each_batch([&](int64, const Slots& slots) {
      const Batch<T> batch = part.line.load(data, slots);
      peak = fmax(peak, peak_of(batch, slots));
      if ((peak - base) * scale > 1) {
        total = RunningSum<Real>(total.value() * exp((base - peak) * scale));
        base = peak;
      }
      total.add(sum_of(slots, [&](int slot) { return exp(exponent(batch[slot], base)); }));
    });
    peak = team_peak(peak);
    return {peak, part.share.team.sum(total.value() * exp((base - peak) * scale))};
  }

  __device__ Summary<Real> join(const Summary<Real>* summaries, int64 segments) const {
    Real peak = kFloor<Real>;
    part.share.each_summary(summaries, segments, segments,
                            [&](Summary<Real> each) { peak = fmax(peak, each.peak); });
    peak = team_peak(peak);
    RunningSum<Real> total;
    part.share.each_summary(summaries, segments, segments, [&](Summary<Real> each) {
      total.add(each.total * exp((each.peak - peak) * scale));
    });
    return {peak, part.share.team.sum(total.value())};
  }

  __device__ void finish(Summary<Real> whole) const {
    const Real norm = Function::norm(whole.total);
    part.each_batch([&](int64 start, const Slots& slots) {
      const Batch<T> batch = part.line.load(data, slots);
      part.store(out, start, slots, [&](int slot) {
        const Real shifted = exponent(batch[slot], whole.peak);
        return Function::value(shifted, exp(shifted), norm);
      });
    });
  }
};

template <class Function, class T>
LINE_KERNEL(T, 4)
forward(Tiling tiling, Phase phase, const int64* lengths, Summary<Arithmetic<T>>* summaries,
        Arithmetic<T> scale, const T* data, T* out) {
  using Real = Arithmetic<T>;
  tiling.each_tile([&](const Share& share) {
    const Part part(share, tiling.length, lengths);
    const Forward<Function, T> work = {part, scale < 0 ? Real{-1} : Real{1}, fabs(scale), data,
                                       out};
    if (phase == kWhole && part.is_one_batch()) return work.do_one_batch();
    const auto summary =
        phase == kFinish ? work.join(summaries, tiling.segments) : work.summarise();
    if (phase != kSummarise) return work.finish(summary);
    if (share.leads()) summaries[share.line(tiling.segments).at(share.segment)] = summary;
  });
}

template <class Function, class T>
LINE_KERNEL(T, 3)
backward(Tiling tiling, Phase phase, const int64* lengths, Summary<Arithmetic<T>>* summaries,
         Arithmetic<T> scale, const T* head, const T* result, T* out) {
  using Real = Arithmetic<T>;
  tiling.each_tile([&](const Share& share) {
    const Part part(share, tiling.length, lengths);
    Batch<T> heads = {}, results = {};
    const auto load = [&](const Slots& slots) {
      heads = part.line.load(head, slots);
      results = part.line.load(result, slots);
    };

    RunningSum<Real> own;
    if (phase == kFinish) {
      share.each_summary(summaries, tiling.segments, tiling.segments,
                         [&](Summary<Real> each) { own.add(each.total); });
    } else {
      part.each_batch([&](int64, const Slots& slots) {
        load(slots);
        own.add(sum_of(slots, [&](int slot) {
          return Function::term(value_of(heads[slot]), value_of(results[slot]));
        }));
      });
    }
    const Real total = share.team.sum(own.value());
    if (phase == kSummarise) {
      if (share.leads()) summaries[share.line(tiling.segments).at(share.segment)] = {0, total};
      return;
    }

    part.each_batch([&](int64 start, const Slots& slots) {
      if (phase == kFinish || !part.is_one_batch()) load(slots);
      part.store(out, start, slots, [&](int slot) {
        return Function::gradient(value_of(heads[slot]), value_of(results[slot]), total) * scale;
      });
    });
  });
}

}  // namespace softmax
