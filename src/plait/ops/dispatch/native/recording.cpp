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

nb::object versions_of(const Arguments& arguments) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(arguments.arrays.size())));
  for (size_t i = 0; i < arguments.arrays.size(); ++i) {
    const uint64_t version = arguments.arrays[i]->variable->version;
    PyTuple_SET_ITEM(tuple.ptr(), i, checked(PyLong_FromUnsignedLongLong(version)).release().ptr());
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
  const nb::object versions = versions_of(arguments);
  nb::object result = plan.launch(arguments, array_class);
  call(python.record_call, plan.derivative, tuple_of(arguments.arrays), versions,
       tuple_of(arguments.numbers), result);
  return result;
}

nb::object run_composition(const Plan& plan, const Arguments& arguments) {
  return call(plan.composition, tuple_of(arguments.arrays), tuple_of(arguments.numbers));
}

}  // namespace plait
