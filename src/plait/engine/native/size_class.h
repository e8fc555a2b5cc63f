// The sizes of the blocks in the host's pool and in each GPU's.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace plait {

inline constexpr int64_t kLargestBlock = int64_t{1} << 60;

// Caps a size that no machine has, so that sums of sizes cannot overflow before it is refused.
inline int64_t capped(int64_t bytes) {
  constexpr int64_t kCap = int64_t{1} << 46;
  return std::clamp(bytes, -kCap, kCap);
}

// A pool rounds each request up to a size class, so that a block can be reused for a similar size.
struct SizeClass {
  // There are 2^precision classes to each doubling. The result is a multiple of `alignment`, which
  // is a power of two. `size` must not exceed `kLargestBlock`.
  SizeClass(int64_t size, int precision, int64_t alignment) {
    const auto last = static_cast<uint64_t>((std::max<int64_t>(size, 1) - 1) | (alignment - 1));
    const int shift = static_cast<int>(std::bit_width(last)) - 1 - precision;
    index = (static_cast<size_t>(shift - 1) << precision) + (last >> shift);
    bytes = static_cast<int64_t>(((last >> shift) + 1) << shift);
  }

  size_t index;  // below 64 << precision
  int64_t bytes;
};

}  // namespace plait
