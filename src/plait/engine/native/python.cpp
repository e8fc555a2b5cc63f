#include "engine/native/python.h"

#include <unistd.h>

namespace plait {
namespace {

nb::handle lent_objects() {
  static PyObject* const objects = PyDict_New();
  return objects;
}

// Calls `matches(frame, code)` from the innermost frame outwards until it is true.
template <class Matches>
bool find_frame(PyFrameObject* base, Matches matches) {
  nb::object current = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (auto* frame = reinterpret_cast<PyFrameObject*>(current.ptr())) {
    if (frame == base) break;
    nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    if (matches(frame, reinterpret_cast<PyCodeObject*>(code.ptr()))) return true;
    current = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return false;
}

// Compares with a tuple of path prefixes. Successive calls nearly always come from the same file.
bool is_internal(PyObject* file) {
  static PyObject* last_user_file = nullptr;
  if (file == last_user_file) return false;
  static const nb::handle prefixes = lent("internal_paths");
  for (nb::handle prefix : prefixes) {
    if (PyUnicode_Tailmatch(file, prefix.ptr(), 0, PY_SSIZE_T_MAX, -1) == 1) return true;
  }
  Py_XSETREF(last_user_file, Py_NewRef(file));
  return false;
}

bool equals(PyObject* text, const char* ascii) {
  return PyUnicode_CompareWithASCIIString(text, ascii) == 0;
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
  if (PyDict_Update(lent_objects().ptr(), objects.ptr()) < 0) throw nb::python_error();
}

nb::handle lent(const char* name) {
  PyObject* object = PyDict_GetItemString(lent_objects().ptr(), name);
  if (!object) throw std::logic_error(std::string("the core was not lent ") + name);
  return object;
}

void refuse(const std::string& error_class, const std::string& message) {
  PyErr_SetString(lent(error_class.c_str()).ptr(), message.c_str());
  throw nb::python_error();
}

std::string show(nb::handle object) { return nb::repr(object).c_str(); }

CallSite find_call_site() {
  CallSite site;
  find_frame(nullptr, [&](PyFrameObject* frame, PyCodeObject* code) {
    if (is_internal(code->co_filename)) return false;
    site = {Kept(reinterpret_cast<PyObject*>(code)), PyFrame_GetLasti(frame)};
    return true;
  });
  return site;
}

nb::tuple describe(const CallSite& site) {
  return nb::make_tuple(nb::handle(site.code.or_none()), site.instruction);
}

// The interpreter does not say why a function was called, so this goes by name. It is asked only
// when the caller is about to be blocked or refused.
bool is_in_callback(PyFrameObject* base) {
  return find_frame(base, [](PyFrameObject*, PyCodeObject* code) {
    return equals(code->co_name, "__del__") || equals(code->co_qualname, "finalize.__call__") ||
           equals(code->co_qualname, "Future._invoke_callbacks");
  });
}

}  // namespace plait
