// How the engine uses the interpreter: the GIL, calls back into Python, errors and frames.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <new>
#include <string>

#include "engine/native/kept.h"

namespace plait {

namespace nb = nanobind;

class InsideTask;

struct ThreadState {
  bool serves_lane;        // one of the engine's own Python threads
  const InsideTask* task;  // the innermost closure or reference that it is running, if any
  bool is_reading;         // it is copying an array in order to read it
};

inline thread_local ThreadState this_thread;

// At shutdown, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its
// stack. Our destructors would then touch Python objects without the GIL, or abort the process. The
// C API throws nothing else, so this guard, put around a C API call, parks such a thread for good.
class ParkOnThreadExit {
 public:
  ~ParkOnThreadExit() {
    if (armed_) park();
  }
  void dismiss() { armed_ = false; }

 private:
  [[noreturn]] static void park();
  bool armed_ = true;
};

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() { resume(state_); }

 private:
  static void resume(PyThreadState* state);
  PyThreadState* state_;
};

// Marks the calling thread as running Python code for a job that holds its variables.
class InsideTask {
 public:
  explicit InsideTask(const void* job) : job_(job) { this_thread.task = this; }
  InsideTask(const InsideTask&) = delete;
  ~InsideTask() { this_thread.task = outer_; }

  // Ends the mark early, if it is for `job`.
  static void leave(const void* job) {
    const InsideTask*& task = this_thread.task;
    while (task && task->job_ == job) task = task->outer_;
  }

  PyFrameObject* const base = PyEval_GetFrame();  // the frame that was on top at the start

 private:
  const void* job_;
  const InsideTask* outer_ = this_thread.task;
};

// Takes over a new reference from the C API, and throws if it is null.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

nb::object vectorcall(nb::handle function, PyObject* const* args, size_t count, PyObject* keywords);
nb::object apply(nb::handle function, nb::handle args, nb::handle kwargs = {});

template <class... Args>
nb::object call(nb::handle function, Args&&... args) {
  return apply(function, nb::make_tuple(std::forward<Args>(args)...));
}

// An attribute's name as a Python string that is made only once. `attr` makes it on every call.
#define PLAIT_NAME(name)                                                  \
  [] {                                                                    \
    static const nb::handle interned = PyUnicode_InternFromString(#name); \
    return interned;                                                      \
  }()
#define PLAIT_ATTRIBUTE(object, name) nb::getattr(object, PLAIT_NAME(name))

// One of the classes in _errors.py.
nb::handle error_class(const char* name);

[[noreturn]] void refuse(const std::string& class_name, const std::string& message);
std::string show(nb::handle object);

// A frame on the calling thread's stack, or null beyond its end.
class PythonFrame : public nb::object {
 public:
  using nb::object::object;
  static PythonFrame current();
  PythonFrame caller() const;

  PyFrameObject* get() const { return reinterpret_cast<PyFrameObject*>(ptr()); }
  PyCodeObject& code() const;
  bool is_generator() const { return code().co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR); }
  // Compares with the function's name and with its qualified name.
  bool is_named(std::initializer_list<const char*> names) const;
};

// The innermost frame outside the package.
CallSite find_call_site();
// For Python: the code object or None, and the offset in it.
nb::tuple describe(const CallSite& site);

// Whether a finaliser or a standard Future's callback is running on this thread, above `base` if
// given.
bool is_in_callback(PyFrameObject* base = nullptr);

// Runs `body`, which returns an nb::object, as a C API entry point.
template <class Body>
PyObject* entry_point(Body body) {
  try {
    return body().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_SetString(error_class("AllocationError").ptr(), "out of memory");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_SystemError, error.what());
  }
  return nullptr;
}

}  // namespace plait
