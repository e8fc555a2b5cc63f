// The native half of fork and exit (P8). The Python half is in _lifecycle.py.
#include "engine/native/lifecycle.h"

#include <pthread.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "engine/native/calls.h"
#include "engine/native/jobs.h"

namespace plait {
namespace {

bool failures_were_lost = false;

// Finishes queued work, and the callbacks of its Futures. Later calls are synchronous.
void shut_down() {
  callers.always_sync = true;
  drain();
  wait_until(scheduler.closure_threads_idle());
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
    const Ledger::Report report = ledger.claim_all(kNever, now);
    const int64_t count = static_cast<int64_t>(report.entries.size()) + report.unlisted;
    if (count == 0) return;
    failures_were_lost = true;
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

// A daemon thread may have a kernel running, and libraries are about to free what it uses.
void after_python() {
  scheduler.pause();
  report_unraised_failures();
}

void set_exit_status(int status, void*) {
  if (!failures_were_lost || status != 0) return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

void bind_lifecycle(nb::module_& module) {
  // These run at the fork itself. Python's hooks would hold the locks while other hooks run.
  pthread_atfork([] { scheduler.before_fork(); }, [] { scheduler.after_fork_in_parent(); },
                 [] { scheduler.after_fork_in_child(); });
  Py_AtExit(after_python);
#ifdef __GLIBC__
  on_exit(set_exit_status, nullptr);
#else
  std::atexit([] { set_exit_status(0, nullptr); });  // here the program's own status is unknown
#endif

  module.def("drain", [] { drain(); });
  module.def("shut_down", shut_down);
  module.def("unraised_failures", unraised_failures);
  module.def("report_unraised_failures", [] {
    report_unraised_failures();
    return failures_were_lost;
  });
  module.def("disown_jobs", disown_jobs);
}

}  // namespace plait
