// Looks up the routines in `vector/` for an instruction set, by its name.
#pragma once

#include <nanobind/stl/string_view.h>

#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/cpu/native/vector/interface.h"

namespace plait {

// The instruction sets that this processor supports, from the fastest.
inline auto usable_sets() {
  std::vector<std::pair<std::string_view, const vector::InstructionSet*>> sets;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    sets.emplace_back("avx512", &vector::kAvx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    sets.emplace_back("avx2", &vector::kAvx2);
  }
#endif
  sets.emplace_back("baseline", &vector::kBaseline);
  return sets;
}

inline const vector::InstructionSet& set_named(std::string_view instruction_set) {
  for (const auto& [name, set] : usable_sets()) {
    if (name == instruction_set) return *set;
  }
  throw std::invalid_argument("this processor has no such instruction set");
}

template <class T>
const vector::Routines<T>& routines_for(std::string_view instruction_set) {
  if constexpr (std::is_same_v<T, float>) {
    return set_named(instruction_set).float32;
  } else {
    return set_named(instruction_set).float64;
  }
}

}  // namespace plait
