// What jobs.cpp and closures.cpp share.
#pragma once

#include <functional>

#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/task.h"

namespace plait {

// The Python side of a task. The body of a closure's job calls `finish`, at once or later.
struct Job {
  nb::object body;
  std::vector<Window> inputs, outputs;
  nb::object future = {};                       // only of a user's closure
  bool is_plain = false;                        // its body is the user's own function
  std::function<void()> before_finishing = {};  // only of a closure on a GPU
  Task* started = nullptr;
  uint64_t started_at_fork = 0;

  // For a closure that returns a Future: what `resume` does.
  enum class Resumption : uint8_t {
    note,      // its thread has not left yet, so ask that to run the body again
    noted,     // that has been asked
    on_lane,   // offer the task again
    on_caller  // run the body here, since the lane has no thread
  } resumption = Resumption::note;

  // Null once it has finished, and in a child, which has dealt with the task already.
  Task* task() const { return started_at_fork == fork_count ? started : nullptr; }

  // A NumPy view of each host array. For one on a GPU: its address, and what keeps that valid.
  nb::list views(const std::vector<Window>& windows, bool writable) const;

  nb::bytes scalar_bytes() const {
    const Scalars& scalars = task()->scalars;
    return nb::bytes(scalars.begin(), scalars.size() * sizeof(uint64_t));
  }

  Timeline* timeline() const { return task() ? task()->timeline.get() : nullptr; }

  // For a trace, just before the task lets go of its variables.
  void stamp(Instant Timeline::* moment) const {
    if (Timeline* traced = timeline()) {
      traced->end_run();
      traced->*moment = instant_now();
    }
  }

  // Leaves a task that was interrupted before it changed anything to its lane.
  void give_back();

  // Marks the Future as done and retires the task. It runs no bytecode between the two.
  void finish();
};

inline void attach(Task& task, Job job) { task.job = Kept(nb::cast(std::move(job)).ptr()); }

// Runs `body`, which is Python code that catches its own errors. Only an interrupt can get past it.
void run_body(Job& job, nb::handle body, const nb::tuple& arguments);

void mark_done(nb::handle future, const FailurePtr& failure);
void run_closure(Job& job, nb::handle handle);
void resume_closure(nb::handle handle);
void bind_closures(nb::module_& module);

}  // namespace plait
