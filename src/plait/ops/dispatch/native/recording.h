// Where a call meets autograd. The graph itself is in Python: see autograd/_graph.py.
#pragma once

#include "ops/dispatch/native/plan.h"

namespace plait {

// Whether recording is on, and a gradient may have to reach one of the call's arrays.
inline bool is_recorded(const Arguments& arguments, const Modes& modes) {
  return modes.recording && std::ranges::any_of(arguments.arrays, &Array::may_have_gradient);
}

nb::object launch_recorded(const Plan& plan, const Arguments& arguments, nb::handle array_class);

// A composition's own calls are recorded one by one.
nb::object run_composition(const Plan& plan, const Arguments& arguments);

}  // namespace plait
