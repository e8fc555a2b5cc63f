#include "engine/native/jobs.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstring>

#include "engine/gpu/native/block.h"
#include "engine/gpu/native/operator_run.h"
#include "engine/native/array.h"
#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "engine/native/float_mode.h"
#include "engine/native/job.h"
#include "engine/native/numpy.h"

namespace plait {
namespace {

// Copies contiguous elements into an array, and returns the end of those that it read.
const char* store(const char* from, char* to, const Layout& layout, size_t axis, int64_t bytes) {
  if (axis == layout.shape.size()) {
    std::memmove(to, from, bytes);
    return from + bytes;
  }
  const int64_t count = layout.shape[axis];
  if (bytes / count == layout.itemsize && layout.strides[axis] == layout.itemsize) {
    return store(from, to, layout, layout.shape.size(), bytes);
  }
  for (int64_t i = 0; i < count; ++i) {
    from = store(from, to + i * layout.strides[axis], layout, axis + 1, bytes / count);
  }
  return from;
}

// No Python code runs here, so neither Ctrl-C nor a fork can find the outputs half written.
void store_results(const Job& job, nb::handle results) {
  Accesses& accesses = job.task()->accesses;
  for (const Window& output : job.outputs) accesses[output.access].variable->allocate();
  for (size_t i = 0; i < job.outputs.size(); ++i) {
    const auto& [index, layout] = job.outputs[i];
    if (layout->size == 0) continue;
    auto* result = reinterpret_cast<PyArrayObject*>(PyList_GET_ITEM(results.ptr(), i));
    store(PyArray_BYTES(result), accesses[index].variable->data() + accesses[index].offset, *layout,
          0, layout->bytes());
  }
}

void fail_reference(Job& job, Fault fault) {
  Task& task = *job.task();
  if (fault.error_class == "AllocationError" && !task.is_last_try) {
    if (Timeline* traced = job.timeline()) traced->end_run();
    job.started = nullptr;
    scheduler.retry_when_oldest(task);
    ensure_thread(Lane::reference);
  } else {
    scheduler.fail(task, std::move(fault), /*half_written=*/false);
    job.finish();
  }
}

void run_reference(Job& job) {
  if (job.task()->is_last_try) host_pool.empty_cache();  // NumPy cannot use the pool's blocks
  try {
    const InsideTask inside(&job);
    const nb::object results = call(job.body, job.views(job.inputs, false), job.scalar_bytes());
    if (job.task()) store_results(job, results);
  } catch (Fault& fault) {
    return fail_reference(job, std::move(fault));
  } catch (const nb::python_error& error) {
    if (!job.task()) throw;
    std::optional<Fault> fault = fault_from(error);
    if (!fault) {
      job.give_back();
      throw;
    }
    return fail_reference(job, std::move(*fault));
  }
  job.finish();
}

// Whether a task's failure was made for it, and is not one that it inherited.
bool is_failure_own(const Job& job) {
  const Task* task = job.task();
  return task && !task->failures.empty() && task->failures.front()->sequence == task->sequence;
}

std::optional<FailureHandle> failure_of(const Job& job) {
  const Task* task = job.task();
  if (!task || task->failures.empty()) return {};
  return FailureHandle{task->failures.front()};
}

}  // namespace

nb::list Job::views(const std::vector<Window>& windows, bool writable) const {
  nb::list result;
  for (const auto& [index, layout] : windows) {
    const Access& access = task()->accesses[index];
    if (access.variable->is_on_gpu()) {
      const uint64_t address = access.variable->block.load()->address + access.offset;
      result.append(nb::make_tuple(address, keep_for_view(*access.variable)));
    } else {
      allocate_or_refuse(*access.variable);
      result.append(numpy_view(*access.variable, *layout, access.offset, writable));
    }
  }
  return result;
}

void Job::give_back() {
  if (Timeline* traced = timeline()) traced->end_run();
  scheduler.give_back(*std::exchange(started, nullptr), Lane::reference);
  ensure_thread(Lane::reference);
}

void Job::finish() {
  if (task() && before_finishing) before_finishing();
  stamp(&Timeline::finished);
  if (Task* finished = task()) {
    if (future) mark_done(future, finished->failures.empty() ? nullptr : finished->failures[0]);
    scheduler.finish(*finished);
  }
  started = nullptr;
  InsideTask::leave(this);
  host_pool.trim();
  body.reset();  // a traceback can lead from there back here, which the collector cannot see
  future.reset();
}

void run_body(Job& job, nb::handle body, const nb::tuple& arguments) try {
  const nb::object kept = nb::borrow(body);
  const InsideTask inside(&job);
  apply(body, arguments);
} catch (const nb::python_error&) {
  if (Task* task = job.task(); task && task->failures.empty()) {
    const FailurePtr failure =
        scheduler.fail(*task, {"PlaitError", "interrupted"}, /*half_written=*/true);
    if (!this_thread.serves_lane) {  // the caller gets the interrupt in its place
      scheduler.with_ledger(
          [&](Ledger& ledger, Sequence now) { ledger.mark_raised(failure, now); });
    }
  }
  job.finish();
  throw;
}

std::optional<Fault> fault_from(const nb::python_error& error) {
  const nb::object error_class = call(python.late_error_class, error.value());
  if (error_class.is_none() && !this_thread.serves_lane) return {};
  return Fault{error_class.is_none() ? "PlaitError" : nb::cast<const char*>(error_class),
               nb::str(error.value()).c_str()};
}

void attach_reference(Task& task, nb::handle reference, std::vector<Window> inputs,
                      std::vector<Window> outputs) {
  attach(task, {nb::borrow(reference), std::move(inputs), std::move(outputs)});
}

void run_job(Task& task) {
  const DefaultFloatMode float_mode;
  if (task.gpu_run) return task.gpu_run->call_python();
  const nb::object handle = nb::borrow(task.job.get());
  Job& job = nb::cast<Job&>(handle);
  const bool is_resumed = std::exchange(job.started, &task);
  job.started_at_fork = fork_count;
  if (task.timeline && !is_resumed) task.timeline->begin_run();
  if (task.lane == Lane::closure) {
    run_closure(job, handle);
  } else {
    run_reference(job);
  }
  if (Timeline* unfinished = job.timeline()) unfinished->end_run();
}

void inherit_jobs() {
  forget_parent_threads();
  for (const auto& [job, failure] : scheduler.inherit_tasks()) {
    const Job& lost = nb::cast<Job&>(nb::handle(job.get()));
    if (lost.future) mark_done(lost.future, failure);  // its listeners are the parent's
  }
  if (scheduler.has_tasks_on(Lane::reference)) ensure_thread(Lane::reference);
}

void bind_jobs(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def_prop_ro("is_running", [](const Job& job) { return job.task() != nullptr; })
      .def_prop_ro("failure", failure_of)
      .def_prop_ro("is_failure_own", is_failure_own)
      .def_prop_ro("name", [](const Job& job) { return job.task()->program->name; })
      .def_prop_ro("future", [](const Job& job) { return job.future; })
      .def_prop_ro("site", [](const Job& job) { return describe(job.task()->site); })
      .def("read_views", [](const Job& job) { return job.views(job.inputs, false); })
      .def("write_views", [](const Job& job) { return job.views(job.outputs, true); })
      .def("fault",
           [](const Job& job, std::string error_class, std::string message, bool half_written) {
             return FailureHandle{scheduler.fail(
                 *job.task(), {std::move(error_class), std::move(message)}, half_written)};
           })
      .def("fail",
           [](const Job& job, nb::handle original, nb::handle replica) {
             scheduler.fail(*job.task(), {"PlaitError", {}}, /*half_written=*/true,
                            Kept(replica.ptr()), Kept(original.ptr()));
           })
      .def("suspend",
           [](Job& job, nb::object body) {
             job.is_plain = false;
             job.body = std::move(body);
           })
      .def("resume", resume_closure)
      .def("finish", &Job::finish);

  bind_closures(module);
  // For a thread that finishes tasks. Were a finaliser to wait there, it might wait for ever.
  module.def("call_as_task", [](nb::handle function) {
    const InsideTask inside(nullptr);
    call(function);
  });
}

}  // namespace plait
