// The submodule `_core.gpu`.
#pragma once

#include "engine/gpu/native/work.h"
#include "engine/native/python.h"

namespace plait::gpu {

// Runs code that calls the driver, and so may block, without the GIL. Raises its Fault.
template <class Body>
auto unlocked(Body body) try {
  const WithoutGil released;
  return body();
} catch (const Fault& fault) {
  refuse(fault.error_class, fault.message);
}

// How Python code that runs within a task puts work on that task's stream, and gets memory for it.
struct StreamAccess {
  Stream& stream;
  Sequence sequence;
  // Only a closure has a thread to itself, and so may wait for memory. This gives its task.
  std::function<Task*()> closure = {};
  // Whether the code is still running. Its memory shares this.
  std::shared_ptr<bool> is_open = std::make_shared<bool>(true);
};

void bind_devices(nb::module_& module);
void bind_closures(nb::module_& module);

}  // namespace plait::gpu
