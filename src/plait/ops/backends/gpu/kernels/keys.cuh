// Sort keys: unsigned integers as wide as an element, which are ordered as the values are. +0 and
// -0 have the same key. All NaNs have the highest key.

namespace keys {

template <class T>
using Key = Conditional<sizeof(T) == 8, uint64, uint32>;

template <class T>
constexpr Key<T> kTopBit = Key<T>{1} << (8 * sizeof(T) - 1);
template <class T>
constexpr Key<T> kHighestKey = kTopBit<T> - 1 + kTopBit<T>;

template <class T>
__device__ Key<T> key_of(T element) {
  if constexpr (kIsFloat<T>) {
    constexpr int fraction_bits = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
    constexpr Key<T> sign = kTopBit<T>, infinity = sign - (Key<T>{1} << fraction_bits);
    const Key<T> bits = from_bytes<Conditional<sizeof(T) == 2, uint16, Key<T>>>(element);
    const Key<T> size = bits & (sign - 1);
    return size > infinity ? kHighestKey<T> : bits & sign ? sign - size : sign + size;
  } else {
    return static_cast<Key<T>>(value_of(element)) + (kIsSignedInteger<T> ? kTopBit<T> : 0);
  }
}

}  // namespace keys
