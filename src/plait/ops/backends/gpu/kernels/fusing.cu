// A reduction that computes its elements, with an expression as in `elementwise.cuh`.
//
// Each thread computes the positions that it would load in `reducing::reduce`, and folds them by
// the same code. So the result has the same bits, and each element is computed exactly once.
#include "elementwise.cuh"
#include "reducing.cu"

namespace fusing {

using namespace teams;

// `Expression::run` returns elements of type T. The geometry is in the row-major order of those.
template <class R, class T, class Expression, class G>
KERNEL reduce(Tiling tiling, IN_PLACE G geometry,
              IN_PLACE elementwise::Operands<Expression::kOperands> operands, int64 packable,
              typename R::Total* partials, uint32* arrivals, typename R::Result* out) {
  using Index = typename G::Index;
  [[maybe_unused]] const bool has_packs =
      packable != 0 && tiling.inner == 1 && operands.template are_aligned<G::kArrays>();

  const auto compute_quad = [&](const Line& line, const Slots& slots, int first) {
    const int64 start = line.at(slots.position(first));
    if constexpr (Expression::kWidth == kQuad) {
      if (has_packs && start % kQuad == 0 && slots.has(first + kQuad - 1)) {
        const auto at = geometry.places(static_cast<Index>(start));
        return Expression::template run<kQuad>(operands.each, at.in, start);
      }
    }
    Pack<T, kQuad> quad = {};
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (!slots.has(first + i)) break;
      const int64 position = start + i * line.stride;
      const auto at = geometry.places(static_cast<Index>(position));
      quad.elements[i] = Expression::template run<1>(operands.each, at.in, position).elements[0];
    }
    return quad;
  };

  // To unroll this loop would copy a long expression 16 times. The quads are shifted into place,
  // since an array with a variable index cannot stay in registers.
  const auto compute_batch = [&](const Line& line, const Slots& slots) {
    Batch<T> batch = {};
#pragma unroll 1
    for (int first = 0; first < kSlots; first += kQuad) {
#pragma unroll
      for (int quad = 0; quad + 1 < kQuads; ++quad) batch.quads[quad] = batch.quads[quad + 1];
      batch.quads[kQuads - 1] = compute_quad(line, slots, first);
    }
    return batch;
  };
  reducing::fold_lines<R>(tiling, compute_batch, partials, arrivals, out);
}

}  // namespace fusing
