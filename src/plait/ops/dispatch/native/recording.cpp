#include "ops/dispatch/native/recording.h"

#include "engine/native/callbacks.h"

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

}  // namespace

nb::object launch_recorded(const Plan& plan, const Arguments& arguments, nb::handle array_class) {
  const nb::object arrays = tuple_of(arguments.arrays);
  if (arguments.has_targets()) call(python.check_recorded_write, plan.derivative, arrays);
  nb::object result = plan.launch(arguments, array_class);
  call(python.record, plan.derivative, arrays, tuple_of(arguments.numbers), result);
  return result;
}

nb::object run_composition(const Plan& plan, const Arguments& arguments) {
  return call(plan.composition, tuple_of(arguments.arrays), tuple_of(arguments.numbers));
}

}  // namespace plait
