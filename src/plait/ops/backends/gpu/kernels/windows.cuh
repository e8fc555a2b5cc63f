// Windows that slide over images of (batch, channels, depth, height, width). `windows.py` packs
// these structs, gives images of fewer axes a size of 1 along the others, and checks that an int
// holds every position and offset.

namespace windows {

constexpr int kAxes = 3;

struct Point {
  int image, channel, along[kAxes];
};

// The shape of the images that a kernel iterates over.
struct Extent {
  int size;
  struct {
    int size;
    Divisor<int32> by;
  } axes[kAxes + 1];  // from the channels on

  // `position` counts in row-major order.
  __device__ Point point(int position) const {
    int found[kAxes + 1];
#pragma unroll
    for (int axis = kAxes; axis >= 0; --axis) {
      const int rest = axes[axis].by.quotient_of(position);
      found[axis] = position - rest * axes[axis].size;
      position = rest;
    }
    return {position, found[0], {found[1], found[2], found[3]}};
  }

  // Shares the positions among the threads of the grid, and calls `visit(position, point)`.
  template <class Visit>
  __device__ void each_point(Visit visit) const {
    for (int i = first_item<int>(); i < size; i += item_step<int>()) visit(i, point(i));
  }
};

template <class T>
struct Images {
  const char* address;
  int strides[kAxes + 2];

  __device__ Arithmetic<T> operator[](const Point& point) const {
    int offset = point.image * strides[0] + point.channel * strides[1];
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) offset += point.along[axis] * strides[2 + axis];
    return value_of(*reinterpret_cast<const T*>(address + offset));
  }
};

struct Axis {
  int inputs, taps, stride, dilation, pad, outputs;
  Divisor<int32> by_stride;

  __device__ int input_under(int tap, int output) const {
    return output * stride + tap * dilation - pad;
  }

  // The output whose window has that tap on that input, or -1 if there is none.
  __device__ int output_over(int tap, int input) const {
    const int start = input + pad - tap * dilation;
    if (start < 0) return -1;
    const int output = by_stride.quotient_of(start);
    return output * stride == start && output < outputs ? output : -1;
  }
};

// A tap is a Point whose image and channel are 0.
struct Window {
  Axis axes[kAxes];

  __device__ int number_of(const Point& tap) const {
    return (tap.along[0] * axes[1].taps + tap.along[1]) * axes[2].taps + tap.along[2];
  }

  // It may be in the padding.
  __device__ Point input_under(const Point& tap, Point output) const {
#pragma unroll
    for (int i = 0; i < kAxes; ++i)
      output.along[i] = axes[i].input_under(tap.along[i], output.along[i]);
    return output;
  }

  __device__ bool is_inside(const Point& input) const {
    bool result = true;
#pragma unroll
    for (int i = 0; i < kAxes; ++i)
      result &= input.along[i] >= 0 && input.along[i] < axes[i].inputs;
    return result;
  }

  template <class T>
  __device__ Arithmetic<T> padded(const Images<T>& images, const Point& input,
                                  Arithmetic<T> fill) const {
    return is_inside(input) ? images[input] : fill;
  }

  // Calls `visit(tap, input)` for each tap of an output's window, in row-major order.
  template <class Visit>
  __device__ void each_input(const Point& output, Visit visit) const {
    for (int i = 0; i < axes[0].taps; ++i) {
      for (int j = 0; j < axes[1].taps; ++j) {
        for (int k = 0; k < axes[2].taps; ++k) {
          const Point tap = {0, 0, {i, j, k}};
          visit(tap, input_under(tap, output));
        }
      }
    }
  }

  // Calls `visit(tap, output)` for each output whose window covers an input. A gradient gathers its
  // terms this way, since to scatter them would need atomic additions.
  template <class Visit>
  __device__ void each_output(const Point& input, Visit visit) const {
    for (int i = 0; i < axes[0].taps; ++i) {
      const int z = axes[0].output_over(i, input.along[0]);
      for (int j = 0; z >= 0 && j < axes[1].taps; ++j) {
        const int y = axes[1].output_over(j, input.along[1]);
        for (int k = 0; y >= 0 && k < axes[2].taps; ++k) {
          const int x = axes[2].output_over(k, input.along[2]);
          if (x >= 0) visit(Point{0, 0, {i, j, k}}, Point{input.image, input.channel, {z, y, x}});
        }
      }
    }
  }
};

}  // namespace windows
