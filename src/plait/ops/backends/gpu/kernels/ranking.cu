// The best k of each row, best first. NaN is the largest value, and of equals the first wins.
//
// `select` keeps the best k of each segment of a row, in no order, and is repeated until few are
// left. `merge` then sorts those. An element's position in the original row breaks all ties, so the
// result does not depend on the order in which threads run.

namespace ranking {

// Keys are unsigned, as wide as the element, and in the order of the values.
__device__ inline uint64 key_of(boolean element) { return element.byte != 0; }

template <class Integer>
__device__ uint64 key_of(Integer element) {
  constexpr bool is_signed = Integer(-1) < Integer(1);
  return uint64(element) + (uint64{is_signed} << (8 * sizeof(Integer) - 1));
}

// Both zeros have one key, and so have all NaNs.
__device__ inline uint64 float_key(uint64 bits, uint64 sign, uint64 infinity) {
  const uint64 size = bits & (sign - 1);
  return size > infinity ? sign + infinity + 1 : bits & sign ? sign - size : sign + size;
}

template <class Bits, int kFractionBits>
__device__ uint64 key_of(NarrowFloat<Bits, kFractionBits> element) {
  using Float = NarrowFloat<Bits, kFractionBits>;
  return float_key(element.bits, Float::kSign, Float::kInfinity);
}

__device__ inline uint64 key_of(float64 element) {
  return float_key(from_bytes<uint64>(element), uint64{1} << 63, uint64{0x7FF} << 52);
}

// A number of 16 byte-sized digits, which no two elements of a row share. Lower is better.
struct Standing {
  uint64 key, position;

  __device__ bool operator<(Standing other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
  __device__ bool operator==(Standing other) const {
    return key == other.key && position == other.position;
  }
  __device__ Standing operator&(Standing mask) const {
    return {key & mask.key, position & mask.position};
  }

  // Places count from the least significant digit.
  __device__ int digit(int place) const {
    return (place < 8 ? position : key) >> place % 8 * 8 & 255;
  }
  __device__ Standing with_digit(int place, uint64 digit) const {
    const uint64 shifted = digit << place % 8 * 8;
    return place < 8 ? Standing{key, position | shifted} : Standing{key | shifted, position};
  }
};

template <class T>
struct Row {
  T* values;
  int64* positions;
  int64 stride;

  __device__ int64 position(int64 i) const { return positions ? positions[i * stride] : i; }

  __device__ Standing standing(int64 i, bool ascending) const {
    const uint64 key = key_of(values[i * stride]);
    return {ascending ? key : ~key, static_cast<uint64>(position(i))};
  }

  __device__ void put(int64 at, const Row& from, int64 i) const {
    values[at * stride] = from.values[i * from.stride];
    positions[at * stride] = from.position(i);
  }
};

// Contiguous (outer, length, inner) arrays, whose rows run along the middle axis.
template <class T>
struct Rows {
  T* values;
  int64* positions;  // null for the original data
  int64 count, length, inner;

  __device__ Row<T> operator[](int64 row) const {
    const int64 start = row / inner * length * inner + row % inner;
    return {values + start, positions ? positions + start : nullptr, inner};
  }
};

// How many elements have each value of a digit. It lives in shared memory.
struct Histogram {
  uint32 of_digit[256];
  uint32 of_group[16];  // sums of 16 digits, which make the search short

  __device__ void clear() {
    __syncthreads();  // other threads may still be searching
    for (int digit = threadIdx.x; digit < 256; digit += blockDim.x) of_digit[digit] = 0;
    __syncthreads();
  }

  __device__ void finish() {
    __syncthreads();
    for (int group = threadIdx.x; group < 16; group += blockDim.x) {
      uint32 sum = 0;
      for (int i = 0; i < 16; ++i) sum += of_digit[16 * group + i];
      of_group[group] = sum;
    }
    __syncthreads();
  }

  // The digit of the element that is `wanted`th best. Those with lower digits come off `wanted`.
  __device__ int search(uint32& wanted) const {
    int group = 0;
    while (of_group[group] < wanted) wanted -= of_group[group++];
    int digit = 16 * group;
    while (of_digit[digit] < wanted) wanted -= of_digit[digit++];
    return digit;
  }
};

// The leading digits of a standing, as far as they are known.
struct Prefix {
  Standing digits, mask;

  __device__ bool matches(Standing standing) const { return (standing & mask) == digits; }
  __device__ bool admits(Standing standing) const { return !(digits < (standing & mask)); }
};

// Radix selection by a whole block: a prefix that admits exactly the best k from `begin` to `end`.
// Every thread reads the same counts, so all take the same turns and get the same answer.
template <class T>
__device__ Prefix find_bar(const Row<T>& row, int64 begin, int64 end, uint32 k, bool ascending,
                           int position_digits, Histogram& histogram) {
  Prefix bar = {};
  uint32 wanted = k;
  // Positions differ, so this ends by place 0. It reaches them only if there is a tie at the bar.
  for (int place = 7 + sizeof(T);; place = place == 8 ? position_digits - 1 : place - 1) {
    histogram.clear();
    for (int64 i = begin + threadIdx.x; i < end; i += blockDim.x) {
      const Standing standing = row.standing(i, ascending);
      if (bar.matches(standing)) atomicAdd(&histogram.of_digit[standing.digit(place)], 1u);
    }
    histogram.finish();
    const int digit = histogram.search(wanted);
    bar = {bar.digits.with_digit(place, digit), bar.mask.with_digit(place, 255)};
    if (histogram.of_digit[digit] == wanted) return bar;
  }
}

// One block works on each segment, which has at least k elements and fewer than 2^32.
template <class T>
KERNEL select(Rows<T> from, Rows<T> to, int64 k, int64 ascending, int64 position_digits) {
  __shared__ Histogram histogram;
  __shared__ uint32 kept;
  const int64 segments = to.length / k;
  for (int64 item = blockIdx.x; item < from.count * segments; item += gridDim.x) {
    const int64 number = item % from.count, segment = item / from.count;
    const Row<T> row = from[number], best = to[number];
    const int64 begin = from.length * segment / segments;
    const int64 end = from.length * (segment + 1) / segments;

    const Prefix bar = find_bar(row, begin, end, k, ascending, position_digits, histogram);
    if (threadIdx.x == 0) kept = 0;
    __syncthreads();
    for (int64 i = begin + threadIdx.x; i < end; i += blockDim.x) {
      if (bar.admits(row.standing(i, ascending))) {
        best.put(segment * k + atomicAdd(&kept, 1u), row, i);
      }
    }
  }
}

// How many elements of the sorted run from `begin` to `end` are better than `standing`.
template <class T>
__device__ int64 count_better(const Row<T>& row, int64 begin, int64 end, Standing standing,
                              bool ascending) {
  int64 low = begin, high = end;
  while (low < high) {
    const int64 middle = low + (high - low) / 2;
    if (row.standing(middle, ascending) < standing) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low - begin;
}

// Merges sorted runs of length `run` into runs of length `merged`, a multiple of it. Each thread
// finds the place of one element, by counting the better ones. Places beyond `to` are dropped.
template <class T>
KERNEL merge(Rows<T> from, Rows<T> to, int64 run, int64 merged, int64 ascending) {
  for (int64 item = first_item(); item < from.count * from.length; item += item_step()) {
    // In the order of memory, so that neighbouring threads read neighbouring elements.
    const int64 line = item / from.inner, i = line % from.length;
    const int64 number = line / from.length * from.inner + item % from.inner;
    const Row<T> row = from[number];
    const Standing standing = row.standing(i, ascending);

    const int64 first = i - i % merged, last = lesser(first + merged, from.length);
    int64 place = first;
    for (int64 begin = first; begin < last && place < to.length; begin += run) {
      const int64 end = lesser(begin + run, last);
      const bool is_own = begin <= i && i < end;
      place += is_own ? i - begin : count_better(row, begin, end, standing, ascending);
    }
    if (place < to.length) to[number].put(place, row, i);
  }
}

}  // namespace ranking
