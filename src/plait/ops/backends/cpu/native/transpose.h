// Transposes a block of elements of any size, in 16-byte registers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace plait {

// Rows of contiguous elements, `pitch` bytes apart.
struct Rows {
  char* data;
  int64_t pitch;

  template <class T>
  Rows from(int64_t row, int64_t column) const {
    return {data + row * pitch + column * int64_t{sizeof(T)}, pitch};
  }
};

// Interleaving the first half of n rows with the second, log2(n) times, transposes them.
template <class T, size_t... i>
void transpose_square(Rows source, Rows target, std::index_sequence<i...>) {
  constexpr size_t n = sizeof...(i);
  typedef T Row __attribute__((vector_size(n * sizeof(T))));
  Row rows[n];
  (std::memcpy(&rows[i], source.from<T>(i, 0).data, sizeof(Row)), ...);
#pragma GCC unroll 4
  for (size_t round = 1; round < n; round *= 2) {
    const Row old[] = {rows[i]...};
#pragma GCC unroll 8
    for (size_t j = 0; j < n / 2; ++j) {
      const Row a = old[j], b = old[j + n / 2];
      rows[2 * j] = __builtin_shufflevector(a, b, (i % 2 * n + i / 2)...);
      rows[2 * j + 1] = __builtin_shufflevector(a, b, (i % 2 * n + i / 2 + n / 2)...);
    }
  }
  (std::memcpy(target.from<T>(i, 0).data, &rows[i], sizeof(Row)), ...);
}

// `rows` and `columns` are the source's. T is an unsigned integer of the elements' size.
template <class T>
[[gnu::flatten]] void transpose(Rows source, int64_t rows, int64_t columns, Rows target) {
  constexpr int64_t kSide = 16 / sizeof(T);
  constexpr int64_t kAhead = 16;  // rows to prefetch; the processor does not follow long strides
  if (rows < kSide || columns < kSide) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        std::memcpy(target.from<T>(j, i).data, source.from<T>(i, j).data, sizeof(T));
      }
    }
    return;
  }
  // The last square in each direction overlaps the one before it.
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t i = row + kAhead; i < std::min(row + kAhead + kSide, rows); ++i) {
      for (int64_t j = 0; j < columns; j += 64 / sizeof(T)) {
        __builtin_prefetch(source.from<T>(i, j).data);
      }
    }
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t i = std::min(row, rows - kSide), j = std::min(column, columns - kSide);
      transpose_square<T>(source.from<T>(i, j), target.from<T>(j, i),
                          std::make_index_sequence<kSide>{});
    }
  }
}

inline void transpose(int64_t itemsize, Rows source, int64_t rows, int64_t columns, Rows target) {
  const auto function = itemsize == 1   ? transpose<uint8_t>
                        : itemsize == 2 ? transpose<uint16_t>
                        : itemsize == 4 ? transpose<uint32_t>
                                        : transpose<uint64_t>;
  function(source, rows, columns, target);
}

}  // namespace plait
