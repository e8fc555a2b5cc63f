#include "engine/native/python.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "engine/native/callbacks.h"

namespace plait {
namespace {

// Compares with a tuple of path prefixes. Successive calls nearly always come from the same file.
bool is_internal(PyObject* file) {
  static PyObject* last_user_file = nullptr;
  if (file == last_user_file) return false;
  for (nb::handle prefix : python.internal_paths) {
    if (PyUnicode_Tailmatch(file, prefix.ptr(), 0, PY_SSIZE_T_MAX, -1) == 1) return true;
  }
  Py_XSETREF(last_user_file, Py_NewRef(file));
  return false;
}

}  // namespace

void ParkOnThreadExit::park() {
  for (;;) pause();
}

[[gnu::noinline]] void WithoutGil::resume(PyThreadState* state) {
  ParkOnThreadExit guard;
  PyEval_RestoreThread(state);
  guard.dismiss();
}

nb::object vectorcall(nb::handle function, PyObject* const* args, size_t count,
                      PyObject* keywords) {
  ParkOnThreadExit guard;
  PyObject* result = PyObject_Vectorcall(function.ptr(), args, count, keywords);
  guard.dismiss();
  return checked(result);
}

nb::object apply(nb::handle function, nb::handle args, nb::handle kwargs) {
  ParkOnThreadExit guard;
  PyObject* result = PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr());
  guard.dismiss();
  return checked(result);
}

void lend(nb::kwargs objects) {
  const std::map<std::string, nb::handle*> fields = {
#define PLAIT_ENTRY(name) {#name, &python.name},
      PLAIT_PYTHON_OBJECTS(PLAIT_ENTRY)
#undef PLAIT_ENTRY
  };
  for (auto [name, object] : objects) *fields.at(nb::str(name).c_str()) = object.inc_ref();
}

nb::handle error_class(const char* name) {
  PyObject* found = PyDict_GetItemString(python.error_classes.ptr(), name);
  return found ? found : PyExc_SystemError;
}

void refuse(const std::string& class_name, const std::string& message) {
  PyErr_SetString(error_class(class_name.c_str()).ptr(), message.c_str());
  throw nb::python_error();
}

std::string show(nb::handle object) { return nb::repr(object).c_str(); }

PythonFrame PythonFrame::current() {
  return nb::borrow<PythonFrame>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
}

PythonFrame PythonFrame::caller() const {
  return nb::steal<PythonFrame>(reinterpret_cast<PyObject*>(PyFrame_GetBack(get())));
}

PyCodeObject& PythonFrame::code() const {
  PyCodeObject* code = PyFrame_GetCode(get());
  Py_DECREF(code);  // the frame keeps it alive
  return *code;
}

bool PythonFrame::is_named(std::initializer_list<const char*> names) const {
  return std::ranges::any_of(names, [&code = code()](const char* name) {
    return PyUnicode_CompareWithASCIIString(code.co_name, name) == 0 ||
           PyUnicode_CompareWithASCIIString(code.co_qualname, name) == 0;
  });
}

CallSite find_call_site() {
  for (PythonFrame frame = PythonFrame::current(); frame; frame = frame.caller()) {
    PyCodeObject& code = frame.code();
    if (is_internal(code.co_filename)) continue;
    return {Kept(reinterpret_cast<PyObject*>(&code)), PyFrame_GetLasti(frame.get())};
  }
  return {};
}

nb::tuple describe(const CallSite& site) {
  return nb::make_tuple(nb::handle(site.code.or_none()), site.instruction);
}

// The interpreter does not say why a function was called, so this goes by name. It is asked only
// when the caller is about to be blocked or refused.
bool is_in_callback(PyFrameObject* base) {
  for (PythonFrame frame = PythonFrame::current(); frame && frame.get() != base;
       frame = frame.caller()) {
    if (frame.is_named({"__del__", "finalize.__call__", "Future._invoke_callbacks"})) return true;
  }
  return false;
}

}  // namespace plait
