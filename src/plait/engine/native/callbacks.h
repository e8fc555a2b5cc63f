// The Python objects that the core calls or reads. The modules that define them pass them to
// `_core.lend` at import, and its declaration in _core.pyi gives their types.
#pragma once

#include "engine/native/python.h"

#define PLAIT_PYTHON_OBJECTS(X) \
  /* engine */                  \
  X(error_classes)              \
  X(raise_failure)              \
  X(late_error_class)           \
  X(internal_paths)             \
  X(start_thread)               \
  X(threads)                    \
  X(running_event_loop)         \
  X(take_over_closure)          \
  X(refuse_inherited_gpu)       \
  /* dispatch */                \
  X(Spec)                       \
  X(Number)                     \
  X(Size)                       \
  X(Trace)                      \
  X(recipe_for)                 \
  X(refuse_number)              \
  X(warn_of_lost_fraction)      \
  X(refuse_by_guard)            \
  /* autograd */                \
  X(begin_write)                \
  X(NDArray)                    \
  X(F)                          \
  X(SparseGradient)             \
  X(compute_dtype)              \
  X(accumulation_dtype)         \
  X(refuse_overwritten)         \
  X(origin_from_base)

namespace plait {

// They are never freed.
struct PythonObjects {
#define PLAIT_FIELD(name) nb::handle name;
  PLAIT_PYTHON_OBJECTS(PLAIT_FIELD)
#undef PLAIT_FIELD
};
inline PythonObjects python;

void lend(nb::kwargs objects);

}  // namespace plait
