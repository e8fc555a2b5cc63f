// The activations and their gradients. Each slope is found from the function's input, in a form
// that does not cancel where the function is flat.

namespace activations {

struct Relu {
  __device__ static double value(double x) { return x <= 0 ? 0 : x; }
  __device__ static double slope(double x) { return x > 0 ? 1 : value(x); }
};

struct Sigmoid {
  __device__ static double value(double x) {
    const double e = exp(-fabs(x));
    return (x < 0 ? e : 1) / (1 + e);
  }

  __device__ static double slope(double x) {
    const double e = exp(-fabs(x));
    return e / (1 + e * (2 + e));
  }
};

struct Tanh {
  __device__ static double value(double x) { return tanh(x); }
  __device__ static double slope(double x) { return 4 * Sigmoid::slope(2 * x); }
};

struct Softrelu {
  __device__ static double value(double x) { return Relu::value(x) + log1p(exp(-fabs(x))); }
  __device__ static double slope(double x) { return Sigmoid::value(x); }
};

struct Softsign {
  __device__ static double value(double x) {
    return fabs(x) > 0x1p60 ? copysign(1.0, x) : x / (1 + fabs(x));
  }

  __device__ static double slope(double x) {
    const double root = 1 / (1 + fabs(x));
    return root * root;
  }
};

template <class Function, class T>
KERNEL forward(IN_PLACE Geometry<2> geometry, Input data, char* out) {
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    store(out, at.in[1], static_cast<T>(Function::value(value_of(data.load<T>(at.in[0])))));
  }
}

template <class Function, class T>
KERNEL backward(IN_PLACE Geometry<3> geometry, Input head, Input data, char* out) {
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    const double slope = Function::slope(value_of(data.load<T>(at.in[1])));
    store(out, at.in[2], static_cast<T>(slope * value_of(head.load<T>(at.in[0]))));
  }
}

}  // namespace activations
