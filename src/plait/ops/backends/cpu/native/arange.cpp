// Evenly spaced values: element i is start + i * step, computed in int64 or in float64.
#include "ops/backends/cpu/native/loop.h"

namespace plait {
namespace {

// The counter is an int32, which is ample for a chunk, since vectors cannot convert int64 to float.
template <class T, class Number, class Wide>
PLAIT_VECTORISED void fill(Wide start, Wide step, Wide first, int32_t count, T* out) {
  for (int32_t i = 0; i < count; ++i) {
    out[i] = convert<T>(static_cast<Number>(start + (first + static_cast<Wide>(i)) * step));
  }
}

template <class T, class Number>
class Arange final : public RangeKernel {
 public:
  Arange(nb::handle start, nb::handle step, nb::handle out)
      : start_(start), step_(step), out_(out) {
    cut(size_of(out), kSimpleCost<T> + 0.1, kAlignment);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    // The values fit an int64, but i * step alone may not; unsigned arithmetic wraps safely.
    using Wide = std::conditional_t<std::is_integral_v<Number>, uint64_t, double>;
    const Wide start = *start_.in<Wide>(slots), step = *step_.in<Wide>(slots);
    fill<T, Number>(start, step, static_cast<Wide>(begin), static_cast<int32_t>(end - begin),
                    out_.in<T>(slots) + begin);
  }

  Place start_, step_, out_;
};

}  // namespace

void bind_arange(nb::module_& module) {
  module.def("arange_step", [](nb::handle start, nb::handle step, nb::handle out) {
    return with_type(dtype_of(out), [&]<class T>() {
      return dtype_of(start) == DType::int64 ? make_step<Arange<T, int64_t>>(start, step, out)
                                             : make_step<Arange<T, double>>(start, step, out);
    });
  });
}

}  // namespace plait
