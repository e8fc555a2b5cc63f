// An optimiser's step, in one pass over the weights.
#include <nanobind/stl/string_view.h>

#include "ops/backends/cpu/native/formulas.h"
#include "ops/backends/cpu/native/loop.h"

namespace plait {
namespace {

constexpr int kSettings = 7;

// The arrays are the weight, the gradient, the states and the output.
template <class T, class Rule>
[[gnu::always_inline]] inline void update_each(formulas::Settings<Value<T>> settings,
                                               char* const* data, npy_intp count, auto stride_of) {
  constexpr int kOut = 2 + Rule::kStates;
  std::array<char*, kOut + 1> arrays;
  std::copy_n(data, arrays.size(), arrays.begin());
#pragma GCC ivdep  // two arrays are either disjoint or the same
  for (npy_intp i = 0; i < count; ++i) {
    const auto at = [&](int array) -> T& {
      return element_at<T>(arrays[array], stride_of(array), i);
    };
    Value<T> states[2];
    for (int s = 0; s < Rule::kStates; ++s) states[s] = at(2 + s);
    at(kOut) = convert<T>(Rule{}(settings, Value<T>(at(0)), Value<T>(at(1)), states));
    for (int s = 0; s < Rule::kStates; ++s) at(2 + s) = convert<T>(states[s]);
  }
}

// The operands are the float64 settings, and then the arrays.
template <class T, class Rule>
PLAIT_VECTORISED void update(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  const auto given = [=](int i) {
    return static_cast<Value<T>>(element_at<double>(data[i], 0, 0));
  };
  const formulas::Settings<Value<T>> settings{given(0), given(1), given(2), given(3),
                                              given(4), given(5), given(6)};
  data += kSettings, strides += kSettings;
  if (std::all_of(strides, strides + 3 + Rule::kStates, [](auto s) { return s == sizeof(T); })) {
    update_each<T, Rule>(settings, data, *count, [](int) { return npy_intp{sizeof(T)}; });
  } else {
    update_each<T, Rule>(settings, data, *count, [=](int array) { return strides[array]; });
  }
}

Loop update_loop(std::string_view rule, nb::handle dtype) {
  return with_type(dtype_from(dtype), [&]<class T>() -> Loop {
    if constexpr (Floating<T>) {
      if (rule == "sgd") return {update<T, formulas::Sgd>, 2 * kSimpleCost<T>};
      if (rule == "momentum") return {update<T, formulas::Momentum>, 3 * kSimpleCost<T>};
      if (rule == "adam") return {update<T, formulas::Adam>, 5 * kSimpleCost<T>};
    }
    throw std::invalid_argument("no such optimiser for this dtype");
  });
}

}  // namespace

void bind_update_loops(nb::module_& module) { module.def("update_loop", update_loop); }

}  // namespace plait
