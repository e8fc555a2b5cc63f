// Where a call meets autograd. The graph itself is in autograd/native/graph.h.
#pragma once

#include "ops/dispatch/native/plan.h"

namespace plait {

// Whether recording is on, and a gradient may have to reach one of the call's arrays.
inline bool is_recorded(const Arguments& arguments, const Modes& modes) {
  return modes.recording && std::ranges::any_of(arguments.arrays, &Array::may_have_gradient);
}

// A call that has been launched, and has written to no existing array.
struct RecordedCall {
  nb::handle derivative;
  std::span<Array* const> arrays;
  // The arrays' versions before the call, so that a write from another thread since is detected.
  std::span<const uint64_t> versions;
  std::span<PyObject* const> numbers, results;
  // Where the plan keeps the captures of its gradients, or null if they are not worth making.
  std::shared_ptr<Captures[]>* captures = nullptr;
};

// Gives the results their origins. Autograd, which is a layer above, sets it.
inline void (*record_call)(const RecordedCall&) = nullptr;

nb::object launch_recorded(const Plan& plan, const Arguments& arguments, nb::handle array_class);

// A composition's own calls are recorded one by one. Its second run is captured for the later ones.
nb::object run_composition(const Plan& plan, const Arguments& arguments, const Modes& modes);

}  // namespace plait
