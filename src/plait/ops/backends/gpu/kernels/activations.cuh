// The activations and their gradients, in float32 or float64. Each slope is found from the
// function's input, in a form that does not cancel where the function is flat.

namespace activations {

// e^-size. A large output gradient times a subnormal slope can be a normal number. So a tiny power
// is stored as its square root, and the gradient is multiplied by that twice.
template <class V>
struct Decay {
  bool is_tiny;  // too small to change a sum with 1
  V power;

  __device__ explicit Decay(V size) : is_tiny(size > 64), power(exp(is_tiny ? size / -2 : -size)) {}
};

// The sigmoid's gradient, times a factor of at most 4.
template <class V>
__device__ V bell(V head, V x, V factor) {
  const Decay<V> decay(fabs(x));
  const V e = decay.power;
  return decay.is_tiny ? factor * e * head * e : factor * e / (1 + e * (2 + e)) * head;
}

template <class V>
__device__ V relu(V x) {
  return x <= 0 ? V(0) : x;
}

template <class V>
__device__ V relu_backward(V head, V x) {
  return x > 0 ? head : relu(x);
}

template <class V>
__device__ V sigmoid(V x) {
  const V e = exp(-fabs(x));
  return (x < 0 ? e : V(1)) / (1 + e);
}

template <class V>
__device__ V sigmoid_backward(V head, V x) {
  return bell(head, x, V(1));
}

template <class V>
__device__ V tanh_backward(V head, V x) {
  return bell(head, x + x, V(4));
}

template <class V>
__device__ V softrelu(V x) {
  return relu(x) + log1p(exp(-fabs(x)));
}

template <class V>
__device__ V softrelu_backward(V head, V x) {
  const Decay<V> decay(fabs(x));
  const V e = decay.power;
  if (decay.is_tiny) return x < 0 ? e * head * e : head;
  return (x < 0 ? e : V(1)) / (1 + e) * head;
}

template <class V>
__device__ V softsign(V x) {
  return fabs(x) > V(0x1p60) ? copysign(V(1), x) : x / (1 + fabs(x));
}

template <class V>
__device__ V softsign_backward(V head, V x) {
  const V root = 1 / (1 + fabs(x));
  return root * head * root;
}

}  // namespace activations
