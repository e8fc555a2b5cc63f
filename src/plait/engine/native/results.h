// Waiting for results, and raising their failures. It all needs the GIL.
#pragma once

#include "engine/native/calls.h"

namespace plait {

Clock::time_point deadline_after(std::optional<double> seconds);

[[noreturn]] void refuse_in_task(const std::string& what);
[[noreturn]] void raise_failure(const FailurePtr& failure);

void bind_results(nb::module_& module);

}  // namespace plait
