// The caller's side of the engine: submitting, waiting and raising, with the GIL held.
#pragma once

#include <optional>

#include "engine/native/modes.h"
#include "engine/native/scheduler.h"
#include "engine/native/trace.h"

namespace plait {

// Guarded by the GIL.
struct CallerState {
  bool always_sync = false;
  Checks least_checks = Checks::none;
  double inline_limit = 0;  // the most that a task run by its submitter may cost, in nanoseconds
  double allowance = 0;     // what costlier tasks may still take inline, until the next wait
  int64_t ran_inline = 0;
  int64_t slowed = 0;
  int64_t submitted_by_callbacks = 0;  // on the threads that serve a lane
};
inline CallerState callers;

inline Checks checks_of(const Modes& modes) { return std::max(modes.checks, callers.least_checks); }
inline bool is_sync() { return callers.always_sync || current_modes().sync; }

// How Python holds a failure.
struct FailureHandle {
  FailurePtr failure;
};
std::vector<FailurePtr> failures_from(nb::handle handles);

// To be called first by an operator or `push`. It refuses one inside a task, and runs finalisers.
void check_not_in_task(nb::handle what);
inline void begin_call(const ThreadState& thread, nb::handle what) {
  if (thread.task) [[unlikely]] {
    check_not_in_task(what);
  }
  graveyard.clear();
}

// A cheap task whose variables are all free needs no place in the queues, and no lock: no queued
// task conflicts with it, and while we hold the GIL none can be added (I6).
inline bool is_cheap(const Program& program) { return program.cost <= callers.inline_limit; }
inline bool are_free(const Accesses& accesses) {
  return std::ranges::all_of(
      accesses, [](const Access& access) { return access.variable->is_free_for(access.mode); });
}

// A caller that has just waited may soon wait again, and handing work to a thread and back costs
// more than doing a little. So each wait allows it that much, which is all the overlap it can lose.
inline constexpr double kInlineAllowance = 100'000;
inline bool spend_allowance(const Program& program) {
  if (program.cost > callers.allowance || callers.inline_limit <= 0) return false;
  callers.allowance -= program.cost;
  return true;
}

// Returns false after a fault, which has changed no existing array. The caller then submits the
// task, so that it fails again the ordinary way and running inline never moves an error.
bool run_inline(const Program& program, const Accesses& accesses, Scalars& scalars,
                SlotArrays arrays);

// False on a thread that queued work may need, or that may hold a lock which that work needs.
bool may_be_throttled();

// Blocks while queued work holds too much memory (P6). An operator gives its accesses, and is let
// through once it could start at once: it will not stay in the backlog, and the work that is there
// may be waiting for it.
void wait_for_room(const Program* program = nullptr, const Accesses* of_operator = nullptr);

// In sync mode, returns once the task has finished, and raises its failure.
void submit(std::unique_ptr<Task> task, SlotArrays arrays);

// Blocks until `done`, helping with queued work. Returns false at the deadline, and throws on
// Ctrl-C.
bool wait_until(const Condition& done, Clock::time_point deadline = Clock::time_point::max());

// The same with no deadline, for a thread that must run no other task meanwhile.
void wait_inside_task(const Condition& done);

// Waits for all the tasks submitted so far. Returns the number of the first that it did not.
Sequence drain();

void bind_calls(nb::module_& module);

}  // namespace plait
