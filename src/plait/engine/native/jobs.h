// Tasks that run Python code. All of it needs the GIL.
#pragma once

#include "engine/native/layout.h"
#include "engine/native/task.h"

namespace plait {

// One of a task's accesses, as an array.
struct Window {
  size_t access;
  LayoutRef layout;
};

// Makes `task` run a reference: `reference(views of inputs, scalar bytes)` returns a contiguous
// NumPy array for each output, which the engine then stores.
void attach_reference(Task& task, nb::handle reference, std::vector<Window> inputs,
                      std::vector<Window> outputs);

// How an operator fails when its Python code raises. On a user's thread, an error that is not one
// of Plait's may come from a signal handler and is for that user, so then there is no fault.
std::optional<Fault> fault_from(const nb::python_error& error);

// Runs a task that this thread has taken. A closure may still be unfinished afterwards.
void run_job(Task& task);

// In a forked child: forgets the parent's threads, and fails its unfinished closures.
void inherit_jobs();

void bind_jobs(nb::module_& module);

}  // namespace plait
