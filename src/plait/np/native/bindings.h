// The native parts of `plait.np`: what it does to a call before and after the operator's plan.
#pragma once

#include "engine/native/python.h"

namespace plait::np {

void bind_scalars(nb::module_& module);
void bind_host_data(nb::module_& module);
void bind_adapters(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_masks(nb::module_& module);
void bind_slots(nb::module_& module);

}  // namespace plait::np
