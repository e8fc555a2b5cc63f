// Functions of single values, which the CPU's kernels include too. So nothing here may need more
// than the maths library. They are called with an element's own type, or float for float16.

namespace formulas {

constexpr double kPi = 3.141592653589793;

__device__ inline double not_a_number() { return sqrt(-1.0); }

__device__ inline double log_gamma(double x) {
#ifdef __CUDACC__
  return lgamma(x);
#else
  int sign;  // which `lgamma` would write to a global, from every thread
  return lgamma_r(x, &sign);
#endif
}

// Element-wise functions.

template <int kCount>
struct Formula {
  static constexpr int kInputs = kCount;
};

// NaN gives 0.
struct Sign : Formula<1> {
  template <class V>
  __device__ V operator()(V x) const {
    return x > 0 ? V(1) : x <= 0 && x != 0 ? V(-1) : V(0);
  }
};

// A half goes away from zero. Adding 0.5 first would round twice.
struct Round : Formula<1> {
  template <class V>
  __device__ V operator()(V x) const {
    const V whole = trunc(x), rest = x - whole;
    return rest >= V(0.5) ? whole + 1 : rest <= V(-0.5) ? whole - 1 : whole;
  }
};

// A half goes down.
struct Rint : Formula<1> {
  template <class V>
  __device__ V operator()(V x) const {
    return x - trunc(x) == V(0.5) ? trunc(x) : Round{}(x);
  }
};

// NaN wins, and of two zeros the first. NumPy's choice of zero depends on the element's place.
struct Maximum : Formula<2> {
  template <class V>
  __device__ V operator()(V a, V b) const {
    return b != b ? b : b > a ? b : a;
  }
};

struct Minimum : Formula<2> {
  template <class V>
  __device__ V operator()(V a, V b) const {
    return b != b ? b : b < a ? b : a;
  }
};

struct Clip : Formula<3> {
  template <class V>
  __device__ V operator()(V x, V low, V high) const {
    const V raised = x < low ? low : x;
    return x > high ? high : raised;
  }
};

struct Where : Formula<3> {
  template <class V>
  __device__ V operator()(V condition, V a, V b) const {
    return condition != 0 ? a : b;
  }
};

struct SmoothL1 : Formula<2> {
  template <class V>
  __device__ V operator()(V x, V sigma) const {
    const V curvature = sigma * sigma, bend = 1 / curvature;
    return fabs(x) > bend ? fabs(x) - bend / 2 : x * curvature * x / 2;
  }
};

// The gradient of `maximum(a, b)` for `a`. Equal operands get half each.
struct MaximumBackward : Formula<3> {
  template <class V>
  __device__ V operator()(V head, V a, V b) const {
    const V share = a == b ? head / 2 : head;
    return a < b ? V(0) : share;
  }
};

// `1 + erf` would cancel to zero in the lower tail, where `erfc` keeps its digits.
__device__ inline double normal_cdf(double x) { return erfc(x * -0.7071067811865476) / 2; }

// Beyond this size the normal density is zero in double, and an infinite x must not multiply it.
constexpr double kNormalTail = 40;

struct Gelu : Formula<1> {
  __device__ double operator()(double x) const {
    return x < -kNormalTail ? -0.0 : x * normal_cdf(x);
  }
};

struct GeluDerivative : Formula<1> {
  __device__ double operator()(double x) const {
    if (fabs(x) > kNormalTail) return x > 0 ? 1 : 0;
    return normal_cdf(x) + x * exp(x * x / -2) / sqrt(2 * kPi);
  }
};

struct Erf : Formula<1> {
  __device__ double operator()(double x) const { return erf(x); }
};

// Winitzki's approximation has about three digits, and each step of Halley's method triples them.
struct Erfinv : Formula<1> {
  __device__ double operator()(double x) const {
    const double size = fabs(x);
    if (!(size < 1)) return size == 1 ? x / (1 - size) : not_a_number();
    const double tail = log((1 - size) * (1 + size)), middle = 2 / (kPi * 0.147) + tail / 2;
    double y = sqrt(fabs(sqrt(middle * middle - tail / 0.147) - middle));
    for (int i = 0; i < 3; ++i) {
      const double error = size < 0.5 ? erf(y) - size : (1 - size) - erfc(y);
      const double step = error * exp(y * y) * (sqrt(kPi) / 2);
      y -= step / (1 + y * step);
    }
    return copysign(y, x);
  }
};

struct Gamma : Formula<1> {
  __device__ double operator()(double x) const { return tgamma(x); }
};

struct Gammaln : Formula<1> {
  __device__ double operator()(double x) const { return log_gamma(x); }
};

// The derivative of that order of the digamma function.
struct Polygamma : Formula<2> {
  __device__ double operator()(double x, double order) const {
    const int n = static_cast<int>(order);
    if (!(x < 0)) return of_positive(x, n);
    // The reflection formula. Its cotangent is periodic, so the same formula gives that too.
    const double mirrored = of_positive(1 - x, n) - of_positive(ceil(x) - x, n);
    return of_positive(x - floor(x), n) + (n % 2 ? -mirrored : mirrored);
  }

  // Twelve terms of the sum of 1 / (x + k)^(n + 1), and the rest by the Euler-Maclaurin formula.
  __device__ static double of_positive(double x, int n) {
    constexpr double bernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                    5. / 66, -691. / 2730, 7. / 6};
    double sum = 0;
    for (int k = 0; k < 12; ++k) sum += power(1 / (x + k), n + 1);
    const double far = 1 / (x + 12);
    sum += (n == 0 ? -log(x + 12) : power(far, n) / n) + power(far, n + 1) / 2;
    double term = power(far, n + 2) * (n + 1) / 2;
    for (int k = 1; k <= 7; ++k) {
      sum += bernoulli[k - 1] * term;
      term *= far * far * (n + 2 * k) * (n + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2));
    }
    for (int k = 1; k <= n; ++k) sum *= -k;
    return -sum;
  }

  __device__ static double power(double base, int exponent) {
    double result = 1;
    for (int i = 0; i < exponent; ++i) result *= base;
    return result;
  }
};

// Optimisers. Each gives the new weight, and changes its kStates states.

template <class V>
struct Settings {
  V rate, decay, rescale, limit, beta1, beta2, epsilon;

  __device__ V clipped(V gradient) const {
    return limit >= 0 ? Clip{}(gradient, -limit, limit) : gradient;
  }
};

struct Sgd {
  static constexpr int kStates = 0;

  template <class V>
  __device__ V operator()(const Settings<V>& s, V weight, V gradient, V*) const {
    return weight - s.rate * (s.clipped(s.rescale * gradient) + s.decay * weight);
  }
};

struct Momentum {
  static constexpr int kStates = 1;

  template <class V>
  __device__ V operator()(const Settings<V>& s, V weight, V gradient, V* states) const {
    states[0] = s.beta1 * states[0] - s.rate * (s.clipped(s.rescale * gradient) + s.decay * weight);
    return weight + states[0];
  }
};

struct Adam {
  static constexpr int kStates = 2;

  template <class V>
  __device__ V operator()(const Settings<V>& s, V weight, V gradient, V* states) const {
    gradient = s.clipped(s.rescale * gradient + s.decay * weight);
    states[0] = s.beta1 * states[0] + (1 - s.beta1) * gradient;
    states[1] = s.beta2 * states[1] + (1 - s.beta2) * gradient * gradient;
    return weight - s.rate * states[0] / (sqrt(states[1]) + s.epsilon);
  }
};

// Draws by rejection, from two parameters. `blocks(n)` is the element's own n-th block of random
// bits. A parameter that is out of range gives NaN.

// Marsaglia and Tsang, 2000. A shape below 1 is raised by 1, and the draw scaled back.
struct GammaDraw {
  template <class Blocks>
  __device__ double operator()(Blocks blocks, double shape, double scale) const {
    if (!(shape > 0 && scale > 0)) return not_a_number();
    if (isinf(shape)) return shape;
    const double d = (shape < 1 ? shape + 1 : shape) - 1. / 3;
    for (int n = 0;; n += 2) {
      const auto first = blocks(n), second = blocks(n + 1);
      const double z =
          sqrt(-2 * log(1 - first.fine_fraction(0))) * cos(2 * kPi * first.fine_fraction(1));
      const double w = z / (3 * sqrt(d)), growth = w * (3 + w * (3 + w));
      const double u = 1 - second.fine_fraction(0);
      // The first test only spares most draws the logarithms.
      if (u < 1 - 0.0331 * (z * z) * (z * z) ||
          (w > -1 && log(u) < z * z / 2 + d * (3 * log1p(w) - growth))) {
        const double back = shape < 1 ? exp(log(1 - second.fine_fraction(1)) / shape) : 1;
        return d * ((1 + w) * (1 + w) * (1 + w)) * back * scale;
      }
    }
  }
};

// A small mean by inversion, and a large one by Hoermann's transformed rejection, 1993.
struct PoissonDraw {
  template <class Blocks>
  __device__ double operator()(Blocks blocks, double mean, double) const {
    if (!(mean >= 0)) return not_a_number();
    if (isinf(mean)) return mean;
    if (mean < 10) {
      double k = 0, chance = exp(-mean), left = blocks(0).fine_fraction(0);
      for (; left >= chance && chance > 0x1p-60; chance *= mean / ++k) left -= chance;
      return k;
    }
    const double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
    for (int n = 0;; ++n) {
      const auto block = blocks(n);
      const double u = block.fine_fraction(0) - 0.5, v = 1 - block.fine_fraction(1);
      const double edge = 0.5 - fabs(u), k = floor((2 * a / edge + b) * u + mean + 0.43);
      if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
      if (k < 0 || (edge < 0.013 && v > edge)) continue;
      const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
      if (log(height) <= k * log(mean) - mean - log_gamma(k + 1)) return k;
    }
  }
};

}  // namespace formulas
