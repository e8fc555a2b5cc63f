// The submodule `_core.gpu`.
#pragma once

#include "engine/gpu/native/device_task.h"
#include "engine/native/python.h"

namespace plait::gpu {

// Releases the GIL around a call of the driver, which may block. A Fault becomes a Python error.
template <class Body>
auto call_without_gil(Body body) try {
  const WithoutGil released;
  return body();
} catch (const Fault& fault) {
  refuse(fault.error_class, fault.message);
}

// Lets Python code that runs inside a task use that task's stream, and allocate memory for it.
struct StreamAccess {
  Stream& stream;
  Sequence sequence;
  // Returns the task, if the code is a closure. Only a closure has a thread to itself, so only a
  // closure may wait for memory.
  std::function<Task*()> closure = {};
  // Whether the code is still running. Each block that it allocates keeps a pointer to this flag.
  std::shared_ptr<bool> is_open = std::make_shared<bool>(true);
};

void bind_devices(nb::module_& module);
void bind_closures(nb::module_& module);

}  // namespace plait::gpu
