#include "engine/native/calls.h"

#include <frameobject.h>
#include <nanobind/stl/string.h>
#include <pthread.h>
#include <unistd.h>

#include "engine/gpu/native/device.h"
#include "engine/gpu/native/operator_run.h"
#include "engine/native/array.h"
#include "engine/native/callbacks.h"
#include "engine/native/float_mode.h"
#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/noise.h"
#include "engine/native/results.h"

namespace plait {
namespace {

// Only a thread with the GIL can run Python's signal handlers, so a waiter comes up this often.
constexpr auto kSignalInterval = std::chrono::milliseconds(50);

constexpr auto kLongestLoopStall = std::chrono::milliseconds(500);

// The elements in an array, beyond which an operator that is computed in Python counts as long.
constexpr int64_t kLongReferenceSize = 1 << 17;

// While a thread waits to run its own task, a signal handler can start another wait on top of that
// one. The task must then go to its lane, since the inner wait may depend on it.
struct Reservation {
  Ticket* ticket;
  Lane lane;

  void give_up() const {
    scheduler.redeem(*ticket, /*run=*/false);
    ensure_thread(lane);
  }
};
thread_local const Reservation* waiting_reservation = nullptr;

// Set while a thread finishes what Ctrl-C interrupted. Its calls then neither wait nor are slowed.
thread_local bool is_finishing = false;

// Calls `function` again and again, until it returns without being interrupted.
void finish_despite_interrupts(nb::handle function) {
  struct Restore {
    bool previous = std::exchange(is_finishing, true);
    ~Restore() { is_finishing = previous; }
  } restore;
  while (true) {
    try {
      call(function);
      return;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
    }
  }
}

bool block_until(const Condition& done, Clock::time_point deadline, bool may_help = true) {
  if (scheduler.wait(done, Clock::time_point::min(), /*help=*/false)) return true;
  const bool help = may_help && deadline == Clock::time_point::max();  // work could overrun it
  for (Clock::time_point now = Clock::now(); now < deadline; now = Clock::now()) {
    {
      const WithoutGil unlocked;
      gpu::poll_briefly(done);
      if (scheduler.wait(done, std::min(deadline, now + kSignalInterval), help)) return true;
    }
    const uint64_t forks_before = fork_count;
    if (PyErr_CheckSignals() < 0) throw nb::python_error();
    if (fork_count != forks_before) scheduler.wake_all_dormant();  // a signal handler has forked
    if (Task* task = help ? scheduler.take(Lane::reference, /*as_waiter=*/true) : nullptr)
      run_job(*task);
  }
  return false;
}

void give_up_waiting_reservation() {
  if (const Reservation* outer = std::exchange(waiting_reservation, nullptr)) outer->give_up();
}

// Runs a reserved task on this thread if it is ready, or once it is if `wait` is set. Otherwise,
// and if interrupted, leaves it to its lane.
void run_reserved(const Reservation& reservation, bool wait) {
  Ticket& ticket = *reservation.ticket;
  if (wait) {
    try {
      give_up_waiting_reservation();
      waiting_reservation = &reservation;
      block_until([&] { return !ticket.task || ticket.task->state != Task::State::waiting; },
                  Clock::time_point::max());
      waiting_reservation = nullptr;
    } catch (const nb::python_error&) {
      waiting_reservation = nullptr;
      reservation.give_up();
      throw;
    }
  }
  if (Task* task = scheduler.redeem(ticket, /*run=*/true)) {
    run_job(*task);
  } else if (!wait) {
    ensure_thread(reservation.lane);
  }
}

// A closure may be waiting for the event loop that this thread is blocking, and nothing says so. So
// if one closure holds the backlog up for long, the loop goes on, and may queue as much again until
// the tasks that are queued now have finished.
void wait_for_room_in_event_loop(const Condition& has_room) {
  static int64_t tolerated_bytes = 0;
  static Sequence tolerated_until = 0;
  for (auto oldest = scheduler.oldest_awake(); oldest; oldest = scheduler.oldest_awake()) {
    const int64_t bytes = scheduler.counters().backlog_bytes;
    if (oldest->first < tolerated_until && bytes <= tolerated_bytes) return;
    if (wait_until(has_room, Clock::now() + kLongestLoopStall)) return;
    if (oldest->second == Lane::closure && scheduler.oldest_awake() == oldest &&
        scheduler.counters().backlog_bytes >= bytes) {
      tolerated_bytes = 2 * bytes;
      tolerated_until = scheduler.next_sequence();
      return;
    }
  }
}

bool is_main_thread() {
#ifdef __linux__
  return gettid() == getpid();
#else
  return pthread_main_np();
#endif
}

// NumPy does not look for signals, so the main thread would not answer Ctrl-C until it was done.
bool is_too_long_for_caller(SlotArrays arrays) {
  const auto is_large = [](const Array* array) { return array->layout->size > kLongReferenceSize; };
  return std::ranges::any_of(arrays, is_large) && is_main_thread();
}

nb::dict stats() {
  const Counters counters = scheduler.counters();
  const HostPool::Usage memory = host_pool.usage();
  nb::dict result;
  result["inline"] = callers.ran_inline;
  result["on_workers"] = counters.on_workers;
  result["on_waiters"] = counters.on_waiters;
  result["references"] = counters.references;
  result["on_gpus"] = counters.on_gpus;
  result["closures"] = counters.closures;
  result["skipped"] = counters.skipped;
  result["fused"] = counters.fused;
  result["failed"] = counters.failed;
  result["pending"] = counters.pending;
  result["slowed"] = callers.slowed;
  result["waiting_threads"] = counters.waiting_threads;
  result["backlog_bytes"] = counters.backlog_bytes;
  result["bytes_in_use"] = memory.in_use;
  result["bytes_cached"] = memory.cached;
  return result;
}

// The caller waits for the copy next, so it adds nothing to the backlog and is not throttled.
nb::object call_to_read(nb::handle copy, nb::handle destination) {
  struct Reading {
    bool previous = std::exchange(this_thread.is_reading, true);
    ~Reading() { this_thread.is_reading = previous; }
  } reading;
  PyObject* const argument = destination.ptr();
  return vectorcall(copy, &argument, 1, nullptr);
}

[[gnu::always_inline]] inline void run_steps(const Program& program, const Accesses& accesses,
                                             Scalars& scalars) {
  const Frame frame(program, accesses, scalars.data());
  for (const auto& step : program.steps) {
    for (int64_t chunk = 0; chunk < step->chunks; ++chunk) step->run(frame.slots(), chunk);
  }
}

}  // namespace

// The collector may run a finaliser in the middle of a closure. That is no fault of either.
void check_not_in_task(nb::handle what) {
  if (!is_in_callback(this_thread.task->base)) refuse_in_task(nb::str(what).c_str());
}

bool run_inline(const Program& program, const Accesses& accesses, Scalars& scalars,
                SlotArrays arrays) try {
  if (is_tracing) [[unlikely]] {
    const Instant start = instant_now();
    run_steps(program, accesses, scalars);
    trace_inline(program, accesses, arrays, start);
  } else {
    run_steps(program, accesses, scalars);
  }
  ++callers.ran_inline;
  return true;
} catch (const Fault&) {
  return false;
}

bool may_be_throttled() {
  return !this_thread.serves_lane && !this_thread.task && !is_finishing && !is_in_callback();
}

void wait_for_room(const Program* program, const Accesses* of_operator) {
  if (!scheduler.is_backlog_full() || this_thread.is_reading || !may_be_throttled()) return;
  if (program && program->is_worth_fusing && scheduler.extends_ready_pass(*program, *of_operator))
    return;
  ++callers.slowed;
  const Blocked blocked("backlog");
  const Condition has_room = scheduler.backlog_eased(of_operator);
  if (call(python.running_event_loop).is_none()) {
    wait_until(has_room);
  } else {
    wait_for_room_in_event_loop(has_room);
  }
}

void submit(std::unique_ptr<Task> task, SlotArrays arrays) {
  const Lane lane = task->lane;
  callers.submitted_by_callbacks += this_thread.serves_lane;
  bool sync = is_sync() && !is_finishing;
  if (this_thread.task) sync = false;  // the new task may depend on the one that is running
  if (!sync && lane == Lane::closure && !ensure_thread(lane)) sync = !this_thread.task;

  if (!sync && lane == Lane::reference && is_too_long_for_caller(arrays)) {
    task->is_long_reference = ensure_thread(lane);
  }
  // A member of a GPU's pass retires before the device has finished, so sync mode cannot join one.
  const bool lane_fuses = lane == Lane::kernel || (lane == Lane::gpu && !sync);
  task->may_fuse = lane_fuses && task->program->is_worth_fusing && !task->is_last_try;
  if (noise::is_on && lane_fuses) [[unlikely]] {
    task->priority = noise::priority();
    task->may_fuse = task->program->fuses_as != Program::Fuses::never && noise::fuses();
  }
  if (lane == Lane::gpu) gpu::launch_held(task.get());
  task->site = find_call_site();
  if (is_tracing) [[unlikely]] {
    trace_submission(*task, arrays);
  }
  if (lane == Lane::gpu) gpu::prepare_run(*task);
  // A reference is run by its submitter if it is ready, but not by a finaliser inside another task.
  const bool is_reserved = lane == Lane::reference ? !this_thread.task && !task->is_long_reference
                                                   : lane == Lane::closure && sync;
  std::shared_ptr<Ticket> ticket;
  if (sync || is_reserved) {
    ticket = task->ticket = std::make_shared<Ticket>();
    ticket->reserved = is_reserved;
  }
  if (Task* ready = scheduler.submit(std::move(task))) {
    gpu::launch_on_caller(*ready);
  }
  if (!sync) {
    if (is_reserved) return run_reserved({ticket.get(), lane}, /*wait=*/false);
    if (lane == Lane::reference) ensure_thread(lane);
    return;
  }
  const Blocked blocked("sync");
  if (is_reserved) run_reserved({ticket.get(), lane}, /*wait=*/true);
  wait_until({[&] { return !ticket->task; }, ticket});
  if (ticket->failure) raise_failure(ticket->failure);
}

void wait_inside_task(const Condition& done) {
  block_until(done, Clock::time_point::max(), /*may_help=*/false);
}

bool wait_until(const Condition& done, Clock::time_point deadline) {
  give_up_waiting_reservation();
  gpu::launch_held();
  return block_until(done, deadline);
}

Sequence drain() {
  const Sequence horizon = scheduler.with_ledger([](Ledger&, Sequence now) { return now; });
  wait_until(scheduler.all_finished(horizon));
  graveyard.clear();
  return horizon;
}

void bind_calls(nb::module_& module) {
  bind_results(module);
  module.def("lend", lend);
  module.def("configure", [](int threads, int64_t backlog_bytes, bool sync) {
    scheduler.configure(threads, backlog_bytes);
    callers.always_sync = sync;
  });
  // Only before there are workers, which read it without a lock.
  module.def("set_cache_limit", [](int64_t bytes) { host_pool.set_cache_limit(bytes); });
  module.def("swap_inline_limit",
             [](double ns) { return std::exchange(callers.inline_limit, ns); });
  module.def("set_noise", noise::set_seed);
  module.def("checks", [] { return checks_of(current_modes()); });
  module.def("is_sync", is_sync);
  module.def("set_least_checks", [](Checks checks) { callers.least_checks = checks; });
  module.def("begin_call", [](nb::str what) { begin_call(this_thread, what); });
  module.def("finish_despite_interrupts", finish_despite_interrupts);
  module.def("stats", stats);
  module.def("call_to_read", call_to_read);
  module.def("call_in_default_float_mode", [](nb::handle function, nb::args args) {
    const DefaultFloatMode float_mode;
    return apply(function, args);
  });
  module.def("call_site", [] { return describe(find_call_site()); });

  // A frame that shows the same source in a traceback, but holds no variables.
  module.def("blank_frame", [](nb::handle code) {
    return checked(reinterpret_cast<PyObject*>(
        PyFrame_New(PyThreadState_Get(), reinterpret_cast<PyCodeObject*>(code.ptr()),
                    nb::dict().ptr(), nullptr)));
  });
}

}  // namespace plait
