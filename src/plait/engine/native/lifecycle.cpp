// The native half of fork and exit (P8). The Python half is in _lifecycle.py and _exit.py.
#include "engine/native/lifecycle.h"

#include <nanobind/stl/optional.h>
#include <pthread.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "engine/native/jobs.h"
#include "engine/native/results.h"

namespace plait {
namespace {

// Until the exit hook says otherwise, queued work counts as dropped: Ctrl-C can land anywhere.
bool has_finished_work = false;
int64_t dropped_callbacks = 0;
bool has_dropped_work = false;
bool has_lost_failures = false;

// Waits for the tasks submitted so far, their Futures' callbacks, and the tasks that those submit.
// It does not wait for more from other threads, which may never stop. Returns false on a timeout.
bool wait_until_idle(std::optional<double> timeout) {
  const Clock::time_point deadline = deadline_after(timeout);
  for (;;) {
    const int64_t submitted = callers.submitted_by_callbacks;
    const Condition finished = scheduler.awake_tasks_finished();
    const Condition idle = scheduler.closure_threads_idle();
    const bool is_idle = wait_until([&] { return finished() && idle(); }, deadline);
    graveyard.clear();
    if (!is_idle || callers.submitted_by_callbacks == submitted) return is_idle;
  }
}

int64_t count_own_tasks() {
  const Counters counters = scheduler.counters();
  return counters.pending - counters.dormant;
}

void record_exit(bool is_work_finished, int64_t unfinished_callbacks) {
  has_finished_work = is_work_finished;
  dropped_callbacks = unfinished_callbacks;
}

void report_dropped_work() {
  if (std::exchange(has_finished_work, true)) return;
  const auto report = [](int64_t count, const char* one, const char* many) {
    if (count == 0) return;
    has_dropped_work = true;
    std::fprintf(stderr, "plait: interrupted, so %" PRId64 " %s dropped\n", count,
                 count == 1 ? one : many);
  };
  report(count_own_tasks(), "queued task was", "queued tasks were");
  report(dropped_callbacks, "Future's callbacks were", "Futures' callbacks were");
}

nb::list unraised_failures() {
  std::vector<FailurePtr> failures;
  scheduler.with_ledger([&](Ledger& ledger, Sequence) {
    for (const Ledger::Entry& entry : ledger.entries()) failures.push_back(entry.failure);
  });
  nb::list result;
  for (const FailurePtr& failure : failures) result.append(FailureHandle{failure});
  return result;
}

// Uses no Python, so it can wait until the last `atexit` hook has had its chance to raise them.
void report_unraised_failures() {
  scheduler.with_ledger([](Ledger& ledger, Sequence now) {
    const Ledger::Report report = ledger.mark_all_raised(kNever, now);
    const int64_t count = static_cast<int64_t>(report.entries.size()) + report.unlisted;
    if (count == 0) return;
    has_lost_failures = true;
    std::fprintf(stderr, "plait: %" PRId64 " %s never raised\n", count,
                 count == 1 ? "failure was" : "failures were");
    for (const Ledger::Entry& entry : report.entries) {
      const Failure& failure = *entry.failure;
      const std::string brief =
          failure.cause->task_name + " failed. " + failure.cause->fault.message;
      std::fprintf(stderr, "\n%s\n",
                   (failure.exit_report.empty() ? brief : failure.exit_report).c_str());
    }
    if (report.unlisted > 0) std::fprintf(stderr, "\n... and %" PRId64 " more\n", report.unlisted);
  });
}

// A daemon thread may have a kernel running, and libraries are about to free what it uses. After an
// interrupt that kernel is not awaited, and the process ends before they can.
void after_python() {
  report_dropped_work();
  if (!has_dropped_work) scheduler.pause();
  report_unraised_failures();
}

void set_exit_status(int status, void*) {
  if (!has_dropped_work && (!has_lost_failures || status != 0)) return;
  std::fflush(nullptr);
  std::_Exit(status != 0 ? status : EXIT_FAILURE);
}

void after_fork_in_child() {
  has_finished_work = has_dropped_work = has_lost_failures = false;
  dropped_callbacks = 0;
  scheduler.after_fork_in_child();
}

}  // namespace

void bind_lifecycle(nb::module_& module) {
  // These run at the fork itself. Python's hooks would hold the locks while other hooks run.
  pthread_atfork([] { scheduler.before_fork(); }, [] { scheduler.after_fork_in_parent(); },
                 after_fork_in_child);
  Py_AtExit(after_python);
#ifdef __GLIBC__
  on_exit(set_exit_status, nullptr);
#else
  std::atexit([] { set_exit_status(0, nullptr); });  // here the program's own status is unknown
#endif

  module.def("drain", [] { drain(); });
  module.def("wait_until_idle", wait_until_idle, nb::arg().none());
  module.def("count_own_tasks", count_own_tasks);
  module.def("enter_sync_mode_for_exit", [] { callers.always_sync = true; });
  module.def("record_exit", record_exit);
  module.def("unraised_failures", unraised_failures);
  module.def("report_losses", [] {
    report_dropped_work();
    report_unraised_failures();
    return has_dropped_work || has_lost_failures;
  });
  module.def("inherit_jobs", inherit_jobs);
}

}  // namespace plait
