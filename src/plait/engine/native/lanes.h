// The Python threads that serve the lanes of closures and references. All of it needs the GIL.
#pragma once

#include "engine/native/python.h"
#include "engine/native/task.h"

namespace plait {

// How many forks lie between the first process and this one.
inline uint64_t fork_count = 0;

// Starts a thread for the lane unless one is free. Returns false if none can be started.
bool ensure_thread(Lane lane);

// In a forked child.
void forget_parent_threads();

void bind_lanes(nb::module_& module);

}  // namespace plait
