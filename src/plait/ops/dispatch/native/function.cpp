#include "ops/dispatch/native/function.h"

#include <structmember.h>

#include "engine/native/calls.h"
#include "engine/native/float_mode.h"
#include "ops/dispatch/native/capture.h"

namespace plait {
namespace {

struct Function {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* name;
  PyObject* attributes;
  const Callable* body;
};

PyTypeObject* function_type = nullptr;

PyObject* dispatch(PyObject* self, PyObject* const* args, size_t count, PyObject* keywords) {
  return entry_point([&] {
    const auto& function = *reinterpret_cast<Function*>(self);
    const RawCall raw{args, static_cast<size_t>(PyVectorcall_NARGS(count)), keywords};
    ThreadState& thread = this_thread;
    const DefaultFloatMode float_mode;
    begin_call(thread, function.name);
    if (Capture::is_recording()) [[unlikely]] {
      return Capture::intercept(self, raw, current_modes());
    }
    return function.body->call(raw, current_modes());
  });
}

void dealloc(PyObject* self) {
  auto* function = reinterpret_cast<Function*>(self);
  Py_DECREF(function->name);
  Py_XDECREF(function->attributes);
  delete function->body;
  function_type->tp_free(self);
  Py_DECREF(function_type);
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

PyObject* represent(PyObject* self) {
  return PyUnicode_FromFormat("<plait operator %U>", reinterpret_cast<Function*>(self)->name);
}

// Pickled by name, as a Python function is.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(Function, attributes), READONLY, nullptr},
    {},
};

// Made on demand, by a function that Python puts in `_make_signature`.
PyGetSetDef properties[] = {
    {"__signature__",
     [](PyObject* self, void*) { return PyObject_CallMethod(self, "_make_signature", nullptr); },
     nullptr, nullptr, nullptr},
    {},
};

PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};

PyType_Slot slots[] = {
    {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
    {Py_tp_dealloc, reinterpret_cast<void*>(dealloc)},
    {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
    {Py_tp_repr, reinterpret_cast<void*>(represent)},
    {Py_tp_getset, properties},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {},
};

PyType_Spec spec = {"plait._core.Function", sizeof(Function), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                        Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                    slots};

}  // namespace

nb::object make_function(nb::str name, std::unique_ptr<const Callable> body) {
  nb::object object = checked(function_type->tp_alloc(function_type, 0));
  auto* function = reinterpret_cast<Function*>(object.ptr());
  function->vectorcall = dispatch;
  function->name = name.release().ptr();
  function->body = body.release();
  return object;
}

const Callable& body_of(nb::handle function) {
  if (!is_function(function)) throw nb::type_error("expected a Function");
  return *reinterpret_cast<Function*>(function.ptr())->body;
}

bool is_function(nb::handle object) { return Py_IS_TYPE(object.ptr(), function_type); }

nb::handle name_of(nb::handle function) {
  return reinterpret_cast<Function*>(function.ptr())->name;
}

void bind_functions(nb::module_& module) {
  nb::object type = checked(PyType_FromSpec(&spec));
  module.attr("Function") = type;
  function_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace plait
