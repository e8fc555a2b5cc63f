// Pooling over small windows, with a thread for each element of the result.
#include "lines.cuh"
#include "windows.cuh"

namespace pooling {

using namespace windows;

constexpr int kNoWinner = -1;

template <class V>
struct Winner {
  V value;
  int tap;
};

// The first maximum, leaving out NaN and minus infinity.
template <class T>
__device__ Winner<Arithmetic<T>> winner_of(const Window& window, const Images<T>& data,
                                           const Point& output) {
  const Arithmetic<T> lowest = from_bytes<float>(0xFF800000u);
  Winner<Arithmetic<T>> best = {lowest, kNoWinner};
  window.each_input(output, [&](const Point& tap, const Point& input) {
    const auto value = window.padded(data, input, lowest);
    if (value > best.value) best = {value, window.number_of(tap)};
  });
  return best;
}

template <class T>
KERNEL maxima(IN_PLACE Window window, IN_PLACE Extent outputs, IN_PLACE Images<T> data,
              double floor, T* out) {
  outputs.each_point([&](int position, const Point& output) {
    const auto best = winner_of(window, data, output);
    out[position] = best.tap == kNoWinner ? convert<T>(floor) : convert<T>(best.value);
  });
}

template <class T>
KERNEL winners(IN_PLACE Window window, IN_PLACE Extent outputs, IN_PLACE Images<T> data,
               int32* out) {
  outputs.each_point([&](int position, const Point& output) {
    out[position] = winner_of(window, data, output).tap;
  });
}

// Which taps of a window contribute, and what they are divided by.
struct Weights {
  Images<int32> winners;  // if the address is null, all taps do
  // An average counts the taps that are in the input or this near it. A sum has a negative margin.
  int margins[kAxes];

  __device__ bool has(const Window& window, const Point& tap, const Point& output) const {
    return !winners.address || winners[output] == window.number_of(tap);
  }

  __device__ int divisor(const Window& window, const Point& output) const {
    if (margins[0] < 0) return 1;
    int count = 1;
#pragma unroll
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = window.axes[i];
      const int start = axis.input_under(0, output.along[i]), end = start + axis.taps;
      const int low = -margins[i], high = axis.inputs + margins[i];
      const int length = (end < high ? end : high) - (start > low ? start : low);
      count *= length > 0 ? length : 1;  // a window with nothing to count has no terms
    }
    return count;
  }
};

template <class T>
KERNEL sums(IN_PLACE Window window, IN_PLACE Extent outputs, IN_PLACE Images<T> values,
            IN_PLACE Weights weights, T* out) {
  outputs.each_point([&](int position, const Point& output) {
    teams::RunningSum<Arithmetic<T>> sum;
    window.each_input(output, [&](const Point& tap, const Point& input) {
      if (weights.has(window, tap, output)) sum.add(window.padded(values, input, 0));
    });
    out[position] = convert<T>(sum.value() / weights.divisor(window, output));
  });
}

// The transpose of `sums`.
template <class T>
KERNEL shares(IN_PLACE Window window, IN_PLACE Extent inputs, IN_PLACE Images<T> head,
              IN_PLACE Weights weights, T* out) {
  inputs.each_point([&](int position, const Point& input) {
    teams::RunningSum<Arithmetic<T>> sum;
    window.each_output(input, [&](const Point& tap, const Point& output) {
      if (weights.has(window, tap, output)) sum.add(head[output] / weights.divisor(window, output));
    });
    out[position] = convert<T>(sum.value());
  });
}

}  // namespace pooling
