// Convolution in which each filter reads one channel, and its gradients. Its matrices would be too
// thin for cuBLAS. A channel has `multiplier` consecutive filters, and the weights are images of
// (filters, 1, taps...).
#include "../../formulas.cuh"
#include "reducing.cu"
#include "windows.cuh"

namespace depthwise {

using namespace windows;

// A null address leaves a part out.
template <class T>
struct Epilogue {
  const Arithmetic<T>*scale, *bias;
  Images<T> residual;
  double low, high;

  __device__ T operator()(Arithmetic<T> sum, const Point& point) const {
    using V = Arithmetic<T>;
    if (scale) sum *= scale[point.channel];
    if (bias) sum += bias[point.channel];
    if (residual.address) sum += residual[point];
    return convert<T>(formulas::Clip()(sum, static_cast<V>(low), static_cast<V>(high)));
  }
};

struct Multiplier {
  int filters;
  Divisor<int32> by;
};

__device__ inline Point in_channel(int channel, Point point) {
  point.channel = channel;
  return point;
}

__device__ inline Point of_filter(int filter, Point tap) {
  tap.image = filter;
  return tap;
}

template <class T>
KERNEL forward(IN_PLACE Window window, Multiplier multiplier, IN_PLACE Extent outputs,
               IN_PLACE Images<T> data, IN_PLACE Images<T> weight, IN_PLACE Epilogue<T> epilogue,
               T* out) {
  outputs.each_point([&](int position, const Point& output) {
    const int filter = output.channel;
    Arithmetic<T> sum = 0;
    window.each_input(in_channel(multiplier.by.quotient_of(filter), output),
                      [&](const Point& tap, const Point& input) {
                        sum += weight[of_filter(filter, tap)] * window.padded(data, input, 0);
                      });
    out[position] = epilogue(sum, output);
  });
}

template <class T>
KERNEL backward_data(IN_PLACE Window window, Multiplier multiplier, IN_PLACE Extent inputs,
                     IN_PLACE Images<T> head, IN_PLACE Images<T> weight,
                     IN_PLACE Epilogue<T> epilogue, T* out) {
  inputs.each_point([&](int position, const Point& input) {
    const int first = input.channel * multiplier.filters;
    Arithmetic<T> sum = 0;
    for (int filter = first; filter < first + multiplier.filters; ++filter) {
      window.each_output(in_channel(filter, input), [&](const Point& tap, const Point& output) {
        sum += weight[of_filter(filter, tap)] * head[output];
      });
    }
    out[position] = epilogue(sum, input);
  });
}

// A reduction with a line for each weight. Its positions are the `outputs` of one filter.
template <class T>
KERNEL backward_weight(teams::Tiling tiling, IN_PLACE Window window, Multiplier multiplier,
                       IN_PLACE Extent weights, IN_PLACE Extent outputs, Divisor<int64> by_length,
                       IN_PLACE Images<T> data, IN_PLACE Images<T> head, Arithmetic<T>* partials,
                       uint32* arrivals, Arithmetic<T>* out) {
  const auto products = [&](const teams::Line& line, const teams::Slots& slots) {
    const Point tap = weights.point(static_cast<int>(by_length.quotient_of(line.start)));
    const int filter = tap.image, channel = multiplier.by.quotient_of(filter);
    teams::Batch<Arithmetic<T>> batch = {};
    teams::each_slot([&](int slot) {
      if (!slots.has(slot)) return;
      const Point output = outputs.point(static_cast<int>(slots.position(slot)));
      const Point input = window.input_under(tap, in_channel(channel, output));
      batch[slot] = head[in_channel(filter, output)] * window.padded(data, input, 0);
    });
    return batch;
  };
  reducing::fold_lines<reducing::Sum<T>>(tiling, products, partials, arrivals, out);
}

}  // namespace depthwise
