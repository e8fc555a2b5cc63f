// Running sums along the middle axis of (outer, length, inner).
//
// If lines are cut into segments, one launch adds up each segment, and a second starts each from
// the totals of those before it. A single pass that looks back at its neighbours would read the
// data only once, but the order of its additions would depend on timing.
#include "tiles.cuh"

namespace scanning {

using namespace teams;

// Adding it changes nothing, not even the sign of a zero.
template <class T>
__device__ T neutral() {
  return -T{0};
}

template <class T>
__device__ T segment_total(const Share& share, const Line& line, const T* data) {
  RunningSum<T> own(neutral<T>());
  share.each_batch([&](const Slots& slots) {
    const Batch<T> batch = line.load(data, slots);
    const auto term = [&](int slot) { return slots.has(slot) ? batch[slot] : neutral<T>(); };
    own.add(fold_slots(term, [](T a, T b) { return a + b; }));
  });
  return share.team.sum(own.value());
}

// Slots beyond the end hold zeros, which come after every sum that is stored.
template <class T>
__device__ void scan_segment(const Share& share, const Line& line, T start, const T* data, T* out) {
  RunningSum<T> carried(start);
  share.each_batch([&](const Slots& slots) {
    Batch<T> batch = line.load(data, slots);
    PerQuad<T> sums;
    each_slot([&](int slot) {
      if (slot % kQuad != 0) batch[slot] += batch[slot - 1];
      sums.of[slot / kQuad] = batch[slot];
    });
    const T total = scan_quads(share.team, sums, neutral<T>()), before = carried.value();
    each_slot([&](int slot) { batch[slot] = before + (sums.of[slot / kQuad] + batch[slot]); });
    line.store(out, slots, batch);
    carried.add(total);
  });
}

// With no `out`, it only fills `totals`. Integers are given as uint64, so that overflow wraps.
template <class T>
LINE_KERNEL(T, 4)
cumsum(Tiling tiling, int64 backwards, const T* data, T* totals, T* out) {
  tiling.each_tile([&](const Share& share) {
    Line line = share.line(tiling.length);
    if (backwards) line = {line.at(tiling.length - 1), -line.stride};
    if (!out) {
      const T total = segment_total(share, line, data);
      if (share.leads()) totals[share.line(tiling.segments).at(share.segment)] = total;
      return;
    }
    T start = neutral<T>();
    if (share.segment > 0) {
      RunningSum<T> own(start);
      share.each_summary(totals, tiling.segments, share.segment, [&](T total) { own.add(total); });
      start = share.team.sum(own.value());
    }
    scan_segment(share, line, start, data, out);
  });
}

}  // namespace scanning
