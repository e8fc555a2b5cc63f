#include "ops/dispatch/native/recording.h"

#include "engine/native/callbacks.h"
#include "ops/dispatch/native/capture.h"

namespace plait {
namespace {

template <class Objects>
nb::object tuple_of(const Objects& objects) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(objects.size())));
  for (size_t i = 0; i < objects.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(reinterpret_cast<PyObject*>(objects[i])));
  }
  return tuple;
}

nb::object launch_write(const Plan& plan, const Arguments& arguments, nb::handle array_class) {
  const nb::object finish = call(python.begin_write, plan.derivative, tuple_of(arguments.arrays),
                                 tuple_of(arguments.numbers));
  if (finish.is_none()) return plan.launch(arguments, array_class);
  nb::object result;
  try {
    result = plan.launch(arguments, array_class, /*is_recorded_write=*/true);
  } catch (const nb::python_error&) {
    call(finish, false);
    throw;
  }
  call(finish, true);
  return result;
}

}  // namespace

nb::object launch_recorded(const Plan& plan, const Arguments& arguments, nb::handle array_class) {
  if (arguments.has_targets()) return launch_write(plan, arguments, array_class);
  SmallVector<uint64_t, 8> versions;
  for (const Array* array : arguments.arrays) versions.push_back(array->variable->version);
  nb::object result = plan.launch(arguments, array_class);
  PyObject* const only = result.ptr();
  const size_t count = plan.results.size();
  const std::span results(count == 1 ? &only : PySequence_Fast_ITEMS(only), count);
  auto* const captures = std::exchange(plan.has_run, true) ? &plan.captures : nullptr;
  record_call({plan.derivative, arguments.arrays, versions, arguments.numbers, results, captures});
  return result;
}

nb::object run_composition(const Plan& plan, const Arguments& arguments, const Modes& modes) {
  const auto run = [&] {
    return call(plan.composition, tuple_of(arguments.arrays), tuple_of(arguments.numbers));
  };
  // What a recorded write must copy first depends on which arguments share a storage.
  if (!std::exchange(plan.has_run, true) || (modes.recording && arguments.has_targets())) {
    return run();
  }
  if (!plan.captures) plan.captures.reset(new Captures[1]);
  return plan.captures[0].replay_or({arguments.arrays, arguments.numbers, modes}, run);
}

}  // namespace plait
