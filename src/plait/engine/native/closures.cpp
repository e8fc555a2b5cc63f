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

constexpr int kTopPriority = std::numeric_limits<int>::max();

std::span<PyObject* const> items_of(nb::handle tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), static_cast<size_t>(PyTuple_GET_SIZE(tuple.ptr()))};
}

void submit_closure(Job job, nb::handle reads, nb::handle writes, int priority, std::string name) {
  ArraysInUse in_use;
  for (nb::handle given : {reads, writes}) {
    for (nb::handle object : items_of(given)) {
      if (const Array* array = Array::from(object)) in_use.add(*array);
    }
  }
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

// `future` is None for Plait's own closures.
void push(nb::object body, nb::tuple reads, nb::tuple writes, int priority, std::string name,
          nb::object future) {
  begin_push();
  submit_closure({.body = std::move(body), .future = future.is_none() ? nb::object() : future},
                 reads, writes, priority, std::move(name));
}

// Pushes a brief reader from a thread that must not block. A submission from inside a task is never
// slowed, and does not wait in sync mode, so this poses as one.
void push_without_blocking(nb::handle body, nb::tuple reads, std::string name) {
  const InsideTask inside(nullptr);
  submit_closure({nb::borrow(body)}, reads, nb::tuple(), kTopPriority, std::move(name));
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
  submit_closure({.body = std::move(function), .future = std::move(future), .is_plain = true},
                 reads, writes, priority, std::move(name));
  return true;
}

// Whether the result is certainly not a Future or a view, and contains none.
bool is_simple(PyObject* result) {
  return result == Py_None || PyBool_Check(result) || PyLong_CheckExact(result) ||
         PyFloat_CheckExact(result) || PyUnicode_CheckExact(result);
}

void run_plain(Job& job, nb::handle handle) {
  if (!job.task()->failures.empty()) return job.finish();
  const nb::object function = job.body;
  nb::object views = nb::none(), result = nb::none(), error = nb::none();
  try {
    const InsideTask inside(&job);
    nb::list listed = job.views(job.inputs, /*writable=*/false);
    if (!job.outputs.empty()) listed.extend(job.views(job.outputs, /*writable=*/true));
    views = listed;
    result = vectorcall(function, PySequence_Fast_ITEMS(listed.ptr()), listed.size(), nullptr);
  } catch (const nb::python_error& raised) {
    error = nb::borrow(raised.value());
  }
  if (!job.task()) return;  // it forked, and this is the child
  if (error.is_none() && is_simple(result.ptr())) {
    views.reset();  // a task that is short of memory tries again when this one finishes
    nb::setattr(job.future, PLAIT_NAME(_result), result);
    return job.finish();
  }
  run_body(job, python.take_over_closure, nb::make_tuple(handle, function, views, result, error));
}

// Runs the body until it has finished, or is suspended on a Future that has not.
void run_until_suspended(Job& job, nb::handle handle) {
  using enum Job::Resumption;
  for (;;) {
    job.resumption = note;
    if (job.is_plain) {
      run_plain(job, handle);
    } else {
      run_body(job, job.body, nb::make_tuple(handle));
    }
    if (!job.task() || !job.future) return;
    if (job.resumption == noted) continue;
    job.resumption = on_caller;  // starting a thread lets go of the GIL, and can be interrupted
    if (this_thread.serves_lane || ensure_thread(Lane::closure)) job.resumption = on_lane;
    return;
  }
}

void notify_listeners(nb::handle future) {
  if (!future || !PLAIT_ATTRIBUTE(future, _is_done).is(Py_True)) return;
  if (nb::len(PLAIT_ATTRIBUTE(future, _listeners)) > 0) call(PLAIT_ATTRIBUTE(future, _notify));
}

}  // namespace

void mark_done(nb::handle future, const FailurePtr& failure) {
  if (failure) nb::setattr(future, PLAIT_NAME(_failure), nb::cast(FailureHandle{failure}));
  nb::setattr(future, PLAIT_NAME(_is_done), Py_True);
}

void run_closure(Job& job, nb::handle handle) {
  const nb::object future = job.future;
  try {
    run_until_suspended(job, handle);
  } catch (const nb::python_error&) {
    if (job.started_at_fork == fork_count) notify_listeners(future);
    throw;
  }
  if (job.started_at_fork == fork_count) notify_listeners(future);
}

// The thread that finished the Future only hands the task back to its lane. So a chain of Futures
// needs no recursion, and that thread runs no callbacks and cannot be interrupted halfway.
void resume_closure(nb::handle handle) {
  Job& job = nb::cast<Job&>(handle);
  Task* const task = job.task();
  if (!task) return;
  if (job.resumption == Job::Resumption::on_lane) {
    task->priority = kTopPriority;
    scheduler.give_back(*task, Lane::closure);
  } else if (job.resumption == Job::Resumption::on_caller) {
    run_closure(job, handle);
  } else {
    job.resumption = Job::Resumption::noted;
  }
}

void bind_closures(nb::module_& module) {
  module.def("push", push, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none() = nb::none());
  module.def("push_without_blocking", push_without_blocking);
  module.def("push_plain", push_plain, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace plait
