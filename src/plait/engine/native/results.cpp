#include "engine/native/results.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "engine/gpu/native/pending.h"
#include "engine/native/callbacks.h"

namespace plait {
namespace {

constexpr double kLongestTimeout = 1e9;  // seconds; beyond this the clock's count would overflow

void begin_wait(const char* what) {
  if (this_thread.task) refuse_in_task(what);
  callers.allowance = kInlineAllowance;
}

// Waits for the tasks that write the variables, or for all that use them, and raises their failure.
bool wait_for(nb::tuple objects, bool readers_too, std::optional<double> timeout) {
  begin_wait("wait");
  const Clock::time_point deadline = deadline_after(timeout);

  ArraysInUse in_use;
  std::vector<const Variable*> variables;
  std::vector<Range> ranges;
  std::vector<Condition> conditions;
  for (nb::handle object : objects) {
    const Variable* variable = variable_of(object);
    if (!variable) throw nb::type_error("expected an array or a Var");
    const Mode mode = readers_too ? Mode::update : Mode::read;
    if (!variable->is_on_gpu() && variable->is_free_for(mode)) continue;
    variables.push_back(variable);
    const Array* array = Array::from(object);
    if (array) in_use.add(*array);
    ranges.push_back(array ? array->range() : kWhole);
    conditions.push_back(scheduler.uses_finished(*variable, ranges.back(), readers_too));
  }
  if (variables.empty()) return true;
  const Blocked blocked(readers_too ? "wait" : "read");
  for (const Condition& condition : conditions) {
    if (!wait_until(condition, deadline)) return false;
  }

  // A task leaves an array on a GPU when it is launched, so the device may still be at work.
  std::vector<FailurePtr> failures;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!variables[i]->block) continue;
    const gpu::PendingUses pending(*variables[i]->block, ranges[i], readers_too);
    if (!wait_until([&] { return pending.is_done(); }, deadline)) return false;
    for (const FailurePtr& failure : pending.failures()) insert_by_age(failures, failure);
  }

  scheduler.with_ledger([&](Ledger&, Sequence now) {
    for (size_t i = 0; i < variables.size(); ++i) {
      if (variables[i]->taint) variables[i]->taint->collect(now, ranges[i], failures);
    }
  });
  graveyard.clear();
  if (!failures.empty()) raise_failure(failures.front());
  return true;
}

// Returns the failures not raised before, with their original exceptions, and how many more there
// were. All of them now count as raised.
nb::tuple wait_for_all() {
  begin_wait("waitall");
  const Blocked blocked("waitall");
  const Sequence horizon = drain();
  const Ledger::Report report = scheduler.with_ledger(
      [&](Ledger& ledger, Sequence now) { return ledger.mark_all_raised(horizon, now); });
  nb::list failures;
  for (const auto& [failure, original] : report.entries) {
    failures.append(nb::make_tuple(FailureHandle{failure}, nb::handle(original.or_none())));
  }
  return nb::make_tuple(failures, report.unlisted);
}

nb::object mark_raised(const FailureHandle& handle) {
  const Kept original = scheduler.with_ledger(
      [&](Ledger& ledger, Sequence now) { return ledger.mark_raised(handle.failure, now); });
  return nb::borrow(original.or_none());
}

void bind_failures(nb::module_& module) {
  using Self = const FailureHandle&;
  nb::class_<FailureHandle>(module, "Failure")
      .def_prop_ro("task_name", [](Self self) { return self.failure->cause->task_name; })
      .def_prop_ro("site", [](Self self) { return describe(self.failure->cause->site); })
      .def_prop_ro("error_class", [](Self self) { return self.failure->cause->fault.error_class; })
      .def_prop_ro("message", [](Self self) { return self.failure->cause->fault.message; })
      .def_prop_ro("replica",
                   [](Self self) { return nb::borrow(self.failure->cause->replica.or_none()); })
      .def("mark_raised", mark_raised)
      .def("set_exit_report",
           [](Self self, std::string text) { self.failure->exit_report = std::move(text); });
}

// A method of arrays. It is native because a Python method would cost as much as a small operator.
PyObject* wait_to_read(PyObject* self, PyObject*) {
  return entry_point([&] {
    const Variable& variable = *Array::from(self)->variable;
    begin_wait("wait");
    if (variable.is_on_gpu() || !variable.is_free_for(Mode::read)) {
      wait_for(nb::make_tuple(nb::handle(self)), /*readers_too=*/false, {});
    }
    return nb::none();
  });
}

PyMethodDef wait_method = {
    "wait_to_read", wait_to_read, METH_NOARGS,
    "wait_to_read($self, /)\n--\n\nBlock until the writes submitted so far have finished."};

}  // namespace

Clock::time_point deadline_after(std::optional<double> seconds) {
  if (!seconds || *seconds >= kLongestTimeout) return Clock::time_point::max();
  return Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(*seconds));
}

void refuse_in_task(const std::string& what) {
  refuse("PlaitError", what +
                           ": not allowed inside a task. Work on the views that the closure is "
                           "given, or return a Future for work that finishes later");
}

void raise_failure(const FailurePtr& failure) {
  call(python.raise_failure, FailureHandle{failure});
  throw std::logic_error("a failure was not raised");
}

std::vector<FailurePtr> failures_from(nb::handle handles) {
  std::vector<FailurePtr> failures;
  for (nb::handle item : handles) failures.push_back(nb::cast<const FailureHandle&>(item).failure);
  return failures;
}

void bind_results(nb::module_& module) {
  bind_failures(module);
  module.attr("Array").attr("wait_to_read") = checked(PyDescr_NewMethod(Array::type, &wait_method));
  module.def("check_may_wait", begin_wait);
  module.def("wait_for", wait_for, nb::arg(), nb::arg(), nb::arg().none());
  module.def("wait_for_all", wait_for_all);
}

}  // namespace plait
