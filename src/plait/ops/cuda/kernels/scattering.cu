// Writing by offsets. Of several writers to one place the last must win, but threads have no order.
// So the writers first compete for their places in a hash table, and then only the winners write.

namespace scattering {

KERNEL clear(uint64* words, int64 count) {
  for (int64 i = first_item(); i < count; i += item_step()) words[i] = 0;
}

// Offsets are often evenly spaced, which one multiplication alone can leave in clusters.
__device__ inline int64 first_slot(int64 place, int64 slots) {
  constexpr uint64 golden = 0x9E3779B97F4A7C15;
  const uint64 mixed = static_cast<uint64>(place) * golden;
  return __umul64hi((mixed ^ mixed >> 32) * golden, slots);
}

// Where a writer writes, or kBadOffset. The geometry is that of the offsets and the output.
__device__ inline int64 place_of(const Geometry<2>& writers, Input offsets, int64 writer) {
  const auto at = writers.places(writer);
  const int64 offset = offsets.load<int64>(at.in[0]);
  return offset == kBadOffset ? kBadOffset : at.in[1] + offset;
}

// Marks each writer that a later one overwrites. `table`, `has_lost` and `is_refused` are cleared.
//
// A slot holds 1 more than the last writer so far to some place, and never changes its place. There
// are more slots than writers, so every probe ends.
KERNEL compete(IN_PLACE Geometry<2> writers, Input offsets, uint64* table, int64 slots,
               uint8* has_lost, uint64* is_refused) {
  for (int64 writer = first_item(); writer < writers.size; writer += item_step()) {
    const int64 place = place_of(writers, offsets, writer);
    if (place == kBadOffset) {
      *is_refused = 1;
      continue;
    }
    const uint64 claim = writer + 1;
    for (int64 slot = first_slot(place, slots);; slot = slot + 1 == slots ? 0 : slot + 1) {
      const uint64 holder = atomicCAS(&table[slot], uint64{0}, claim);
      if (holder == 0) break;
      if (place_of(writers, offsets, holder - 1) == place) {
        const int64 rival = atomicMax(&table[slot], claim) - 1;
        has_lost[lesser(rival, writer)] = 1;
        break;
      }
    }
  }
}

// As on the CPU, one bad index leaves all of the output as it was (P3).
template <class Word>
KERNEL write(IN_PLACE Geometry<4> geometry, Input source, Input offsets, char* out,
             const uint8* has_lost, const uint64* is_refused) {
  if (*is_refused) return;
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    if (has_lost[at.in[3]]) continue;
    store(out, at.in[2] + offsets.load<int64>(at.in[1]), source.load<Word>(at.in[0]));
  }
}

}  // namespace scattering
