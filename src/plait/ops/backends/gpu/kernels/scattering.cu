// Scattering. If several elements are written to one address, the last must win, but threads run in
// no order. So a first kernel finds the last writer of each address with a hash table, and a second
// lets only those write.

namespace scattering {

// Offsets are often evenly spaced, and would cluster if hashed by a single multiplication.
__device__ inline int64 first_slot(int64 place, int64 slots) {
  constexpr uint64 golden = 0x9E3779B97F4A7C15;
  const uint64 mixed = static_cast<uint64>(place) * golden;
  return __umul64hi((mixed ^ mixed >> 32) * golden, slots);
}

// The offset that a writer writes to, or kBadOffset. The geometry covers the offsets and the
// output.
template <class G>
__device__ int64 place_of(const G& writers, Input offsets, int64 writer) {
  const auto at = writers.places(static_cast<typename G::Index>(writer));
  const int64 offset = offsets.load<int64>(at.in[0]);
  return offset == kBadOffset ? kBadOffset : at.in[1] + offset;
}

// Marks each writer that a later one overwrites. `table`, `is_overwritten` and `is_refused` are
// cleared.
//
// A slot holds the index, plus 1, of the last writer so far to one address, and stays with that
// address. There are more slots than writers, so every probe ends.
template <class G>
KERNEL find_overwritten(IN_PLACE G writers, Input offsets, uint64* table, int64 slots,
                        uint8* is_overwritten, uint64* is_refused) {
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
        is_overwritten[lesser(rival, writer)] = 1;
        break;
      }
    }
  }
}

// As on the CPU, one bad index leaves all of the output as it was (P3).
template <class Word, class G>
KERNEL write(IN_PLACE G geometry, Input source, Input offsets, char* out,
             const uint8* is_overwritten, const uint64* is_refused) {
  if (*is_refused) return;
  using Index = typename G::Index;
  for (Index i = first_item<Index>(); i < geometry.size; i += item_step<Index>()) {
    const auto at = geometry.places(i);
    if (is_overwritten[at.in[3]]) continue;
    store(out, at.in[2] + offsets.load<int64>(at.in[1]), source.load<Word>(at.in[0]));
  }
}

// Scatter-add. Float atomics would add in a different order on every run (P5). So the writers are
// sorted stably by address, and one thread adds up all the values for an element.

template <class G>
KERNEL list_places(IN_PLACE G writers, Input offsets, int64* places) {
  for (int64 writer = first_item(); writer < writers.size; writer += item_step()) {
    places[writer] = place_of(writers, offsets, writer);
  }
}

// Each writer has a slice of the source and of the output. Those with a bad offset are left out.
// Integers are given as uint64, so that overflow wraps.
template <class T, class Writers, class Slice>
KERNEL add(IN_PLACE Writers writers, IN_PLACE Slice slice, Input source, const int64* sorted_places,
           const int64* sorted_writers, char* out) {
  for (int64 i = first_item(); i < int64{writers.size} * slice.size; i += item_step()) {
    const int64 first = i / slice.size, place = sorted_places[first];
    if (place == kBadOffset || (first > 0 && sorted_places[first - 1] == place)) continue;
    const auto within = slice.places(static_cast<typename Slice::Index>(i - first * slice.size));
    T* const element = reinterpret_cast<T*>(out + (place + within.in[1]));
    T total = *element;
    const auto is_in_run = [&](int64 rank) {
      return rank < writers.size && sorted_places[rank] == place;
    };
    const auto term = [&](int64 rank) {
      const auto writer = static_cast<typename Writers::Index>(sorted_writers[rank]);
      return source.load<T>(int64{writers.places(writer).in[0]} + within.in[0]);
    };
    // The additions must keep their order, but a long run can have several loads in flight.
    constexpr int kBatch = 8;
    int64 rank = first;
    for (; is_in_run(rank + kBatch - 1); rank += kBatch) {
      T terms[kBatch];
#pragma unroll
      for (int j = 0; j < kBatch; ++j) terms[j] = term(rank + j);
#pragma unroll
      for (int j = 0; j < kBatch; ++j) total += terms[j];
    }
    for (; is_in_run(rank); ++rank) total += term(rank);
    *element = total;
  }
}

}  // namespace scattering
