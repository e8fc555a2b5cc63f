// Users' closures. In general a Python object runs one and reports its outcome (_closures.py).
//
// Most are *plain*: on the host, outside debug mode, and reading nothing that they also write.
// Those are called from here, and Python takes over only if there is more to do than to store the
// result.
#include <nanobind/stl/string.h>

#include <limits>

#include "engine/native/array.h"
#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "engine/native/job.h"
#include "engine/native/out_of_memory.h"

namespace plait {
namespace {

// About what the Python objects of one queued closure take, its Future above all.
constexpr int64_t kClosureBytes = 2048;

std::span<PyObject* const> items_of(nb::handle tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), static_cast<size_t>(PyTuple_GET_SIZE(tuple.ptr()))};
}

void submit_closure(Job job, nb::handle reads, nb::handle writes, int priority, std::string name) {
  wait_for_room();
  wait_for_memory(0);

  Accesses accesses;
  SmallVector<Array*, 8> arrays;
  for (const Mode mode : {Mode::read, Mode::update}) {
    for (nb::handle object : items_of(mode == Mode::read ? reads : writes)) {
      Variable* variable = variable_of(object);
      if (!variable) throw nb::type_error("expected an array or a Var");
      Array* array = Array::from(object);
      if (array) {
        (mode == Mode::read ? job.inputs : job.outputs).push_back({accesses.size(), array->layout});
      }
      if (mode == Mode::update) variable->count_write("a pushed closure");
      const size_t slot = kFirstArraySlot + arrays.size();
      accesses.push_back(array ? array->access(slot, mode)
                               : make_access(variable, 0, kWhole, slot, mode));
      arrays.push_back(array);
    }
  }
  auto program = std::make_shared<Program>();
  program->name = std::move(name);
  auto task = std::make_unique<Task>(Lane::closure, std::move(program), accesses);
  task->priority = priority;
  task->weight += kClosureBytes + std::ssize(accesses) * int64_t{sizeof(Access) + sizeof(Window)};
  attach(*task, std::move(job));
  submit(std::move(task), arrays);
}

void begin_push() {
  static const nb::handle what = nb::str("push").release();
  begin_call(this_thread, what);
}

void push(nb::object body, nb::tuple reads, nb::tuple writes, int priority, std::string name) {
  begin_push();
  submit_closure({std::move(body)}, reads, writes, priority, std::move(name));
}

// Pushes a brief reader from a thread that must not block. A submission from inside a task is never
// slowed, and does not wait in sync mode, so this poses as one.
void watch(nb::handle body, nb::tuple reads, std::string name) {
  const InsideTask inside(nullptr);
  submit_closure({nb::borrow(body)}, reads, nb::tuple(), std::numeric_limits<int>::max(),
                 std::move(name));
}

// A list or tuple of host arrays and Vars as a tuple, which nothing can change. Null for all else.
nb::object host_variables(nb::handle given) {
  if (!PyList_CheckExact(given.ptr()) && !PyTuple_CheckExact(given.ptr())) return {};
  nb::object frozen = checked(PySequence_Tuple(given.ptr()));
  const auto is_on_host = [](PyObject* item) {
    const Variable* variable = variable_of(item);
    return variable && !variable->is_on_gpu();
  };
  return std::ranges::all_of(items_of(frozen), is_on_host) ? frozen : nb::object();
}

// Returns false, and does nothing, unless the closure is plain.
bool push_plain(nb::object function, nb::object future, nb::handle given_reads,
                nb::handle given_writes, int priority, std::string name) {
  const nb::object reads = host_variables(given_reads), writes = host_variables(given_writes);
  if (!reads || !writes || checks_of(current_modes()) != Checks::none) return false;
  SmallVector<const Variable*, 8> written;
  for (PyObject* write : items_of(writes)) written.push_back(variable_of(write));
  std::ranges::sort(written);
  for (PyObject* read : items_of(reads)) {
    if (std::ranges::binary_search(written, variable_of(read))) return false;
  }
  begin_push();
  submit_closure({.body = std::move(function), .future = std::move(future)}, reads, writes,
                 priority, std::move(name));
  return true;
}

// No Python code runs here, so nothing can come between the test and the task's end.
bool finish_unwatched(Job& job, nb::handle result) {
  static const nb::handle result_name = PyUnicode_InternFromString("_result"),
                          state = PyUnicode_InternFromString("_state"), finished = python.FINISHED;
  if (!PLAIT_ATTRIBUTE(job.future, _is_watched).is(Py_False)) return false;
  nb::setattr(job.future, result_name, result);
  nb::setattr(job.future, state, finished);
  job.finish();
  return true;
}

// Whether it can be neither a Future nor a view, and hold none.
bool is_simple(PyObject* result) {
  return result == Py_None || PyBool_Check(result) || PyLong_CheckExact(result) ||
         PyFloat_CheckExact(result) || PyUnicode_CheckExact(result);
}

}  // namespace

void run_closure(Job& job, nb::handle handle) {
  if (!job.future) return run_body(job, job.body, nb::make_tuple(handle));

  const nb::object function = job.body, future = job.future;
  nb::object views = nb::none(), result = nb::none(), error = nb::none();
  if (job.task()->failures.empty()) {
    const InsideTask inside(&job);
    try {
      nb::list listed = job.views(job.inputs, /*writable=*/false);
      if (!job.outputs.empty()) listed.extend(job.views(job.outputs, /*writable=*/true));
      views = listed;
      result = vectorcall(function, PySequence_Fast_ITEMS(listed.ptr()), listed.size(), nullptr);
      if (is_simple(result.ptr()) && job.task() && finish_unwatched(job, result)) return;
    } catch (const nb::python_error& raised) {
      error = nb::borrow(raised.value());
    }
  }
  if (!job.task()) return;  // it forked, and this is the child
  const char* name = job.task()->program->name.c_str();
  run_body(job, python.take_over_closure,
           nb::make_tuple(handle, function, name, future, views, result, error));
}

void bind_closures(nb::module_& module) {
  module.def("push", push);
  module.def("watch", watch);
  module.def("push_plain", push_plain, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace plait
