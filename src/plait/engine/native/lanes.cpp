#include "engine/native/lanes.h"

#include "engine/native/callbacks.h"
#include "engine/native/jobs.h"
#include "engine/native/scheduler.h"

namespace plait {
namespace {

// The threads of a lane that are free to take its next task.
int& spare_threads(Lane lane) {
  static int counts[2];
  return counts[static_cast<size_t>(lane)];
}

// The body of a lane's thread. A task is taken only with the GIL in hand, so tasks start in order
// of priority, and a chain of them runs on one thread without letting go of it.
void serve(Lane lane) {
  this_thread.serves_lane = true;
  const uint64_t forks_before = fork_count;
  const bool runs_closures = lane == Lane::closure;
  int& spare = spare_threads(lane);
  ++spare;
  for (;;) {
    // A closure may block for ever, so another thread must be left for the next one.
    if (runs_closures && spare == 1 && scheduler.has_work(lane)) call(python.start_thread, lane);
    Task* task = scheduler.take(lane);
    if (!task) {
      const WithoutGil unlocked;
      scheduler.await_work(lane);
      continue;
    }
    if (runs_closures) --spare;
    try {
      // The spare thread may itself have taken a task while this one was starting it.
      if (runs_closures) ensure_thread(lane);
      run_job(*task);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("a Plait closure thread");
    }
    graveyard.clear();  // finalisers may block too, so this thread is not yet spare
    if (fork_count != forks_before) return;
    if (runs_closures) {
      ++spare;
      scheduler.closure_returned();
    }
  }
}

}  // namespace

bool ensure_thread(Lane lane) {
  try {
    return spare_threads(lane) > 0 || nb::cast<bool>(call(python.start_thread, lane));
  } catch (const nb::python_error&) {  // an interrupt, but a task may be queued already
    call(python.start_thread, lane);
    throw;
  }
}

void forget_parent_threads() {
  ++fork_count;
  this_thread.task = nullptr;
  this_thread.serves_lane = false;
  spare_threads(Lane::closure) = spare_threads(Lane::reference) = 0;
}

void bind_lanes(nb::module_& module) {
  nb::enum_<Lane>(module, "Lane")
      .value("reference", Lane::reference)
      .value("closure", Lane::closure);

  module.def("serve", serve);
}

}  // namespace plait
