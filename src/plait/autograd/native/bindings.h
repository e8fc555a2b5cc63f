// The submodule `_core.autograd`.
#pragma once

#include <nanobind/nanobind.h>

namespace plait::autograd {

void bind(nanobind::module_& core);
void bind_graph(nanobind::module_& module);

}  // namespace plait::autograd
