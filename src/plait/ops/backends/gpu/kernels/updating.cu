// An optimiser's step, as an expression for `elementwise::map`.
#include "../../formulas.cuh"
#include "elementwise.cuh"

namespace updating {

// The operands are the output, the weight, the gradient, the states and the seven settings.
template <class Rule, class T>
struct Update {
  static constexpr int kFirstState = 3, kFirstSetting = kFirstState + Rule::kStates;
  static constexpr int kOperands = kFirstSetting + 7;
  static constexpr int kWidth = 16 / sizeof(T);

  template <int kCount, class Index>
  __device__ __forceinline__ static void run(const elementwise::Operand* operands, const Index* at,
                                             int64) {
    using V = Arithmetic<T>;
    const auto setting = [=](int i) {
      return static_cast<V>(operands[kFirstSetting + i].input.template load<double>());
    };
    const formulas::Settings<V> settings{setting(0), setting(1), setting(2), setting(3),
                                         setting(4), setting(5), setting(6)};
    Pack<T, kCount> arrays[kFirstSetting];
#pragma unroll
    for (int i = 1; i < kFirstSetting; ++i)
      arrays[i] = elementwise::load<T, kCount>(operands[i], at[i]);
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane) {
      V values[kFirstSetting];
#pragma unroll
      for (int i = 1; i < kFirstSetting; ++i) values[i] = value_of(arrays[i].elements[lane]);
      values[0] = Rule{}(settings, values[1], values[2], values + kFirstState);
#pragma unroll
      for (int i = 0; i < kFirstSetting; ++i) arrays[i].elements[lane] = convert<T>(values[i]);
    }
    elementwise::store(operands[0], at[0], arrays[0]);
#pragma unroll
    for (int i = kFirstState; i < kFirstSetting; ++i)
      elementwise::store(operands[i], at[i], arrays[i]);
  }
};

}  // namespace updating
