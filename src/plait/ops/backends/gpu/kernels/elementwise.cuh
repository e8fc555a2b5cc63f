// The kernel of every element-wise map. What it computes is a struct that `expressions.py` prints,
// or one like it, with these members:
//
//   kOperands    how many arrays and parameters there are; the arrays come first
//   kWidth       how many elements make a pack, which is at most 16 bytes of any array
//   run<kCount>  loads, computes and stores that many neighbouring elements
//
// An output may be the same array as an input, so `run` makes all its loads before any store.

namespace elementwise {

struct Operand {
  Input input;
  // The bits of the address that must be zero for packs. It is 0 if a pack repeats one element.
  uint64 misalignment;
};

template <int kCount>
struct Operands {
  Operand each[kCount];
};

// The bytes of a pack. The compiler would move narrow elements in several instructions.
template <int kBytes>
using Words = Conditional<kBytes == 2, uint16, Pack<uint32, (kBytes + 3) / 4>>;

template <class T, int kCount>
__device__ __forceinline__ Pack<T, kCount> load(const Operand& operand, int64 offset) {
  if constexpr (kCount == 1) {
    return {{operand.input.load<T>(offset)}};
  } else {
    Words<sizeof(T) * kCount> words;
    if (operand.misalignment != 0) {
      words = *reinterpret_cast<const decltype(words)*>(operand.input.address + offset);
    } else {
      const T element = operand.input.load<T>(offset);
      Pack<T, kCount> repeated;
#pragma unroll
      for (int i = 0; i < kCount; ++i) repeated.elements[i] = element;
      words = from_bytes<decltype(words)>(repeated);
    }
    return from_bytes<Pack<T, kCount>>(words);
  }
}

template <class T, int kCount>
__device__ __forceinline__ void store(const Operand& operand, int64 offset, Pack<T, kCount> pack) {
  char* const array = const_cast<char*>(operand.input.address);
  if constexpr (kCount == 1) {
    ::store(array, offset, pack.elements[0]);
  } else {
    ::store(array, offset, from_bytes<Words<sizeof pack>>(pack));
  }
}

// The shape and the strides allow the first `packable` elements to be taken in packs. Whether the
// addresses do is known only now.
template <class Expression, class G>
KERNEL map(IN_PLACE G geometry, IN_PLACE Operands<Expression::kOperands> operands, int64 packable) {
  using Index = typename G::Index;
  constexpr int kWidth = Expression::kWidth;
  Index packs = 0;
  if constexpr (kWidth > 1) {
    uint64 stray_bits = 0;
#pragma unroll
    for (int i = 0; i < G::kArrays; ++i) {
      const Operand& operand = operands.each[i];
      stray_bits |= reinterpret_cast<uint64>(operand.input.address) & operand.misalignment;
    }
    if (stray_bits == 0) packs = static_cast<Index>(static_cast<uint64>(packable) / kWidth);
#pragma unroll 1
    for (Index i = first_item<Index>(); i < packs; i += item_step<Index>()) {
      Expression::template run<kWidth>(operands.each, geometry.places(i * kWidth).in, i * kWidth);
    }
  }
#pragma unroll 1
  for (Index i = packs * kWidth + first_item<Index>(); i < geometry.size; i += item_step<Index>()) {
    Expression::template run<1>(operands.each, geometry.places(i).in, i);
  }
}

}  // namespace elementwise
